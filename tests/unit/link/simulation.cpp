#include "tests/unit/link/simulation.hpp"

#include "tests/unit/link/model_program.hpp"

namespace usersmc::testing {
namespace {

using stage = model_program::stage;

class world {
public:
    world(std::uint32_t seed, const hazards& allowed, coverage& seen)
        : random_{seed},
          allowed_{allowed},
          seen_{seen},
          rig_{below(2) == 0 ? wire::version::v1 : wire::version::v2, 1 + below(2), 1 + below(2)} {
        // Mostly two values that are each other's complement, so that data often looks like a marker.
        stream_.resize(40009);
        for (char& byte : stream_) byte = static_cast<char>(below(4) == 0 ? below(256) : 255 * below(2));
        rig_.server.budget.send_size <<= below(2);
        rig_.client.budget.receive_size <<= below(3);
        if (below(4) == 0) rig_.server.budget.pin_limit = 512 << 10;
        for (std::size_t count = 1 + below(3); count > 0; --count) {
            const rmb_elements both = rig_.connect();
            auto& server = ends_.emplace_back(rig_.server, *both.server, rig_.network, stream_, seen);
            auto& client = ends_.emplace_back(rig_.client, *both.client, rig_.network, stream_, seen);
            server.socket.peer = &client.socket;
            client.socket.peer = &server.socket;
            client.socket.capacity = 1000 << below(8);
        }
        // Each run starves other parts, which is what makes messages overtake each other.
        for (std::size_t& weight : weights_) weight = 1U << below(5);
    }

    void run() {
        for (unsigned step = 1; step <= 1500 && !killed_; ++step) {
            if (step == allowed_.kill_at) kill_client();
            take_step();
        }
        finish();
        seen_.links_lost += rig_.server.log.size();
        for (std::size_t index = 0; index < ends_.size(); ++index) {
            if (!killed_ || index % 2 == 0) judge(ends_[index], ends_[index ^ 1]);
        }
        model_program::expect(rig_.network.access_errors == 0, "a write missed its buffer");
        model_program::expect(!rig_.server.has_logged("CDC") && !rig_.client.has_logged("CDC"),
                              "a bad CDC message");
        model_program::expect(
            !rig_.server.has_logged("LLC message") && !rig_.client.has_logged("LLC message"),
            "a bad LLC message");
    }

private:
    enum part : std::size_t { writer, reader, policy, service, tcp, rdma, control, part_count };

    std::size_t below(std::size_t limit) { return random_() % limit; }
    std::size_t some_size() { return 1 + below(std::size_t{1} << below(16)); }
    peer& some_process() { return below(2) == 0 ? rig_.server : rig_.client; }

    void take_step() {
        model_program& end = ends_[below(ends_.size())];
        std::size_t pick = 0;
        while (below(16) >= weights_[pick = below(part_count)]) continue;
        if (pick == writer) end.write(some_size(), below(4) != 0);
        if (pick == reader) end.read(some_size(), below(5) == 0);
        if (pick == policy) decide(end);
        if (pick == service) end.serve(allowed_.escapes && below(200) == 0 && give_up(end));
        if (pick == tcp) end.socket.deliver(below(2) == 0 ? some_size() : SIZE_MAX);
        if (pick == rdma) move_rdma();
        if (pick == control) some_process().serve();
        if (allowed_.link_loss && below(100) == 0) disturb();
        rig_.network.now += below(100) == 0 ? 300ms : 100us;
    }

    void decide(model_program& end) {
        if (!end.lanes || end.current() != stage::running) return;
        const std::size_t pick = below(200);
        if (pick < 130) end.lanes->offer();
        if (pick >= 130 && pick < 150)
            end.lanes->growth().wish(pick < 146 ? std::size_t{32} << (10 + below(4)) : 0);
        if (pick >= 130 && pick < 150) end.request_service();
        if (pick >= 150 && pick < 165) end.lanes->take_back(diag::take_back_cause::stalled);
        if (pick >= 165 && pick < 170) end.lanes->withdraw();
        if (pick >= 170 && pick < 185) end.lanes->tcp_stirred();
        if (pick >= 185 && pick < 195) end.request_service();
        if (pick == 195 && below(4) == 0) end.shut_down();
        if (pick >= 197 && allowed_.escapes) end.leave(stage::escaping);
    }

    bool give_up(model_program& end) {
        if (end.current() == stage::escaping) impatient_.push_back(&end);
        return true;
    }

    void move_rdma() {
        auto& pairs = rig_.network.pairs;
        for (std::size_t count = 1 + below(8); count > 0 && !pairs.empty(); --count) {
            fake_pair& pair = *std::next(pairs.begin(), static_cast<long>(below(pairs.size())))->second;
            below(3) == 0 ? pair.acknowledge() : pair.transmit();
        }
    }

    void disturb() {
        link::link_group& group = *some_process().group;
        const std::size_t pick = below(8);
        if (pick < 2) rig_.network.cut[below(4)] = true;
        if (pick >= 2 && pick < 5) rig_.network.cut = {};
        if (pick == 5) group.fail_link(below(link::slot_count), "a port event", rig_.network.now);
        if (pick > 5) group.ports_changed(rig_.network.now);
        rig_.server.kick();
        rig_.client.kick();
    }

    void kill_client() {
        rig_.client.group->abandon({});
        for (std::size_t index = 1; index < ends_.size(); index += 2) ends_[index].die();
        killed_ = true;
    }

    /// Each program shuts down and reads to the end; the last to get there may close at once instead.
    void finish() {
        for (int round = 0; round < 400; ++round) {
            bool done = true;
            for (std::size_t index = 0; index < ends_.size(); ++index) {
                model_program& end = ends_[index];
                // A program that knows the length closes without waiting for the end of the stream.
                const bool has_all = end.checked == ends_[index ^ 1].written;
                if (end.at_end || end.was_reset || (has_all && below(2) == 0)) end.leave(stage::closing);
                if (below(2) == 0) end.shut_down();
                end.read(some_size() + 4096, false);
                end.request_service();
                end.serve();
                // The idle timer.
                if (end.lanes && round % 10 == 9) end.lanes->take_back(diag::take_back_cause::idle);
                if (below(2) == 0) end.socket.deliver(SIZE_MAX);
                done = done && end.current() == stage::closed;
            }
            if (done) return;
            if (below(2) == 0) rig_.wait(100ms);
        }
        throw std::runtime_error{"a connection hangs"};
    }

    void judge(const model_program& end, const model_program& other) {
        const auto gave_up = [&](const model_program* each) { return each == &end || each == &other; };
        const bool may_reset = killed_ || std::any_of(impatient_.begin(), impatient_.end(), gave_up);
        model_program::expect(may_reset || !end.was_reset, "a reset with no cause");
        model_program::expect(end.was_reset || end.checked == other.written, "a clean end of a short stream");
        ++(end.was_reset ? seen_.resets : seen_.clean_ends);
    }

    std::mt19937 random_;
    hazards allowed_;
    coverage& seen_;
    std::string stream_;
    rig rig_;
    /// A connection's server, then its client.
    std::deque<model_program> ends_;
    std::array<std::size_t, part_count> weights_{};
    std::vector<const model_program*> impatient_;
    bool killed_ = false;
};

}  // namespace

std::string simulate(std::uint32_t seed, const hazards& allowed, coverage& seen) {
    try {
        world{seed, allowed, seen}.run();
    } catch (const std::runtime_error& difference) {
        return "seed " + std::to_string(seed) + ": " + difference.what();
    }
    return {};
}

}  // namespace usersmc::testing
