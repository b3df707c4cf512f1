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
    /// The event at `index` is for bytes on a lane. Indexes only grow.
    void note(std::size_t index, send_stamp stamp) noexcept {
        if (stamp.word == 0) return;
        follows_ |= stamp.follows();
        if (count_ < stamped_.size()) stamped_[count_++] = {stamp.word, index};
    }
    /// As send_stamp::follows, for all that were noted.
    [[nodiscard]] std::uint64_t follows() const noexcept { return follows_; }

    /// Events with no stamp keep their order, and go just ahead of the first that follows the kernel.
    void arrange(std::span<epoll_event> events) noexcept {
        if (count_ == 0 || events.size() == 1) return;
        const std::span<entry> stamped = std::span{stamped_}.first(count_);
        std::size_t others = 0;
        auto next = stamped.begin();
        for (std::size_t index = 0; index < events.size(); ++index) {
            if (next != stamped.end() && next->index == index) {
                (next++)->event = events[index];
            } else {
                events[others++] = events[index];
            }
        }
        std::ranges::sort(stamped, {}, &entry::stamp);
        const auto late = std::ranges::find_if(
            stamped, [](const entry& each) { return (each.stamp & send_stamp::after_kernel) != 0; });
        const auto others_end = events.begin() + (late - stamped.begin()) + static_cast<long>(others);
        if (late != stamped.begin())
            std::copy_backward(events.begin(), events.begin() + static_cast<long>(others), others_end);
        std::ranges::transform(stamped.begin(), late, events.begin(), &entry::event);
        std::ranges::transform(late, stamped.end(), others_end, &entry::event);
    }

private:
    struct entry {
        std::uint64_t stamp;
        std::size_t index;
        epoll_event event;
    };
    /// Not initialised, since every wait makes one. Beyond this many, events count as having no stamp.
    std::array<entry, 64> stamped_;
    std::size_t count_ = 0;
    std::uint64_t follows_ = 0;
};

}  // namespace usersmc
