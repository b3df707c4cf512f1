#pragma once
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <span>

#include "core/stream/send_stamp.hpp"

namespace usersmc {

/// Puts one epoll result into the order in which its bytes were sent, as the kernel's ready list would be.
class arrival_order {
public:
    /// For each event in turn. With no stamp, `rank` is its place among all that the kernel has reported.
    void note(send_stamp stamp, std::uint64_t rank) noexcept {
        follows_ |= stamp.follows();
        if ((stamp.word & send_stamp::after_kernel) != 0) kernels_turn_ = std::min(kernels_turn_, stamp.word);
        if (count_ < entries_.size()) entries_[count_++] = {stamp.word, rank};
    }
    /// As send_stamp::follows, for all that were noted.
    [[nodiscard]] std::uint64_t follows() const noexcept { return follows_; }

    /// The kernel's events go just ahead of the first bytes that were sent after it was used.
    void arrange(std::span<epoll_event> events) noexcept {
        if (count_ < 2) return;
        const std::span<entry> noted = std::span{entries_}.first(count_);
        for (std::size_t index = 0; index < count_; ++index) {
            if (noted[index].stamp == 0) noted[index].stamp = kernels_turn_ - 1;
            noted[index].event = events[index];
        }
        std::ranges::sort(noted, {}, [](const entry& each) { return std::pair{each.stamp, each.rank}; });
        std::ranges::transform(noted, events.begin(), &entry::event);
    }

private:
    struct entry {
        std::uint64_t stamp;
        std::uint64_t rank;
        epoll_event event;
    };
    /// Not initialised, since every look of a wait makes one. Further events stay where they are.
    std::array<entry, 64> entries_;
    std::size_t count_ = 0;
    std::uint64_t follows_ = 0;
    std::uint64_t kernels_turn_ = UINT64_MAX;
};

}  // namespace usersmc
