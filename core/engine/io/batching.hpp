#pragma once
#include <utility>

#include "base/clock.hpp"
#include "base/sys.hpp"

namespace usersmc::io {

/// A reader that keeps up with a stream of small messages takes the cursor's cache line from the writer for
/// each one, and so sets the pace of both. A thread that does nothing but empty one lane therefore lets a
/// few microseconds of messages gather. A thread that answers, or does other work, never pauses.
class batching {
public:
    void sent() noexcept {
        streak_ = 0;
        has_just_sent_ = true;
    }
    [[nodiscard]] bool has_just_sent() const noexcept { return has_just_sent_; }

    void before_receive(int fd) noexcept {
        if (fd != fd_) streak_ = 0;
        fd_ = fd;
        if (!std::exchange(was_small_, false) || streak_ < streak_until_pause) return;
        const instant resume = last_ + gathering;
        while ((last_ = clock_now()) < resume) sys::relax();
    }

    void received(std::size_t count, std::size_t room) noexcept {
        streak_ += streak_ < streak_until_pause ? 1 : 0;
        has_just_sent_ = false;
        was_small_ = count < room && count < large;
    }

private:
    static constexpr duration gathering = 4us;
    static constexpr std::size_t large = std::size_t{16} * 1024;
    static constexpr int streak_until_pause = 16;

    instant last_{};
    int fd_ = -1;
    int streak_ = 0;
    bool was_small_ = false;
    bool has_just_sent_ = false;
};

}  // namespace usersmc::io
