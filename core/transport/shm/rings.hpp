#pragma once
#include <array>
#include <atomic>
#include <bitset>
#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.hpp"
#include "core/stream/lane_words.hpp"
#include "core/transport/shm/sealed_memory.hpp"

namespace usersmc::shm {

/// One end's receive rings in a group, as either process maps them. They come in segments of one memfd each.
class ring_map {
public:
    /// False if the size, the index or the memory is not acceptable. Control thread only.
    bool add(std::uint32_t segment, std::size_t ring_size, mapping memory) noexcept;
    /// Empty for a ring that is not mapped, or not yet. Any thread.
    [[nodiscard]] std::span<std::byte> find(ring_id ring) const noexcept;
    [[nodiscard]] std::uint32_t segments() const noexcept { return count_.load(); }

    /// In a new child: `keep` each ring that one of its sockets uses, and then unmap the others. The kept
    /// ones are no longer owned here.
    void keep(ring_id ring) noexcept;
    void unmap_unkept() noexcept;

    /// Segments double, so a busy group needs few and a quiet one maps little.
    static ring_id first_ring(std::uint32_t segment) noexcept { return (ring_id{1} << segment) - 1; }
    static std::size_t segment_size(std::uint32_t segment, std::size_t ring_size) noexcept {
        return ring_size << segment;
    }
    static constexpr std::uint32_t max_segments = 13;

private:
    std::array<mapping, max_segments> segments_;
    std::unique_ptr<std::bitset<std::size_t{1} << max_segments>> kept_;
    bool keeps_all_ = false;
    std::size_t ring_size_ = 0;
    // Stored after the segment that it counts; segments never change afterwards.
    std::atomic<std::uint32_t> count_{0};
};

/// The rings that this end offers in one group. They are never offered to another peer.
class ring_pool {
public:
    ring_pool(ring_map& map, std::size_t ring_size) noexcept : ring_size_{ring_size}, map_{map} {}

    /// Any thread. Nothing if all are in use, or memory is short.
    std::optional<ring_id> take() noexcept;
    void give_back(ring_id ring) noexcept;
    [[nodiscard]] std::size_t ring_size() const noexcept { return ring_size_; }
    bool is_exhausted() noexcept;
    /// The memory of the rings that are in use or warm.
    std::size_t bytes_held() noexcept;
    bool holds_spare_memory() noexcept;

    /// The rest is for the control thread. The next segment's number.
    [[nodiscard]] std::uint32_t segments() const noexcept { return map_.segments(); }
    /// Makes the next segment, and returns its descriptor for the peer; empty on failure.
    hidden_fd grow();
    /// Frees the memory of the rings that are not in use.
    void trim() noexcept;

private:
    std::size_t ring_size_;
    ring_map& map_;
    mutex lock_;
    // Both have room for every ring, so that the program's threads never allocate.
    std::vector<ring_id> warm_;
    std::vector<ring_id> cold_;
};

/// SMC_MEMORY: the ring memory that this process's connections may use.
class memory_budget {
public:
    explicit memory_budget(std::uint64_t cap) noexcept : cap_{cap} {}
    [[nodiscard]] bool has_room(std::uint64_t bytes) const noexcept { return used_.load() + bytes <= cap_; }
    bool reserve(std::uint64_t bytes) noexcept {
        if (used_.fetch_add(bytes) + bytes <= cap_) return true;
        release(bytes);
        return false;
    }
    void release(std::uint64_t bytes) noexcept { used_.fetch_sub(bytes); }

private:
    std::uint64_t cap_;
    // Above the cap only for the moment that a failing `reserve` takes.
    std::atomic<std::uint64_t> used_{0};
};

}  // namespace usersmc::shm
