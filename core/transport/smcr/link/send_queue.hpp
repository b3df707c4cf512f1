#pragma once
#include <array>

#include "core/transport/smcr/link/device.hpp"

namespace usersmc::link {

/// What a post was for, kept until it has completed.
struct receipt {
    /// The sending connection's own token; 0 for an LLC message.
    std::uint32_t token = 0;
    std::uint16_t sequence = 0;
    std::uint64_t produced = 0;
};

/// Keeps a queue pair within its depth, and asks for as few completions as that allows.
class send_queue {
public:
    explicit send_queue(queue_pair& device) noexcept : device_{device}, depth_{device.depth()} {}

    /// Whether a CDC message fits, with its writes. A little is held back for LLC. While this is false, a
    /// completion is sure to come, if `most_messages` is at least a quarter of the depth.
    [[nodiscard]] bool has_room(std::size_t most_messages) const noexcept {
        return requests_ + most_per_post + llc_reserve <= depth_ && next_ - oldest_ < most_messages;
    }
    [[nodiscard]] bool is_empty() const noexcept { return oldest_ == next_; }

    post_result post(std::span<const write_request> writes, std::span<const std::byte> message,
                     const receipt& note, bool signalled) noexcept {
        const std::size_t count = writes.size() + 1;
        if (requests_ + count > depth_) return post_result::busy;
        signalled = signalled || unsignalled_ + count >= depth_ / 4;
        const post_result result = device_.post({writes, message, next_, signalled});
        if (result != post_result::posted) return result;
        posts_[next_++ % posts_.size()] = {note, count};
        requests_ += count;
        unsignalled_ = signalled ? 0 : unsignalled_ + count;
        return result;
    }

    /// Calls `on_done` with the receipt of each post up to `id`.
    template <class Done>
    void retire(std::uint64_t id, Done on_done) noexcept {
        for (; oldest_ <= id && oldest_ < next_; ++oldest_) {
            const auto& [note, count] = posts_[oldest_ % posts_.size()];
            requests_ -= count;
            on_done(note);
        }
    }

private:
    static constexpr std::size_t most_per_post = 3;
    static constexpr std::size_t llc_reserve = 4;

    queue_pair& device_;
    std::size_t depth_;
    std::array<std::pair<receipt, std::size_t>, queue_pair::most_depth> posts_{};
    std::uint64_t oldest_ = 0;
    std::uint64_t next_ = 0;
    std::size_t requests_ = 0;
    std::size_t unsignalled_ = 0;
};

}  // namespace usersmc::link
