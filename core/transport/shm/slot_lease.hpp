#pragma once
#include <linux/futex.h>

#include <memory>

#include "core/transport/shm/link_group.hpp"

namespace usersmc::shm {

/// A connection's slot in a link group, with its rings and its share of SMC_MEMORY. It can go on *alone*, in
/// a forked child or after the control plane has ended: it then opens no lane, and only ends those it has.
class slot_lease {
public:
    /// Takes over a slot that was allocated or claimed in `group`.
    slot_lease(std::shared_ptr<link_group> group, slot_id id, tcp_end& end);
    /// On the control thread, unless it is alone.
    ~slot_lease();
    slot_lease(const slot_lease&) = delete;
    slot_lease& operator=(const slot_lease&) = delete;

    lane_words<>& incoming() noexcept { return slot_.lane_to[side_]; }
    lane_words<>& outgoing() noexcept { return slot_.lane_to[other(side_)]; }
    connection_end& own() noexcept { return slot_.ends[side_]; }
    [[nodiscard]] connection_end& peer() const noexcept { return slot_.ends[other(side_)]; }

    [[nodiscard]] bool is_alone() const noexcept { return !group_; }
    /// Whether both ends are still in the group.
    bool is_whole() noexcept {
        return group_ && !group_->is_gone() && (space_->peer_life() & FUTEX_OWNER_DIED) == 0 &&
               peer().left.load() == 0;
    }
    /// Its process, or at least its control plane.
    [[nodiscard]] bool has_peer_ended() const noexcept;
    /// Its process for certain, which a process that is alone learns only from the kernel's mark.
    [[nodiscard]] bool has_peer_died() const noexcept;

    /// A ring to offer, or else nothing, and perhaps a reason in `obstacle`.
    std::optional<ring_id> take_own_ring(diag::reason& obstacle) noexcept;
    /// The same for the ring that the peer has offered.
    bool take_peers_ring(ring_id ring, diag::reason& obstacle) noexcept;
    [[nodiscard]] std::span<std::byte> own_ring() const noexcept { return own_ring_; }
    [[nodiscard]] std::span<std::byte> peers_ring() const noexcept { return peers_ring_; }
    /// A ring that `may_be_inherited`, at either end, serves no other connection while this one has the slot.
    void close_own_ring(bool may_be_inherited) noexcept;
    void close_peers_ring() noexcept;

    void wake_peer(std::uint64_t bells) noexcept;
    void call_peers_control_thread() noexcept { wake_peer(std::uint64_t{1} << control_bell); }
    /// The bit with which the peer can wake `bell`, or 0.
    std::uint64_t bit_for(bell_id bell) noexcept;

    /// On the control thread.
    void serve_group() noexcept { group_->serve(); }

    /// In a new child; see group_space::begin_inheriting.
    void keep_for_child() const noexcept;
    void go_on_in_child() noexcept;
    void go_on_without_control_plane() noexcept;
    /// The slot is not touched again.
    void leave(std::optional<holder_watch> relatives) noexcept;

private:
    bool reserve_memory(diag::reason& obstacle) noexcept;
    void release_unused_memory() noexcept;

    tcp_end& end_;
    std::shared_ptr<link_group> group_;
    ref<group_space> space_;
    slot& slot_;
    /// Each is empty unless its lane is in play.
    std::span<std::byte> own_ring_;
    std::span<std::byte> peers_ring_;
    std::optional<ring_id> own_id_;
    ring_id peers_id_ = 0;
    slot_id id_;
    std::unique_ptr<holder_watch> relatives_;
    role side_;
    bool has_reserved_ = false;
    bool has_left_ = false;
};

/// The most ring memory that one connection uses, both directions together.
std::size_t memory_for_connection() noexcept;

}  // namespace usersmc::shm
