#include "preload/io/lane_wait.hpp"

#include "core/config/settings.hpp"
#include "core/handshake/discovery.hpp"

namespace usersmc::io {
namespace {

/// A request and its answer open a lane without waiting, so only a run of sends is worth a pause.
constexpr std::uint8_t sends_before_drain = 4;
constexpr std::uint8_t longest_backoff = 8;
// Keeps the pauses of all connections to a fifth of the time. A lost update costs one more pause.
constinit std::atomic<instant> next_drain_of_any{};

bool drain(blocking_call& call, socket_entry& ours, instant start) {
    // Behind a long queue a blocking send would soon wait anyway, and the reader has work meanwhile. Its
    // window opens in large steps, so progress shows only now and then.
    constexpr std::size_t long_queue = std::size_t{256} * 1024;
    ours.socket().push();
    std::size_t unsent = ours.socket().unsent();
    const duration limit = !call.may_block() ? 8ms : unsent < long_queue ? 20ms : 400ms;
    for (instant now = start, moved_at = start; now - start < limit && now - moved_at < limit / 8;
         now = clock_now()) {
        if (!call.nap(std::max<duration>(10us, (now - start) / 16))) return false;
        if (ours.open_sending()) return true;
        if (const std::size_t left = ours.socket().unsent(); std::exchange(unsent, left) != left)
            moved_at = clock_now();
    }
    return false;
}

}  // namespace

bool wait_before_first_send(blocking_call& call, socket_entry& ours) {
    const config::settings& settings = config::current();
    if (!settings.strict && settings.switching != config::switch_policy::early) return true;
    if (needs_bytes_first(ours)) return true;
    const instant start = clock_now();
    if (ours.first_send_deadline == never) {
        ours.first_send_deadline = start + (settings.strict ? discovery::strict_wait : discovery::early_wait);
    }
    while (ours.hopes_for_lane() && !needs_bytes_first(ours) && !ours.open_sending()) {
        const instant now = clock_now();
        // A reader takes its offer back after an idle second, and makes another only once bytes come.
        if (ours.has_outlived_first_offer(now)) break;
        if (now >= ours.first_send_deadline) {
            if (settings.strict) ours.decline(ours.hindrance(), "no lane opened within 5 s");
            break;
        }
        if (!call.nap(std::clamp<duration>((now - start) / 8, 20us, 5ms))) return false;
        if (ours.stage() != connection::phase::seeking) call.review();
    }
    return true;
}

bool wait_for_tcp_to_drain(blocking_call& call, socket_entry& ours) {
    if (++ours.sends_past_offer < sends_before_drain) return false;
    ours.sends_past_offer = 0;
    const instant start = clock_now();
    if (start < ours.next_drain || start < next_drain_of_any.load(std::memory_order_relaxed)) return false;
    const bool opened = drain(call, ours, start);
    const instant end = clock_now();
    next_drain_of_any.store(end + (end - start) * 4, std::memory_order_relaxed);
    ours.drain_backoff = opened ? 0 : std::min<std::uint8_t>(ours.drain_backoff + 1, longest_backoff);
    ours.next_drain = end + 4ms * (1 << ours.drain_backoff);
    return opened;
}

}  // namespace usersmc::io
