#include "tests/simulation/programs/plan.hpp"

#include <cstdio>

namespace usersmc::simulation {
namespace {

constexpr std::size_t kib = 1024;

tuning draw_host(dice& chance) {
    return {.latency = chance.among<duration>({0us, 0us, 0us, 5us, 50us, 500us}),
            .ack_delay = chance.among<duration>({0ms, 0ms, 1ms, 40ms}),
            .send_buffer = chance.among({4, 16, 64, 256}) * kib,
            .receive_buffer = chance.among({4, 16, 128}) * kib,
            .wmem_max = chance.among({208, 4096}) * kib,
            .rmem_max = chance.among({16, 128, 6144}) * kib,
            .cpus = chance.among({1, 2, 64})};
}

/// Half of the ends keep to one call, as real programs do.
template <class Call>
std::vector<Call> draw_calls(dice& chance, std::initializer_list<Call> choices) {
    std::vector<Call> calls(chance.one_in(2) ? 1 : 4);
    for (Call& each : calls) each = chance.among(choices);
    return calls;
}

end_plan draw_end(dice& chance, bool may_exit) {
    using enum wait_style;
    using enum last_act;
    end_plan made;
    made.style =
        chance.among({blocking, blocking, blocking, poll, epoll_level, epoll_edge, epoll_edge, epoll_once});
    made.has_two_threads = !made.uses_epoll() && chance.one_in(2);
    made.send_calls =
        draw_calls(chance, {send_call::send, send_call::write, send_call::writev, send_call::sendmsg,
                            send_call::sendfile, send_call::sendfile, send_call::splice});
    made.receive_calls = draw_calls(
        chance, {receive_call::recv, receive_call::recv, receive_call::read, receive_call::readv,
                 receive_call::recvmsg, receive_call::peek, receive_call::wait_all, receive_call::splice});
    made.pause_odds = chance.among({1000, 1000, 16, 3});
    made.longest_pause = chance.among<duration>({100us, 5ms, 5ms, 200ms});
    made.ending = chance.among({half_close, half_close, half_close, close, may_exit ? exit : close});
    if (made.style == blocking && made.has_two_threads && chance.one_in(2)) made.ending = racing_close;
    if (!made.uses_epoll() && !made.has_two_threads && chance.one_in(5))
        made.hands_over_after = chance.up_to(40);
    made.start_delay = chance.up_to(chance.among<duration>({10us, 1ms, 20ms}));
    return made;
}

/// Returns the size of the largest message that it could have drawn.
std::size_t draw_messages(dice& chance, const tuning& host, std::array<end_plan, 2>& ends) {
    enum class pattern : std::uint8_t { replies, crossing, streams, one_way };
    const auto is_serial = [](const end_plan& end) {
        return end.style == wait_style::blocking && !end.has_two_threads;
    };
    auto shape = chance.among({pattern::replies, pattern::crossing, pattern::streams, pattern::one_way});
    if (shape == pattern::streams && std::ranges::any_of(ends, is_serial)) shape = pattern::one_way;
    std::size_t largest = chance.among<std::size_t>({100, 8 * kib, 64 * kib, 64 * kib, 200 * kib});
    // Both ends write before they read, and count on TCP's buffers.
    if (shape == pattern::crossing) largest = std::min(largest, host.receive_buffer + host.send_buffer / 4);
    const std::size_t first = chance.below(2);
    const duration longest_pause = chance.among<duration>({20us, 2ms, 2ms, 100ms, 3s});
    for (std::size_t round = 2 + chance.below(largest > 8 * kib ? 10 : 30); round > 0; --round) {
        const std::size_t before = ends[first].total();
        for (const std::size_t writer : {first, 1 - first}) {
            if (shape == pattern::one_way && writer != first) continue;
            std::size_t follows = shape == pattern::streams ? 0 : ends[1 - writer].total();
            if (shape == pattern::crossing && writer != first) follows = before;
            const std::size_t size = chance.one_in(2) ? chance.up_to(largest) : 1 + chance.below(largest);
            const duration pause = chance.one_in(4) ? chance.up_to(longest_pause) : 0us;
            ends[writer].messages.push_back({ends[writer].total() + size, follows, pause});
        }
    }
    // Most connections are left the time to find their peer.
    if (!chance.one_in(3)) ends[first].messages[chance.below(2)].pause += 5ms;
    return largest;
}

std::array<end_plan, 2> draw_connection(dice& chance, const tuning& host, std::size_t exiting_end) {
    std::array ends{draw_end(chance, exiting_end == 0), draw_end(chance, exiting_end == 1)};
    const std::size_t largest = draw_messages(chance, host, ends);
    for (end_plan& end : ends) {
        end.largest_send = largest / chance.among({1, 1, 8});
        end.largest_receive = std::min(largest, 64 * kib) / chance.among({1, 1, 8});
        end.ends_after = chance.below(end.total() + 1);
    }
    if (const std::size_t quitter = chance.below(16); quitter < ends.size()) {
        ends[quitter].ending = chance.among({last_act::abandon, last_act::abort});
        ends[quitter].ends_after = chance.below(ends[1 - quitter].total() + 1);
    }
    return ends;
}

std::vector<disturbance> draw_disturbances(dice& chance, std::size_t total) {
    using enum disturbance::kind;
    std::vector<disturbance> drawn;
    for (int left = chance.among({0, 0, 1, 1, 2, 4}); left > 0; --left) {
        const disturbance made{
            chance.among({fork, fork, failed_exec, stop, stop, kill, kill, memory_shortage}),
            static_cast<int>(chance.below(2)), chance.below(2 * total), chance.up_to(200us),
            chance.up_to(chance.among<duration>({1ms, 100ms, 3s}))};
        drawn.push_back(made);
        // The hardest moment for a fork or an exec is when the peer cannot answer.
        if ((made.what == stop || made.what == kill) && chance.one_in(2)) {
            drawn.push_back({chance.among({fork, failed_exec}), 1 - made.end, made.after_bytes,
                             made.delay + chance.up_to(2ms), chance.up_to(10ms)});
        }
    }
    return drawn;
}

}  // namespace

plan::plan(std::uint64_t seed, unsigned barred) {
    dice chance{~seed};
    host = draw_host(chance);
    environment = {
        "SMC_RUNDIR=/run", chance.among({"SMC_RCVBUF=16k", "SMC_RCVBUF=16k", "SMC_RCVBUF=128k"}),
        chance.among({"SMC_SWITCH=auto", "SMC_SWITCH=auto", "SMC_SWITCH=auto", "SMC_SWITCH=early"})};
    const std::size_t exiting_end = chance.below(2);
    const auto is_barred = [&](disturbance::kind what) {
        return (barred >> static_cast<unsigned>(what) & 1) != 0;
    };
    std::size_t total = 0;
    epoll_threads = {chance.among({1, 1, 2}), chance.among({1, 1, 2})};
    for (int left = chance.among({1, 1, 2, 3}); left > 0; --left) {
        connections.push_back(draw_connection(chance, host, exiting_end));
        for (end_plan& end : connections.back()) {
            total += end.total();
            if (is_barred(disturbance::kind::fork)) end.hands_over_after = 0;
        }
    }
    disturbances = draw_disturbances(chance, total);
    for (auto& ends : connections) {
        for (end_plan& end : ends) {
            end.hands_over_after_death = chance.one_in(2) && !end.uses_epoll() && !end.has_two_threads &&
                                         !is_barred(disturbance::kind::fork);
        }
    }
    std::erase_if(disturbances, [&](const disturbance& each) { return is_barred(each.what); });
}

void plan::print() const {
    constexpr std::array styles{"blocking", "poll", "epoll", "edge-triggered epoll", "one-shot epoll"};
    constexpr std::array endings{"half-close", "close", "exit", "abandon", "abort", "racing close"};
    std::printf("%s %s; latency %ld us, ack delay %ld ms, buffers %zu and %zu, at most %zu and %zu\n",
                environment[1], environment[2], host.latency / 1us, host.ack_delay / 1ms, host.send_buffer,
                host.receive_buffer, host.wmem_max, host.rmem_max);
    for (std::size_t i = 0; i < 2 * connections.size(); ++i) {
        const end_plan& end = connections[i / 2][i % 2];
        std::printf("%s %zu: %s%s, sends %zu bytes, then %s\n", i % 2 == 0 ? "client" : "server", i / 2,
                    styles.at(static_cast<std::size_t>(end.style)),
                    end.has_two_threads ? " on two threads" : "", end.total(),
                    endings.at(static_cast<std::size_t>(end.ending)));
    }
    for (const disturbance& each : disturbances) {
        std::printf("%s at the %s after %zu bytes, for %ld us\n",
                    disturbance_names.at(static_cast<std::size_t>(each.what)),
                    each.end == 0 ? "client" : "server", each.after_bytes, each.lasts / 1us);
    }
}

}  // namespace usersmc::simulation
