#include "core/transport/shm/slot_lease.hpp"

#include <new>

#include "core/config/settings.hpp"

namespace usersmc::shm {

std::size_t memory_for_connection() noexcept {
    return config::current().receive_ring + config::current().send_ring;
}

slot_lease::slot_lease(std::shared_ptr<link_group> group, slot_id id, tcp_end& end)
    : end_{end},
      group_{std::move(group)},
      space_{group_->space()},
      slot_{group_->slot_at(id)},
      id_{id},
      side_{group_->identity().side} {
    group_->set_host(id, end);
}

slot_lease::~slot_lease() {
    space_->give_up(own_ring_);
    space_->give_up(peers_ring_);
    if (is_alone()) return;
    leave(std::nullopt);
    if (has_reserved_) group_->budget().release(memory_for_connection());
    group_->part(id_, own_id_, relatives_ ? std::optional{*relatives_} : std::nullopt);
}

bool slot_lease::has_peer_ended() const noexcept {
    // Asked first: a death is marked before its group goes.
    const bool is_gone = is_alone() || group_->is_gone();
    const std::uint32_t life = space_->peer_life();
    // With no thread to own the sign, the end of the session is all the news there is.
    return (life & FUTEX_OWNER_DIED) != 0 || (life == 0 && is_gone);
}

bool slot_lease::has_peer_died() const noexcept {
    return (space_->peer_life() & FUTEX_OWNER_DIED) != 0 ||
           (!is_alone() && has_peer_ended() && peer().left.load() == 0);
}

std::optional<ring_id> slot_lease::take_own_ring(diag::reason& obstacle) noexcept {
    if (!reserve_memory(obstacle)) return std::nullopt;
    ring_pool& pool = group_->own_rings();
    if (!own_id_) own_id_ = pool.take();
    const bool is_exhausted = pool.is_exhausted();
    if (is_exhausted) end_.request_service();
    if (own_id_) own_ring_ = space_->own_rings.find(*own_id_);
    if (!own_id_ && (!is_exhausted || pool.segments() == 0)) obstacle = diag::reason::memory;
    release_unused_memory();
    return own_id_;
}

bool slot_lease::take_peers_ring(ring_id ring, diag::reason& obstacle) noexcept {
    const std::span<std::byte> found = space_->peer_rings.find(ring);
    if (found.empty() || !reserve_memory(obstacle)) return false;
    peers_id_ = ring;
    peers_ring_ = found;
    return true;
}

void slot_lease::close_own_ring(bool may_be_inherited) noexcept {
    space_->give_up(std::exchange(own_ring_, {}));
    if (is_alone() || may_be_inherited || !own_id_) return;
    group_->own_rings().give_back(*std::exchange(own_id_, std::nullopt));
    release_unused_memory();
}

void slot_lease::close_peers_ring() noexcept {
    space_->give_up(std::exchange(peers_ring_, {}));
    release_unused_memory();
}

bool slot_lease::reserve_memory(diag::reason& obstacle) noexcept {
    has_reserved_ = has_reserved_ || group_->budget().reserve(memory_for_connection());
    if (!has_reserved_) obstacle = diag::reason::memory_cap;
    return has_reserved_;
}

void slot_lease::release_unused_memory() noexcept {
    if (!is_alone() && peers_ring_.empty() && !own_id_ && std::exchange(has_reserved_, false))
        group_->budget().release(memory_for_connection());
}

void slot_lease::wake_peer(std::uint64_t bells) noexcept {
    if (!is_alone()) return group_->wake_peer(id_, bells);
    // The peer's control thread passes it on to the waiters whose bells we do not have.
    space_->wake(other(side_), id_, bells | (bells >> control_bell != 0 ? 1U << control_bell : 0));
}

std::uint64_t slot_lease::bit_for(bell_id bell) noexcept {
    if (is_alone()) return bell == futex_bell ? 1U << futex_bell : 0;
    bool needs_service = false;
    const std::uint64_t bit = group_->bit_for(bell, needs_service);
    if (needs_service) end_.request_service();
    return bit;
}

void slot_lease::keep_for_child() const noexcept {
    space_->acquire();
    if (!own_ring_.empty() && own_id_) space_->own_rings.keep(*own_id_);
    if (!peers_ring_.empty()) space_->peer_rings.keep(peers_id_);
}

void slot_lease::go_on_in_child() noexcept {
    // Its destructor would act for the parent.
    new (&group_) std::shared_ptr<link_group>;
}

void slot_lease::go_on_without_control_plane() noexcept {
    if (is_alone()) return;
    group_->forget_host(id_);
    own().left.store(connection_end::left_to_relatives);
    group_.reset();
}

void slot_lease::leave(std::optional<holder_watch> relatives) noexcept {
    if (is_alone() || std::exchange(has_left_, true)) return;
    group_->forget_host(id_);
    // With no memory to watch them, the slot is never used again.
    if (relatives) relatives_.reset(new (std::nothrow) holder_watch{*relatives});
    if (relatives && !relatives_) own_id_.reset();
    own().left.store(relatives ? connection_end::left_to_relatives : connection_end::has_left);
    call_peers_control_thread();
}

}  // namespace usersmc::shm
