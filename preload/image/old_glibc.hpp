#pragma once

/// The library is built with one glibc and loaded with any other from 2.28 on.
namespace usersmc::old_glibc {

/// Whether the process's glibc is older than 2.`minor`.
bool is_before(int minor) noexcept;

/// Before 2.34, threads are libpthread's. It hides its count of them, so ours would keep alive a process
/// whose own have all ended; and it has second copies of `send` and the like, which a program could reach
/// unseen.
inline bool forbids_lanes() noexcept {
    return is_before(34);
}

}  // namespace usersmc::old_glibc
