#include <fcntl.h>

#include "core/connection/on_tcp.hpp"
#include "core/connection/prospects.hpp"
#include "core/engine/calls/transfers.hpp"
#include "core/engine/io/piece_buffer.hpp"
#include "core/engine/io/sender.hpp"
#include "core/engine/process/escape.hpp"
#include "core/socket/staging_pipe.hpp"
#include "core/stream/lane_words.hpp"

namespace usersmc::calls {
namespace {

struct pipe_end {
    pipe_end(int number, int access, unsigned flags) noexcept
        : fd{number}, capacity{sys::call(SYS_fcntl, fd, F_GETPIPE_SZ)} {
        const long status = sys::call(SYS_fcntl, fd, F_GETFL);
        if ((status & O_ACCMODE) != access && (status & O_ACCMODE) != O_RDWR) capacity = -EBADF;
        blocks = (status & O_NONBLOCK) == 0 && (flags & SPLICE_F_NONBLOCK) == 0;
    }
    [[nodiscard]] io::step wait(io::operation& call, io::step::kind how) const noexcept {
        return blocks ? io::step{how, fd} : call.fail(EAGAIN);
    }

    int fd;
    /// Negative unless it is a pipe that is open for `access`.
    long capacity;
    bool blocks;
};

void prepare_for_pipes(int fd) {
    const socket_entry* seen = glimpse<socket_entry>(fd);
    if (seen == nullptr || !seen->is_involved() || !called_by_program()) return;
    const entry stay;
    if (!staging_pipe::open()) escape::descriptor(fd, diag::reason::no_descriptors, "none for splice");
}

/// Sends bytes for which the stream had room a moment ago, whatever has become of its lane since.
void send_surely(socket_entry& ours, io_cursor& from) noexcept {
    ours.send(from);
    if (from.left() == 0 || ours.fate.is_active() || prospects::has_no_way_back(ours)) return;
    ours.lanes()->leave(diag::take_back_cause::stalled, false);
    ours.count_sent({transfer::outcome::tcp, from.left()}, from);
    const bool is_next = ours.lanes()->status(false).sending.tail == 0;
    if (!(is_next && ours.socket.flush(from)) && !ours.socket.is_dead()) ours.reset();
}

io::step splice_from_pipe(io::operation& call, io::sender& out, int pipe, std::size_t count, unsigned flags) {
    if (const std::optional<io::step> wait = out.begin(call)) return *wait;
    socket_entry& ours = call.ours;
    io_cursor nothing = io_cursor::discarding(0);
    if (const transfer trial = ours.send(nothing); trial.result == transfer::outcome::failed)
        return call.fail(static_cast<int>(trial.count));
    std::size_t room = 0;
    if (const auto answer = out.find_room(call, room, std::min(count, lane_piece))) return *answer;
    const pipe_end source{pipe, O_RDONLY, flags};
    if (room == 0 || source.capacity < 0) return io::sender::leave_lane_for_kernel(call, EINVAL);
    // A pipe cannot take bytes back, so no more are read than the lane is sure to take.
    const io::piece_buffer buffer{std::min({count, room, lane_piece})};
    if (buffer.bytes.empty()) return call.fail(ENOMEM);
    const long got = staging_pipe::read(pipe, buffer.bytes);
    if (got == -EAGAIN) return source.wait(call, io::step::kind::wait_to_read);
    if (got <= 0) return got == 0 ? call.done() : call.fail(static_cast<int>(-got));
    const iovec piece{buffer.bytes.data(), static_cast<std::size_t>(got)};
    io_cursor cursor{&piece, piece.iov_len};
    send_surely(ours, cursor);
    call.moved = piece.iov_len;
    return call.done();
}

/// Consumes bytes that a peek has just shown.
void consume(socket_entry& ours, std::span<std::byte> shown) noexcept {
    const iovec part{shown.data(), shown.size()};
    for (io_cursor nowhere = io_cursor::discarding(shown.size()); nowhere.left() > 0;) {
        transfer dropped = ours.receive(nowhere, false);
        if (dropped.result == transfer::outcome::use_tcp) dropped = on_tcp::receive(ours, nowhere, false);
        if (dropped.result == transfer::outcome::failed)
            on_tcp::keep_error(ours, static_cast<int>(dropped.count));
        if (!dropped.has_moved()) break;
    }
    ours.report.capture_received(io_cursor{&part, part.iov_len}, part.iov_len);
}

io::step splice_to_pipe(io::operation& call, int pipe, std::size_t count, unsigned flags) {
    using outcome = transfer::outcome;
    socket_entry& ours = call.ours;
    if (ours.is_plain() && call.keeps_its_number()) return call.to_kernel();
    const pipe_end target{pipe, O_WRONLY, flags};
    if (target.capacity < 0) return call.to_kernel();
    const unsigned state = sys::events_of(pipe, POLLOUT);
    if ((state & POLLERR) != 0) return call.fail(EPIPE);
    if (state == 0) return target.wait(call, io::step::kind::wait_to_write);
    const io::piece_buffer buffer{std::min({count, lane_piece, static_cast<std::size_t>(target.capacity)})};
    if (buffer.bytes.empty()) return call.fail(ENOMEM);
    const iovec piece{buffer.bytes.data(), buffer.bytes.size()};
    io_cursor cursor{&piece, piece.iov_len};
    // Others may fill the pipe meanwhile, so only what it has taken is consumed.
    transfer got = ours.receive(cursor, true);
    if (got.result == outcome::use_tcp && call.keeps_its_number()) return call.to_kernel();
    if (got.result == outcome::use_tcp) got = on_tcp::receive(ours, cursor, true);
    if (got.result == outcome::end) return call.done();
    if (got.result == outcome::failed) return call.fail(static_cast<int>(got.count));
    if (got.result == outcome::would_block) return {io::step::kind::wait};
    const long put = staging_pipe::write(pipe, buffer.bytes.first(got.count));
    if (put == -EAGAIN) return {io::step::kind::again};
    if (put < 0) return call.fail(static_cast<int>(-put));
    call.moved = static_cast<std::size_t>(put);
    consume(ours, buffer.bytes.first(call.moved));
    return call.done();
}

}  // namespace

long splice(int in, const void* in_offset, int out, const void* out_offset, std::size_t count, unsigned flags,
            kernel_call kernel) {
    constexpr unsigned known = SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT;
    // Neither a pipe nor a socket takes an offset.
    if (in_offset != nullptr || out_offset != nullptr || count == 0 || (flags & ~known) != 0)
        return io::pass_through(out, direction::send, kernel);
    if (io::is_ours(in)) {
        prepare_for_pipes(in);
        const auto take_step = [&](io::operation& call) { return splice_to_pipe(call, out, count, flags); };
        const long result = io::operation::perform(
            in, {direction::receive, count}, [&] { return take_step; }, kernel);
        kernel_pace::stir();
        return result;
    }
    prepare_for_pipes(out);
    const auto make_step = [&] {
        return [&, sending = io::sender{}](io::operation& call) mutable {
            return splice_from_pipe(call, sending, in, count, flags);
        };
    };
    return io::operation::perform(out, {direction::send, count}, make_step, kernel);
}

}  // namespace usersmc::calls
