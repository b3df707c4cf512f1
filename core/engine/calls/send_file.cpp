#include <fcntl.h>
#include <sys/stat.h>

#include "core/engine/calls/transfers.hpp"
#include "core/engine/io/buffers.hpp"
#include "core/engine/io/piece_buffer.hpp"
#include "core/engine/io/sender.hpp"
#include "core/stream/lane_words.hpp"

namespace usersmc::calls {
namespace {

bool is_regular(int file) noexcept {
    struct stat status {};
    return sys::call(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode);
}

/// Sends one piece of a file. What the connection does not take is read again by the next step.
class send_file_step {
public:
    /// Where the call began goes to `start`, once that is known.
    send_file_step(int file, const off_t* offset, std::size_t count, std::optional<off_t>& start) noexcept
        : file_{file}, offset_{offset}, count_{count}, start_{start} {}

    io::step operator()(io::operation& call) {
        if (const std::optional<io::step> wait = out_.begin(call)) return *wait;
        const std::size_t whole = std::min(count_, io::max_transfer);
        std::size_t room = 0;
        if (const auto answer = out_.find_room(call, room, whole - call.moved, unit_)) return *answer;
        // These move nothing, and the kernel has the right errno for each.
        if (count_ > SSIZE_MAX || count_ == 0 || (offset_ != nullptr && *offset_ < 0))
            return call.to_kernel();
        if (!start_) start_ = offset_ != nullptr ? *offset_ : sys::call(SYS_lseek, file_, 0, SEEK_CUR);
        if (*start_ < 0) return io::sender::leave_lane_for_kernel(call, EINVAL);
        const std::size_t wanted = std::min({whole - call.moved, lane_piece, room > 0 ? room : whole});
        const off_t at = *start_ + static_cast<off_t>(call.moved);
        if (room == 0 || wanted < worth_a_try || !read_into_ring(call, at, wanted))
            return send_piece(call, at, wanted, whole);
        return call.moved == whole ? call.done() : io::step{io::step::kind::again};
    }

private:
    /// Not every file system can read without waiting, and the refusal costs as much as copying some pages.
    static constexpr std::size_t worth_a_try = std::size_t{16} * 1024;

    /// Saves a copy. The connection stays locked, so it takes only what the page cache has.
    bool read_into_ring(io::operation& call, off_t at, std::size_t wanted) noexcept {
        // A direct read waits for the device, whatever its flags.
        if (!is_cached_) is_cached_ = (sys::call(SYS_fcntl, file_, F_GETFL) & O_DIRECT) == 0;
        if (!*is_cached_) return false;
        const std::size_t sent = call.ours.lanes()->send_in_place(wanted, [&](std::span<std::byte> place) {
            const iovec part{place.data(), place.size()};
            return static_cast<std::size_t>(
                std::max(sys::call(SYS_preadv2, file_, &part, 1, at, 0, RWF_NOWAIT), 0L));
        });
        call.moved += sent;
        is_cached_ = sent > 0;
        return sent > 0;
    }

    io::step send_piece(io::operation& call, off_t at, std::size_t wanted, std::size_t whole) {
        const io::piece_buffer buffer{std::max(wanted, unit_)};
        if (buffer.bytes.empty()) return call.fail(ENOMEM);
        const long got = call.while_unlocked(
            [&] { return sys::call(SYS_pread64, file_, buffer.bytes.data(), wanted, at); });
        // Such a file takes only whole blocks.
        if (got == -EINVAL && unit_ == 1 && (sys::call(SYS_fcntl, file_, F_GETFL) & O_DIRECT) != 0) {
            unit_ = io::piece_buffer::page;
            return {io::step::kind::again};
        }
        // The kernel takes some files that pread does not, and refuses some that it finds empty.
        if (call.moved == 0 && (got < 0 || (got == 0 && !is_regular(file_))))
            return io::sender::leave_lane_for_kernel(
                call, got == -EISDIR || got == 0 ? EINVAL : static_cast<int>(-got));
        if (got <= 0) return call.done();
        const iovec piece{buffer.bytes.data(), static_cast<std::size_t>(got)};
        io_cursor cursor{&piece, piece.iov_len};
        if (const std::optional<io::step> next = out_.follow(call, call.ours.send(cursor), cursor))
            return *next;
        return call.moved == whole ? call.done() : io::step{io::step::kind::again};
    }

    io::sender out_;
    const int file_;
    const off_t* const offset_;
    const std::size_t count_;
    std::optional<off_t>& start_;
    std::size_t unit_ = 1;
    std::optional<bool> is_cached_;
};

}  // namespace

long send_file(int out, int in, off_t* offset, std::size_t count, kernel_call kernel) {
    if (io::is_ours(in)) return splice(in, offset, out, nullptr, count, 0, kernel);
    std::optional<off_t> start;
    const auto make_step = [&] { return send_file_step{in, offset, count, start}; };
    const long sent = io::operation::perform(out, {direction::send, count}, make_step, [&] {
        // The kernel moves the offset itself.
        start.reset();
        return kernel();
    });
    if (sent <= 0 || !start) return sent;
    if (offset != nullptr) *offset = *start + sent;
    if (offset == nullptr) sys::call(SYS_lseek, in, *start + sent, SEEK_SET);
    return sent;
}

}  // namespace usersmc::calls
