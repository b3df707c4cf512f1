#include "preload/io/splice.hpp"

#include <sys/ioctl.h>

#include <climits>

#include "base/sys.hpp"
#include "preload/io/buffers.hpp"
#include "preload/io/sender.hpp"
#include "preload/runtime/scratch.hpp"

namespace usersmc::io {
namespace {

using outcome = transfer::outcome;
constexpr std::size_t largest_piece = 60 * 1024;
using piece_buffer = scratch<std::byte, 2048>;

struct pipe_end {
    /// The capacity is negative unless `fd` is a pipe that is open for `access`.
    pipe_end(int fd, int access, unsigned flags) noexcept : capacity{sys::call(SYS_fcntl, fd, F_GETPIPE_SZ)} {
        const long status = sys::call(SYS_fcntl, fd, F_GETFL);
        if ((status & O_ACCMODE) != access && (status & O_ACCMODE) != O_RDWR) capacity = -1;
        blocks = (status & O_NONBLOCK) == 0 && (flags & SPLICE_F_NONBLOCK) == 0;
    }
    long capacity;
    bool blocks;
};

}  // namespace

verdict attempt_send_file(socket_entry& ours, int file, off_t* offset, std::size_t count) {
    sender out{ours, 0};
    blocking_call& call = out.call();
    if (const std::optional<verdict> result = out.begin()) return *result;
    std::size_t room = 0;
    if (const std::optional<verdict> result = out.wait_for_room(room, count)) return *result;
    const off_t start = offset != nullptr ? *offset : sys::call(SYS_lseek, file, 0, SEEK_CUR);
    // The kernel refuses these too, and has the right errno for each.
    if (start < 0 || count > SSIZE_MAX || count == 0) return call.hand_to_kernel();
    count = std::min(count, max_transfer);
    const piece_buffer buffer{std::min(count, largest_piece)};
    if (buffer.items().empty()) return call.fail(ENOMEM);
    std::optional<verdict> result;
    while (!result) {
        const std::size_t wanted =
            std::min({count - call.moved, buffer.items().size(), room > 0 ? room : count});
        const long got = sys::call(SYS_pread64, file, buffer.items().data(), wanted,
                                   start + static_cast<off_t>(call.moved));
        if (got <= 0) {
            result = got == 0 ? call.done() : call.fail(got == -EISDIR ? EINVAL : static_cast<int>(-got));
            break;
        }
        const iovec piece{buffer.items().data(), static_cast<std::size_t>(got)};
        io_cursor cursor{&piece, piece.iov_len};
        result = out.send(cursor);
        if (!result) result = call.moved == count ? call.done() : out.wait_for_room(room, count - call.moved);
    }
    const off_t end = start + static_cast<off_t>(call.moved);
    if (offset != nullptr) *offset = end;
    if (offset == nullptr && call.moved > 0) sys::call(SYS_lseek, file, end, SEEK_SET);
    return *result;
}

verdict attempt_splice_from_pipe(socket_entry& ours, int pipe, std::size_t count, unsigned flags) {
    sender out{ours, 0};
    blocking_call& call = out.call();
    if (const std::optional<verdict> result = out.begin()) return *result;
    for (;;) {
        std::size_t room = 0;
        if (const std::optional<verdict> result = out.wait_for_room(room, std::min(count, largest_piece)))
            return *result;
        const pipe_end source{pipe, O_RDONLY, flags};
        if (source.capacity < 0) return call.hand_to_kernel();
        if (ours.fate().is_reset()) {
            io_cursor nothing = io_cursor::discarding(0);
            return call.fail(static_cast<int>(ours.send(nothing).count));
        }
        const piece_buffer buffer{std::min({count, room, largest_piece})};
        if (buffer.items().empty()) return call.fail(ENOMEM);
        // A pipe cannot take bytes back, so no more are read than the lane is sure to take.
        iovec piece{buffer.items().data(), buffer.items().size()};
        const long got = sys::call(SYS_vmsplice, pipe, &piece, 1, SPLICE_F_NONBLOCK);
        if (got == -EAGAIN && source.blocks) {
            if (const std::optional<verdict> result = call.wait_for_other(pipe, POLLIN)) return *result;
            continue;
        }
        if (got <= 0) return got == 0 ? call.done() : call.fail(static_cast<int>(-got));
        io_cursor cursor{&piece, static_cast<std::size_t>(got)};
        ours.send_surely(cursor);
        call.moved = static_cast<std::size_t>(got);
        return call.done();
    }
}

verdict attempt_splice_to_pipe(socket_entry& ours, int pipe, std::size_t count, unsigned flags) {
    blocking_call call{ours, direction::receive, 0};
    for (;;) {
        if (ours.is_plain()) return call.hand_to_kernel();
        const pipe_end target{pipe, O_WRONLY, flags};
        if (target.capacity < 0) return call.hand_to_kernel();
        const unsigned state = sys::events_of(pipe, POLLOUT);
        if ((state & POLLERR) != 0) return call.fail(EPIPE);
        if (state == 0) {
            const std::optional<verdict> result =
                target.blocks ? call.wait_for_other(pipe, POLLOUT) : call.fail(EAGAIN);
            if (result) return *result;
            continue;
        }
        // A pipe that is not empty promises only one page without blocking.
        const bool is_empty = sys::queue_length(pipe, FIONREAD) == 0;
        const piece_buffer buffer{std::min(
            {count, largest_piece, is_empty ? static_cast<std::size_t>(target.capacity) : PIPE_BUF})};
        if (buffer.items().empty()) return call.fail(ENOMEM);
        const iovec piece{buffer.items().data(), buffer.items().size()};
        io_cursor cursor{&piece, piece.iov_len};
        const transfer got = ours.receive(cursor, false);
        if (got.result == outcome::use_tcp) return call.hand_to_kernel();
        if (got.result == outcome::end) return call.done();
        if (got.result == outcome::failed) return call.fail(static_cast<int>(got.count));
        if (got.result != outcome::would_block)
            return {verdict::step::done, sys::call(SYS_write, pipe, piece.iov_base, got.count)};
        if (const std::optional<verdict> result = call.wait()) return *result;
    }
}

}  // namespace usersmc::io
