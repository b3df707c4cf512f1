#include "core/engine/io/splice.hpp"

#include <sys/stat.h>

#include <climits>

#include "base/sys.hpp"
#include "core/engine/io/buffers.hpp"
#include "core/engine/io/sender.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/scratch.hpp"
#include "core/socket/staging_pipe.hpp"

namespace usersmc::io {
namespace {

using outcome = transfer::outcome;
constexpr std::size_t largest_piece = 64 * 1024;
constexpr std::size_t page = 4096;

/// Where one piece of a transfer rests. Any but a small one starts on a page, as O_DIRECT needs.
class piece_buffer {
public:
    explicit piece_buffer(std::size_t size) noexcept : storage_{size <= on_stack ? size : size + page} {
        void* start = storage_.items().data();
        std::size_t room = storage_.items().size();
        if (std::align(size <= on_stack ? 1 : page, size, start, room) != nullptr)
            bytes = {static_cast<std::byte*>(start), size};
    }

    /// Empty if there is no memory.
    std::span<std::byte> bytes;

private:
    static constexpr std::size_t on_stack = 2048;
    scratch<std::byte, on_stack> storage_;
};

struct pipe_end {
    pipe_end(int fd, int access, unsigned flags) noexcept : capacity{sys::call(SYS_fcntl, fd, F_GETPIPE_SZ)} {
        const long status = sys::call(SYS_fcntl, fd, F_GETFL);
        if ((status & O_ACCMODE) != access && (status & O_ACCMODE) != O_RDWR) capacity = -EBADF;
        blocks = (status & O_NONBLOCK) == 0 && (flags & SPLICE_F_NONBLOCK) == 0;
    }
    /// Negative unless it is a pipe that is open for `access`.
    long capacity;
    bool blocks;
};

bool is_regular(int file) noexcept {
    struct stat status {};
    return sys::call(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode);
}

/// With nothing locked.
void prepare_for_pipes(socket_entry& ours) noexcept {
    if (ours.is_involved() && !staging_pipe::open())
        escape::socket(ours, diag::reason::no_descriptors, "none for splice");
}

/// Sends from `start` on, until the call ends. A file that takes only whole blocks needs a `unit` of a page.
verdict send_pieces(sender& out, int file, off_t start, std::size_t count, std::size_t room,
                    std::size_t unit) {
    blocking_call& call = out.call();
    const piece_buffer buffer{std::clamp(count - call.moved, unit, largest_piece)};
    if (buffer.bytes.empty()) return call.fail(ENOMEM);
    for (;;) {
        const std::size_t wanted =
            std::min({count - call.moved, buffer.bytes.size(), room > 0 ? room : count});
        const off_t at = start + static_cast<off_t>(call.moved);
        const long got = call.while_unlocked(
            [&] { return sys::call(SYS_pread64, file, buffer.bytes.data(), wanted, at); });
        if (got == -EINVAL && unit == 1 && (sys::call(SYS_fcntl, file, F_GETFL) & O_DIRECT) != 0) {
            const std::optional<verdict> result = out.wait_for_room(room, count - call.moved, page);
            return result ? *result : send_pieces(out, file, start, count, room, page);
        }
        // The kernel takes some files that pread does not, and refuses some that it finds empty.
        if (call.moved == 0 && (got < 0 || (got == 0 && !is_regular(file))))
            return out.leave_lane_for_kernel(got == -EISDIR || got == 0 ? EINVAL : static_cast<int>(-got));
        if (got <= 0) return call.done();
        const iovec piece{buffer.bytes.data(), static_cast<std::size_t>(got)};
        io_cursor cursor{&piece, piece.iov_len};
        if (const std::optional<verdict> result = out.send(cursor)) return *result;
        if (call.moved == count) return call.done();
        if (const std::optional<verdict> result = out.wait_for_room(room, count - call.moved, unit))
            return *result;
    }
}

/// Returns the verdict if the call must end instead.
std::optional<verdict> wait_for_pipe(blocking_call& call, int pipe, const pipe_end& end, short wanted) {
    return end.blocks ? call.wait_for_other(pipe, wanted) : call.fail(EAGAIN);
}

}  // namespace

verdict attempt_send_file(socket_entry& ours, int fd, int file, off_t* offset, std::size_t count) {
    sender out{ours, fd, 0};
    if (const std::optional<verdict> result = out.begin()) return *result;
    std::size_t room = 0;
    if (const std::optional<verdict> result = out.wait_for_room(room, count)) return *result;
    // These move nothing, and the kernel has the right errno for each.
    if (count > SSIZE_MAX || count == 0 || (offset != nullptr && *offset < 0))
        return out.call().hand_to_kernel();
    const off_t start = offset != nullptr ? *offset : sys::call(SYS_lseek, file, 0, SEEK_CUR);
    if (start < 0) return out.leave_lane_for_kernel(EINVAL);
    const verdict result = send_pieces(out, file, start, std::min(count, max_transfer), room, 1);
    if (out.call().moved == 0) return result;
    const off_t end = start + static_cast<off_t>(out.call().moved);
    if (offset != nullptr) *offset = end;
    if (offset == nullptr) sys::call(SYS_lseek, file, end, SEEK_SET);
    return result;
}

verdict attempt_splice_from_pipe(socket_entry& ours, int fd, int pipe, std::size_t count, unsigned flags) {
    prepare_for_pipes(ours);
    sender out{ours, fd, 0};
    blocking_call& call = out.call();
    if (const std::optional<verdict> result = out.begin()) return *result;
    for (;;) {
        std::size_t room = 0;
        if (const std::optional<verdict> result = out.wait_for_room(room, std::min(count, largest_piece)))
            return *result;
        const pipe_end source{pipe, O_RDONLY, flags};
        if (room == 0 || source.capacity < 0) return out.leave_lane_for_kernel(EINVAL);
        io_cursor nothing = io_cursor::discarding(0);
        if (const transfer trial = ours.send(nothing); trial.result == outcome::failed)
            return call.fail(static_cast<int>(trial.count));
        // A pipe cannot take bytes back, so no more are read than the lane is sure to take.
        const piece_buffer buffer{std::min({count, room, largest_piece})};
        if (buffer.bytes.empty()) return call.fail(ENOMEM);
        const long got = staging_pipe::read(pipe, buffer.bytes);
        if (got == -EAGAIN) {
            if (const std::optional<verdict> result = wait_for_pipe(call, pipe, source, POLLIN))
                return *result;
            continue;
        }
        if (got <= 0) return got == 0 ? call.done() : call.fail(static_cast<int>(-got));
        const iovec piece{buffer.bytes.data(), static_cast<std::size_t>(got)};
        io_cursor cursor{&piece, piece.iov_len};
        ours.send_surely(cursor);
        call.moved = piece.iov_len;
        return call.done();
    }
}

verdict attempt_splice_to_pipe(socket_entry& ours, int fd, int pipe, std::size_t count, unsigned flags) {
    prepare_for_pipes(ours);
    blocking_call call{ours, fd, direction::receive, 0};
    for (;;) {
        if (ours.is_plain() && call.keeps_its_number()) return call.hand_to_kernel();
        const pipe_end target{pipe, O_WRONLY, flags};
        if (target.capacity < 0) return call.hand_to_kernel();
        const unsigned state = sys::events_of(pipe, POLLOUT);
        if ((state & POLLERR) != 0) return call.fail(EPIPE);
        if (state == 0) {
            if (const std::optional<verdict> result = wait_for_pipe(call, pipe, target, POLLOUT))
                return *result;
            continue;
        }
        const piece_buffer buffer{
            std::min({count, largest_piece, static_cast<std::size_t>(target.capacity)})};
        if (buffer.bytes.empty()) return call.fail(ENOMEM);
        const iovec piece{buffer.bytes.data(), buffer.bytes.size()};
        io_cursor cursor{&piece, piece.iov_len};
        // Others may fill the pipe meanwhile, so only what it has taken is consumed.
        transfer got = ours.receive(cursor, true);
        if (got.result == outcome::use_tcp && call.keeps_its_number()) return call.hand_to_kernel();
        if (got.result == outcome::use_tcp) got = ours.receive_on_tcp(cursor, true);
        if (got.result == outcome::end) return call.done();
        if (got.result == outcome::failed) return call.fail(static_cast<int>(got.count));
        if (got.result == outcome::would_block) {
            if (const std::optional<verdict> result = call.wait()) return *result;
            continue;
        }
        const long put = staging_pipe::write(pipe, buffer.bytes.first(got.count));
        if (put == -EAGAIN) continue;
        if (put < 0) return call.fail(static_cast<int>(-put));
        call.moved = static_cast<std::size_t>(put);
        ours.consume({&piece, call.moved});
        return call.done();
    }
}

}  // namespace usersmc::io
