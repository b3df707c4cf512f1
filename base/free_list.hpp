#pragma once
#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/mapping.hpp"

namespace usersmc {

/// Hands out blocks of one size. Lock-free, so it is safe in signal handlers and across fork. Memory is never
/// unmapped, and a free block is untouched but for its last word.
class free_list {
public:
    /// A fork takes time for each page that the child gets. One that does not get them needs a new list.
    enum class heirs : bool { children, none };

    /// `block_size` is a multiple of 16.
    constexpr explicit free_list(std::size_t block_size, heirs who = heirs::children) noexcept
        : block_size_{block_size}, heirs_{who} {}

    /// Whole cache lines for a T, with the free list's link beyond its end.
    template <class T>
    static constexpr std::size_t block_for() noexcept {
        return (sizeof(T) + sizeof(std::uint64_t) + 63) / 64 * 64;
    }

    /// Null when there is no memory.
    void* take() noexcept {
        for (std::uint64_t head = head_.load();;) {
            std::byte* block = block_of(head);
            if (block == nullptr) return grow();
            // The link may be stale, but then the tag has changed too.
            const std::uint64_t next = link(block).load(std::memory_order_relaxed);
            if (head_.compare_exchange_weak(head, next | next_tag(head))) return block;
        }
    }

    void give(void* block) noexcept {
        for (std::uint64_t head = head_.load();;) {
            link(static_cast<std::byte*>(block)).store(head & address_mask, std::memory_order_relaxed);
            if (head_.compare_exchange_weak(head, std::bit_cast<std::uintptr_t>(block) | next_tag(head)))
                return;
        }
    }

private:
    static constexpr std::uint64_t address_mask = (std::uint64_t{1} << 48) - 1;
    static constexpr std::size_t slab_size = std::size_t{16} * 1024;

    static std::byte* block_of(std::uint64_t head) noexcept {
        return std::bit_cast<std::byte*>(head & address_mask);
    }
    static std::uint64_t next_tag(std::uint64_t head) noexcept { return (head | address_mask) + 1; }
    std::atomic_ref<std::uint64_t> link(std::byte* block) const noexcept {
        return std::atomic_ref{
            *reinterpret_cast<std::uint64_t*>(block + block_size_ - sizeof(std::uint64_t))};
    }

    void* grow() noexcept {
        // Hidden slabs do not merge with their neighbours, so there should be few.
        const std::size_t size = heirs_ == heirs::none ? 16 * slab_size : slab_size;
        mapping memory = mapping::anonymous(std::max(block_size_, size));
        if (memory && heirs_ == heirs::none) memory.hide_from_children();
        const auto slab = memory.release();
        for (std::size_t at = block_size_; at + block_size_ <= slab.size(); at += block_size_)
            give(&slab[at]);
        return slab.data();
    }

    // An address in the low 48 bits, and above them a count of changes, against ABA.
    std::atomic<std::uint64_t> head_{0};
    std::size_t block_size_;
    heirs heirs_;
};

}  // namespace usersmc
