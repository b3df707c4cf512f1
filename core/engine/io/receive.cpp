#include "core/engine/io/batching.hpp"
#include "core/engine/io/blocking_call.hpp"
#include "core/engine/io/transfers.hpp"

namespace usersmc::io {
namespace {

using outcome = transfer::outcome;
/// Bytes in mid take-back have been reported readable, so even a call that must not block waits for them.
constexpr duration transit_nap = 50us;
constexpr int transit_naps = 200;

class receiver {
public:
    receiver(socket_entry& ours, int fd, const buffers& into, int flags)
        : call_{ours, fd, direction::receive, flags},
          ours_{ours},
          // A bad buffer is an error only once there is a byte for it, and the byte stays.
          faults_{into.has_null && (flags & MSG_TRUNC) == 0},
          peeks_{(flags & MSG_PEEK) != 0 || faults_ || into.size == 0},
          wants_all_{(flags & MSG_WAITALL) != 0},
          size_{into.size},
          cursor_{faults_ || size_ == 0      ? io_cursor::discarding(1)
                  : (flags & MSG_TRUNC) != 0 ? io_cursor::discarding(size_)
                                             : io_cursor{into.parts, size_}} {}

    verdict run() {
        for (;;) {
            io_cursor attempt = cursor_;
            transfer got = ours_.receive(attempt, peeks_);
            if (got.result == outcome::use_tcp) {
                if (peeks_) call_.moved = 0;
                if (call_.moved == 0 && call_.keeps_its_number()) return call_.hand_to_kernel();
                got = ours_.receive_on_tcp(attempt, peeks_);
            }
            if (!peeks_) cursor_ = attempt;
            if (peeks_ && got.result == outcome::tcp) kernel_pace::stir();
            if (got.result == outcome::lane) own_thread.batches.received(got.count, size_);
            if (const std::optional<verdict> result = follow(got)) return *result;
        }
    }

private:
    std::optional<verdict> follow(const transfer& got) {
        switch (got.result) {
            case outcome::end:
                return call_.done();
            case outcome::failed:
                return call_.fail(static_cast<int>(got.count));
            case outcome::would_block:
                return wait(got.count > 0);
            default:
                return received(got.count);
        }
    }

    std::optional<verdict> received(std::size_t count) {
        if (faults_) return call_.fail(EFAULT);
        if (size_ == 0) return call_.done();
        call_.moved = peeks_ ? count : call_.moved + count;
        if (call_.moved == size_) return call_.done();
        const std::size_t target = wants_all_ ? size_ : std::min(size_, ours_.options().low_water);
        if (call_.moved >= target || !call_.may_block()) return call_.done();
        return peeks_ ? wait_to_peek(target) : std::nullopt;
    }

    /// The socket is readable all along, so only an open lane can tell when there is more.
    std::optional<verdict> wait_to_peek(std::size_t target) {
        if (call_.keeps_its_number() && ours_.needs_at_once(target)) {
            call_.moved = 0;
            return call_.hand_to_kernel();
        }
        const readiness seen = ours_.look(POLLIN | POLLRDHUP, target);
        if ((seen.ready & POLLRDHUP) != 0 || (!seen.on_lane && ours_.socket().ended())) return call_.done();
        return seen.on_lane ? call_.wait(target) : call_.pause(1ms);
    }

    std::optional<verdict> wait(bool bytes_in_transit) {
        if (call_.may_block()) return call_.wait();
        if (bytes_in_transit && call_.moved == 0 && ++naps_ <= transit_naps && call_.nap(transit_nap))
            return std::nullopt;
        if (!ours_.needs_polling() || std::exchange(has_polled_, true)) return call_.fail(EAGAIN);
        call_.poll_fabrics();
        return std::nullopt;
    }

    blocking_call call_;
    socket_entry& ours_;
    const bool faults_;
    const bool peeks_;
    const bool wants_all_;
    const std::size_t size_;
    io_cursor cursor_;
    int naps_ = 0;
    bool has_polled_ = false;
};

}  // namespace

verdict attempt_receive(socket_entry& ours, int fd, const buffers& into, int flags) {
    return receiver{ours, fd, into, flags}.run();
}

}  // namespace usersmc::io
