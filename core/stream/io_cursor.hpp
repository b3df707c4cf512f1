#pragma once
#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include "base/cpu.hpp"

namespace usersmc {

/// A position in the caller's buffers. Copy it to try a transfer that may have to be dropped.
class io_cursor {
public:
    /// `total` is the sum of the lengths, or less. The buffers must outlive the cursor.
    io_cursor(const iovec* parts, std::size_t total) noexcept : part_{parts}, left_{total} {}

    /// A cursor that receives `total` bytes and keeps none (MSG_TRUNC).
    static io_cursor discarding(std::size_t total) noexcept { return {nullptr, total}; }
    [[nodiscard]] bool discards() const noexcept { return part_ == nullptr; }
    [[nodiscard]] std::size_t left() const noexcept { return left_; }
    /// A copy that ends after at most `limit` bytes.
    [[nodiscard]] io_cursor first(std::size_t limit) const noexcept {
        io_cursor copy = *this;
        copy.left_ = std::min(left_, limit);
        return copy;
    }

    /// Each of these three moves on by a count that must not exceed left().
    void copy_to(std::span<std::byte> target) noexcept {
        copy_parts(target.size(), [&](std::byte* mine, std::size_t at, std::size_t count) {
            std::memcpy(target.data() + at, mine, count);
        });
    }
    /// `copy` has memcpy's arguments.
    template <class Copy>
    void copy_to(std::span<std::byte> target, Copy copy) noexcept {
        copy_parts(target.size(), [&](std::byte* mine, std::size_t at, std::size_t count) {
            copy(target.data() + at, mine, count);
        });
    }
    void fill_from(std::span<const std::byte> source) noexcept {
        copy_parts(source.size(), [&](std::byte* mine, std::size_t at, std::size_t count) {
            std::memcpy(mine, source.data() + at, count);
        });
    }
    void skip(std::size_t count) noexcept {
        walk(count, [](std::byte*, std::size_t, std::size_t) {});
    }

    /// Describes as much of what is left, up to `limit` bytes, as fits in `out`. Returns the parts used.
    [[nodiscard]] std::span<iovec> describe(std::span<iovec> out, std::size_t limit) const noexcept {
        std::size_t used = 0;
        std::size_t left = std::min(left_, limit);
        if (discards()) {
            out[0] = {nullptr, left};
            return out.first(1);
        }
        for (auto [part, offset] = std::pair{part_, offset_}; left > 0 && used < out.size(); ++part) {
            const std::size_t count = std::min(left, part->iov_len - offset);
            if (count > 0) out[used++] = {static_cast<std::byte*>(part->iov_base) + offset, count};
            left -= count;
            offset = 0;
        }
        return out.first(used);
    }

private:
    template <class Visit>
    void copy_parts(std::size_t total, Visit visit) noexcept {
        if (total == 0) return;
        walk(total, visit);
        cpu::clear_vector_registers();
    }

    template <class Visit>
    void walk(std::size_t total, Visit visit) noexcept {
        left_ -= total;
        if (discards()) return;
        for (std::size_t at = 0; at < total;) {
            const std::size_t count = std::min(total - at, part_->iov_len - offset_);
            if (count > 0) visit(static_cast<std::byte*>(part_->iov_base) + offset_, at, count);
            at += count;
            offset_ += count;
            if (offset_ == part_->iov_len) {
                ++part_;
                offset_ = 0;
            }
        }
    }

    const iovec* part_;
    std::size_t offset_ = 0;
    std::size_t left_;
};

}  // namespace usersmc
