#pragma once
#include <algorithm>
#include <cstdint>
#include <map>

#include "base/clock.hpp"
#include "base/hidden_fd.hpp"

namespace usersmc {

/// Shares the library's descriptors out, so that it is a new peer that goes without, and never one with
/// lanes.
class descriptor_budget {
public:
    [[nodiscard]] bool admits_peer() {
        std::erase_if(newcomers_, [now = clock_now()](const auto& entry) { return entry.second < now; });
        const hidden_fd::allowance left = hidden_fd::current_allowance();
        const long promised = (newcomer_peak - 1) * static_cast<long>(newcomers_.size());
        return left.spare - promised - peer_cost >= reserve(left);
    }
    void peer_came(std::uint64_t key) { newcomers_[key] = clock_now() + settling_time; }
    /// It has all that it will keep, or has gone.
    void peer_settled(std::uint64_t key) noexcept { newcomers_.erase(key); }

    /// For a descriptor that no lane depends on.
    static bool allows_luxury() noexcept {
        const hidden_fd::allowance left = hidden_fd::current_allowance();
        return left.spare >= reserve(left) + peer_cost;
    }

    /// The kernel counts a user's descriptors in flight against the sender's limit, so ours could fail the
    /// program's own sendmsg.
    static long most_in_flight() noexcept { return std::max(hidden_fd::current_allowance().share, 8L); }

private:
    /// Its session and its control bell.
    static constexpr long peer_cost = 2;
    /// Its session, and the sockets of the proof or the memory and bells of a link group.
    static constexpr long newcomer_peak = 4;
    static constexpr duration settling_time = 2s;

    /// For the bells of the program's waiters, and for rings as they are passed.
    static long reserve(const hidden_fd::allowance& left) noexcept {
        const long surplus = left.share - hidden_fd::least_useful_share;
        return surplus < 0 ? hidden_fd::working_room
                           : std::min({surplus / 2, hidden_fd::working_room + left.share / 8, 64L});
    }

    std::map<std::uint64_t, instant> newcomers_;
};

}  // namespace usersmc
