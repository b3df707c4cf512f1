#pragma once
#include <linux/futex.h>

#include <climits>

#include "base/sys.hpp"
#include "core/connection/connection.hpp"

namespace usersmc {

/// Has one connection's peer, and this process's other threads, wake a thread: by a futex if there is one,
/// else by a bell.
class alarm : public watcher {
public:
    /// With the connection locked. `bell` is what the peer is to ring, and `futex` may be null.
    void set(connection& ours, unsigned wanted, bell_id bell, std::atomic<std::uint32_t>* futex) noexcept {
        futex_ = futex;
        bell_ = bell;
        is_woken_ = false;
        ours.watchers.add(*this);
        ours.current_stream().arm(wanted, bell, true);
    }

    void wake() noexcept override {
        // Only once: the futex word's memory may be gone after the first wake.
        if (std::exchange(is_woken_, true)) return;
        if (futex_ == nullptr) return bells::ring(bell_);
        futex_->fetch_add(1);
        sys::call(SYS_futex, futex_, FUTEX_WAKE, INT_MAX);
    }

protected:
    ~alarm() = default;

private:
    std::atomic<std::uint32_t>* futex_ = nullptr;
    bell_id bell_ = futex_bell;
    bool is_woken_ = false;
};

/// How often a thread looks when it could not get a bell.
inline constexpr duration deaf_interval = 1ms;

}  // namespace usersmc
