#include "core/socket/staging_pipe.hpp"

#include <fcntl.h>
#include <sys/uio.h>

#include <array>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"
#include "core/control/process_state.hpp"

namespace usersmc::staging_pipe {
namespace {

constinit auto* const own = &this_process->staging;

void close_both() noexcept {
    own->outlet.reset();
    own->inlet.reset();
}

}  // namespace

bool open() noexcept {
    if (own->outlet && own->inlet) return true;
    const descriptor_guard guard;
    if (own->outlet && own->inlet) return true;
    std::array<int, 2> made{};
    if (sys::call(SYS_pipe2, made.data(), O_CLOEXEC | O_NONBLOCK) < 0) return false;
    own->outlet = hidden_fd::open([&] { return made[0]; }, hidden_fd::kind::movable);
    own->inlet = hidden_fd::open([&] { return made[1]; }, hidden_fd::kind::movable);
    if (!own->outlet || !own->inlet) close_both();
    return static_cast<bool>(own->outlet);
}

long read(int pipe, std::span<std::byte> into) noexcept {
    const descriptor_guard guard;
    if (!open()) return -ENOMEM;
    const long count =
        sys::call(SYS_splice, pipe, nullptr, own->inlet.get(), nullptr, into.size(), SPLICE_F_NONBLOCK);
    if (count <= 0) return count;
    // Unlike read, this does not stop at the end of a packet.
    const iovec part{into.data(), static_cast<std::size_t>(count)};
    if (sys::call(SYS_vmsplice, own->outlet.get(), &part, 1, SPLICE_F_NONBLOCK) == count) return count;
    close_both();
    return -EIO;
}

long write(int pipe, std::span<const std::byte> from) noexcept {
    const descriptor_guard guard;
    if (!open()) return -ENOMEM;
    const long staged = sys::call(SYS_write, own->inlet.get(), from.data(), from.size());
    if (staged <= 0) return -ENOMEM;
    const long count =
        sys::call(SYS_splice, own->outlet.get(), nullptr, pipe, nullptr, staged, SPLICE_F_NONBLOCK);
    std::array<std::byte, 4096> refused;
    for (long left = staged - std::max(count, 0L), got = 0; left > 0; left -= got) {
        got = sys::call(SYS_read, own->outlet.get(), refused.data(), refused.size());
        if (got > 0) continue;
        close_both();
        break;
    }
    return count;
}

}  // namespace usersmc::staging_pipe
