#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace usersmc {

/// What a writer puts on TCP, at the position where its lane began, when it leaves an RDMA lane. The bytes
/// from `resume_at` follow.
///
/// It is left out if the writer never heard of a byte being read: the reader may not know of the lane then,
/// so the whole lane is simply sent again. A reader that does know tells the two cases apart by the first
/// byte, since a marker starts with the complement of the lane's first.
struct smcr_marker {
    static constexpr std::size_t size = 9;
    using bytes = std::array<std::byte, size>;

    static bytes encode(std::byte first_of_lane, std::uint64_t resume_at) noexcept {
        bytes out{~first_of_lane};
        for (std::size_t i = 1; i < size; ++i)
            out[i] = static_cast<std::byte>(resume_at >> (8 * (size - 1 - i)));
        return out;
    }

    static std::optional<std::uint64_t> decode(std::byte first_of_lane, const bytes& in) noexcept {
        if (in[0] != ~first_of_lane) return std::nullopt;
        std::uint64_t resume_at = 0;
        for (std::size_t i = 1; i < size; ++i) resume_at = resume_at << 8 | std::to_integer<unsigned>(in[i]);
        return resume_at;
    }
};

}  // namespace usersmc
