#include "core/negotiate/beacons.hpp"

#include <fcntl.h>

#include "base/hidden_fd.hpp"
#include "base/immortal.hpp"
#include "base/sys.hpp"
#include "core/config/preloading.hpp"

namespace usersmc::beacons {
namespace {

/// A lock's start stands for the end, and its length for the registry.
constexpr int length_bits = 20;

/// Belongs to the descriptor guard.
struct beacon_state {
    hidden_fd library;
    /// The kernel keeps a file's locks in a list, so there are only a few.
    std::array<off_t, 8> shown{};
    std::size_t count = 0;
};
constinit immortal<beacon_state> lit;

off_t place_of(const four_tuple& tuple, bool is_client) noexcept {
    return static_cast<off_t>(peer_registry::name_of(tuple, is_client) >> (length_bits + 2) << length_bits);
}

flock ask(int command, short type, off_t start, off_t length) noexcept {
    flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    return sys::call(SYS_fcntl, lit->library.get(), command, &range) == 0 ? range : flock{.l_type = F_UNLCK};
}

}  // namespace

bool is_peer_elsewhere(const four_tuple& tuple, bool is_client) noexcept {
    if (config::library_path == nullptr) return false;
    const descriptor_guard guard;
    if (!lit->library && hidden_fd::current_allowance().spare > hidden_fd::least_useful_share) {
        lit->library = hidden_fd::open(
            [] {
                return sys::call(SYS_openat, AT_FDCWD, config::library_path,
                                 O_RDONLY | O_CLOEXEC | O_NONBLOCK);
            },
            hidden_fd::kind::movable);
    }
    if (!lit->library) return false;
    const auto length = static_cast<off_t>(1 + peer_registry::identity() % ((1U << length_bits) - 1));
    if (const off_t own = place_of(tuple, is_client);
        std::ranges::find(lit->shown, own) == lit->shown.end()) {
        const off_t oldest = std::exchange(lit->shown[lit->count++ % lit->shown.size()], own);
        if (oldest != 0) ask(F_OFD_SETLK, F_UNLCK, oldest, off_t{1} << length_bits);
        ask(F_OFD_SETLK, F_RDLCK, own, length);
    }
    const flock peers = ask(F_GETLK, F_WRLCK, place_of(tuple, !is_client), 1);
    return peers.l_type != F_UNLCK && peers.l_len != length;
}

}  // namespace usersmc::beacons
