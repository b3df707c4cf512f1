#include "core/socket/af_smc_stream.hpp"

#include "base/sys.hpp"
#include "core/socket/readiness.hpp"

namespace usersmc {
namespace {

/// Time for the peer to see our close and answer it, before it can lose the link group.
constexpr duration farewell = 200ms;
constexpr duration reader_patience = 10s;

// Plain counts for `wait_for_readers`, which order nothing.
constinit std::atomic<int> lingering{0};
constinit std::atomic<unsigned> lingering_reads{0};

}  // namespace

af_smc_stream::access::access(af_smc_stream& lane, bool polls) noexcept : lane_{lane} {
    lane.stream_.hear(polls ? lane.line_->fresh_news() : lane.line_->news());
}

af_smc_stream::access::~access() {
    if (std::exchange(lane_.published_, lane_.stream_.mine()) != lane_.stream_.mine()) {
        lane_.line_->tell(lane_.published_);
    }
}

af_smc_stream::af_smc_stream(std::shared_ptr<link::smc_connection> line, channel_host& host) noexcept
    : line_{std::move(line)}, host_{host}, stream_{line_->send_ring(), line_->receive_ring()} {
    line_->observe(this);
}

af_smc_stream::~af_smc_stream() {
    line_->observe(nullptr);
    if (is_lingering()) --lingering;
}

void af_smc_stream::arm(unsigned wanted) noexcept {
    line_->arm(((wanted & events::incoming) != 0 ? link::receivable : 0U) |
               ((wanted & events::writable) != 0 ? link::sendable : 0U));
}

void af_smc_stream::follow_options(int socket) noexcept {
    int is_inline = 0;
    sys::get_option(socket, SOL_SOCKET, SO_OOBINLINE, is_inline);
    stream_.set_urgent_inline(is_inline != 0);
}

void af_smc_stream::wake() noexcept {
    host_.wake();
    if (wakes_control_thread_.load(std::memory_order_relaxed)) host_.request_service();
}

void af_smc_stream::linger(instant now) noexcept {
    if (is_lingering()) return;
    closed_at_ = now;
    ++lingering;
    wakes_control_thread_.store(true, std::memory_order_relaxed);
    host_.request_service();
}

instant af_smc_stream::serve(instant now) noexcept {
    if (is_lingering()) line_->arm(link::sendable);
    // Hearing the news also passes an urgent byte that no read is going to.
    const std::size_t unread = stream()->unread();
    // On a common grid, so that many connections cost one wake-up.
    const instant next_second{(now.time_since_epoch() / 1s + 1) * 1s};
    if (!is_lingering()) return next_second;
    if (std::exchange(last_unread_, unread) != unread) ++lingering_reads;
    if (unread > 0) return next_second;
    const peer_news peer = line_->news();
    return peer.has_left() || peer.lost || now >= closed_at_ + farewell ? never : closed_at_ + farewell;
}

bool af_smc_stream::wait_for_readers() noexcept {
    instant deadline = never;
    for (unsigned reads = 0; lingering.load() > 0;) {
        const instant now = clock_now();
        const unsigned current = lingering_reads.load();
        if (std::exchange(reads, current) != current || deadline == never) deadline = now + reader_patience;
        if (now >= deadline) return false;
        const timespec pause = to_timespec(1ms);
        sys::call(SYS_nanosleep, &pause, nullptr);
    }
    return true;
}

void af_smc_stream::forget_in_child() noexcept {
    lingering.store(0);
}

}  // namespace usersmc
