#pragma once
#include <atomic>

#include "core/engine/table/socket_entry.hpp"

/// The end of a loan: a socket or an epoll set that was out of our sight is ours alone again.
namespace usersmc::loans {

/// While there is one, stdio may use a socket under a number that the table does not show.
class stdio_passage {
public:
    explicit stdio_passage(bool is_needed) noexcept : step_{is_needed ? 1 : 0} {
        if (is_needed) ++count_;
    }
    ~stdio_passage() {
        if (step_ != 0) --count_;
    }
    stdio_passage(const stdio_passage&) = delete;
    stdio_passage& operator=(const stdio_passage&) = delete;
    static bool is_open() noexcept { return count_.load() > 0; }

private:
    // Raised before the table changes, and lowered after the kernel's descriptors have.
    static inline constinit std::atomic<int> count_{0};
    int step_;
};

/// With the socket locked: whether this process may be using it, or be about to, where we cannot see.
bool is_out_of_sight(const socket_entry& ours) noexcept;
/// With nothing locked: takes a lent socket back if that is safe, and first the sets that it is in.
void try_reclaim(socket_entry& ours) noexcept;

}  // namespace usersmc::loans
