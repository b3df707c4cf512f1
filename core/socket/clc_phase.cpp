#include "core/socket/clc_phase.hpp"

#include <fcntl.h>

#include <new>

#include "base/sys.hpp"

namespace usersmc {

void clc_phase::read(instant now, bool is_shared) noexcept {
    const auto lock = [&](short type) {
        flock whole{.l_type = type};
        return sys::call(SYS_fcntl, socket_.fd(), F_SETLK, &whole);
    };
    // Two that had both peeked at a message would consume it twice.
    if (is_shared && lock(F_WRLCK) == -EAGAIN) return;
    read_alone(now);
    if (is_shared) lock(F_UNLCK);
}

void clc_phase::read_alone(instant now) noexcept {
    for (;;) {
        // In this order, so that the end is never seen before the last bytes. A bare recv would take the
        // socket's error from the program.
        const bool ended = socket_.ended();
        std::array<std::byte, clc::max_size> buffer;
        const iovec whole{buffer.data(), buffer.size()};
        io_cursor into{&whole, buffer.size()};
        const long seen = talk.is_listening() && socket_.unread() > 0 ? socket_.receive(into, true) : 0;
        auto step =
            talk.advance(std::span{buffer}.first(static_cast<std::size_t>(std::max(seen, 0L))), ended, now);
        if (step.consumed == 0) return;
        io_cursor used = io_cursor::discarding(step.consumed);
        socket_.receive(used, false);
        // Or Nagle's algorithm would keep the peer's next small segment waiting for a delayed ACK.
        socket_.acknowledge_now();
        if (step.turn) turn = step.turn;
    }
}

// A failure means a dead socket, which `read` will find.
void clc_phase::write(std::span<const std::byte> bytes) noexcept {
    const iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
    io_cursor from{&part, bytes.size()};
    std::ignore = socket_.flush(from);
}

bool clc_phase::is_pristine() noexcept {
    return !program_has_sent && socket_.total_acknowledged() == 0 && socket_.unsent() == 0;
}

std::size_t clc_phase::keep(io_cursor& from) noexcept {
    if (!early_) early_.reset(new (std::nothrow) std::byte[early_capacity]);
    const std::size_t count = early_ ? std::min(from.left(), early_capacity - kept_) : 0;
    if (count == 0) return 0;
    from.copy_to({early_.get() + kept_, count});
    kept_ += count;
    socket_.reset_on_death(true);
    return count;
}

io_cursor clc_phase::take_kept() noexcept {
    early_part_ = {early_.get(), std::exchange(kept_, 0)};
    return {&early_part_, early_part_.iov_len};
}

}  // namespace usersmc
