#pragma once
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include "base/clock.hpp"

namespace usersmc {

/// When a connection next checks whether it can have lanes, and what its searches have shown. No I/O or
/// clock: checks are spaced by *activity*, one for each call and one more for each 4 KiB.
class upgrade_policy {
public:
    void count_call(std::size_t bytes) noexcept { activity_ += 1 + bytes / 4096; }
    [[nodiscard]] bool has_proved_busy() const noexcept { return activity_ >= busy_activity; }

    [[nodiscard]] bool is_unused() const noexcept { return activity_ == 0; }
    void began(instant now) noexcept { began_at_ = ticks_of(now); }
    /// Both ends have had many chances to open a lane.
    [[nodiscard]] bool is_long_lived(instant now) const noexcept {
        return activity_ >= 128 * busy_activity ? has_lasted(now)
                                                : activity_ >= 8 * busy_activity && age(now) >= 1s;
    }
    /// One of thousands takes seconds to prove busy, so it is enough that it has lasted and is used again.
    [[nodiscard]] bool has_lasted(instant now) const noexcept {
        return activity_ >= repeated_activity && age(now) >= lasting_age;
    }

    /// Whether the program's thread should look at holders, epoll sets and discovery again.
    [[nodiscard]] bool is_check_due() const noexcept { return activity_ >= next_check_; }
    void check_at_once() noexcept { next_check_ = 0; }
    void check_soon() noexcept { next_check_ = activity_ + 2; }
    /// For a connection whose searches are spaced by the clock.
    void check_often() noexcept { next_check_ = activity_ + busy_activity; }
    void check_never() noexcept { next_check_ = UINT64_MAX; }
    /// Until the connection is about twice as old. Both ends see the same traffic, so their checks come at
    /// about the same time.
    void postpone_check(bool is_joined, bool is_hindered) noexcept {
        constexpr std::uint64_t longest_for_known_peer = 256;
        const std::uint64_t gap = std::max(activity_, is_hopeless_ ? busy_activity : repeated_activity);
        if (is_hindered || (has_blind_watcher() && !is_hopeless_)) {
            next_check_ = activity_ + std::clamp<std::uint64_t>(activity_ / 2, 1, longest_for_known_peer);
        } else if (is_joined) {
            check_never();
        } else {
            next_check_ =
                activity_ + (knows_peer_ && !is_hopeless_ ? std::min(gap, longest_for_known_peer) : gap);
        }
    }
    /// In a forked child.
    void start_over() noexcept { activity_ = next_check_ = 0; }

    void start_search() noexcept {
        is_hopeless_ = false;
        searched_from_start_ = activity_ == 0;
        ++search_number_;
    }
    /// The peer has begun the search, so a thread may be in a wait that knows of no lane.
    void was_called() noexcept { searched_from_start_ = false; }
    /// The TCP option has shown the peer, before the program's first call.
    void met_in_band() noexcept { knows_peer_ = searched_from_start_ = true; }
    /// Tells one search from the next, so that the control thread drops work for a cancelled one.
    [[nodiscard]] std::uint8_t search_number() const noexcept { return search_number_; }
    [[nodiscard]] bool searched_from_start() const noexcept { return searched_from_start_; }
    /// The peer is known to run usersmc, so a search that missed it is soon made again.
    void met_peer() noexcept { knows_peer_ = true; }
    [[nodiscard]] bool knows_peer() const noexcept { return knows_peer_; }
    void declined() noexcept { is_hopeless_ = true; }
    /// The last search ended with a reason to stay on TCP.
    [[nodiscard]] bool is_hopeless() const noexcept { return is_hopeless_; }

    /// An epoll set that would not see a lane's events has been added (+1) or removed (-1).
    void count_blind_watcher(int change) noexcept { blind_watchers_ += change; }
    [[nodiscard]] bool has_blind_watcher() const noexcept { return blind_watchers_ > 0; }

private:
    [[nodiscard]] duration age(instant now) const noexcept { return (ticks_of(now) - began_at_) * 1ms; }
    static std::uint32_t ticks_of(instant time) noexcept {
        return static_cast<std::uint32_t>(time.time_since_epoch() / 1ms);
    }

    static constexpr std::uint64_t busy_activity = 32;
    static constexpr std::uint64_t repeated_activity = 4;
    static constexpr duration lasting_age = 50ms;

    std::uint64_t activity_ = 0;
    std::uint64_t next_check_ = UINT64_MAX;
    std::uint32_t began_at_ = 0;
    int blind_watchers_ : 20 = 0;
    unsigned search_number_ : 8 = 0;
    bool knows_peer_ : 1 = false;
    bool is_hopeless_ : 1 = false;
    bool searched_from_start_ : 1 = false;
};

}  // namespace usersmc
