#pragma once
#include <span>

#include "base/mapping.hpp"
#include "core/diag/status_format.hpp"

namespace usersmc::diag {

/// A run of one process's status records, in a System V segment.
///
/// That is the only memory that takes plain stores, can be read while its process is stopped and after it has
/// been killed, and cannot be shrunk under a mapping. Where none can be had the part is private memory, and
/// readers, like those in another IPC namespace, have the copy in the status file.
class status_part {
public:
    /// In records. Part `index` follows the lower ones in the file.
    static constexpr std::size_t capacity(std::size_t index) noexcept {
        return (size_of(index) - sizeof(label)) / sizeof(status_record);
    }

    constexpr status_part() noexcept = default;
    /// Empty if there is no memory.
    static status_part create(std::uint64_t token, std::size_t index) noexcept;
    /// For reading. Empty unless the segment is in sight and belongs to that file.
    static status_part find(const status_header& header, std::size_t index) noexcept;

    explicit operator bool() const noexcept { return static_cast<bool>(memory_); }
    /// Its ID, or -1.
    [[nodiscard]] int segment() const noexcept { return segment_; }
    /// Those that have been used so far.
    [[nodiscard]] std::span<status_record> records() const noexcept;
    /// For its creator: one more, or null.
    status_record* extend() noexcept;
    /// The segment goes once nobody has it mapped.
    void remove() const noexcept;

private:
    struct alignas(64) label {
        std::uint64_t magic;
        std::uint64_t token;
        std::uint64_t index;
        /// Only grows, and each record is zero, which is free, until it has.
        std::atomic<std::uint64_t> used;
    };
    static constexpr std::size_t size_of(std::size_t index) noexcept {
        return std::size_t{64} << 10U << (index == 0 ? 0 : 1 + 3 * index);
    }
    /// Empty unless it is a segment of this library's.
    static status_part inspect(int segment) noexcept;
    static int claim_segment(std::size_t size) noexcept;

    mapping memory_;
    int segment_ = -1;
    std::size_t used_ = 0;
};

}  // namespace usersmc::diag
