#pragma once
#include "base/intrusive_list.hpp"
#include "base/ref_counted.hpp"
#include "core/transport/shm/layout.hpp"
#include "core/transport/shm/rings.hpp"

namespace usersmc::shm {

/// A link group's memory as this process maps it, and the way to the peer's control thread: all that a
/// connection needs to finish its lanes. It outlives the control plane, and passes to forked children.
class group_space final : public list_hook<group_space> {
public:
    /// `words` holds a group_memory. Throws std::bad_alloc.
    static ref<group_space> create(mapping words);
    void acquire() noexcept { users_.fetch_add(1); }
    void release() noexcept;

    [[nodiscard]] group_memory& shared() const noexcept { return *words_.as<group_memory>(); }
    /// The word of the peer's life_sign. There is one once `knows_peer_life`.
    [[nodiscard]] std::uint32_t peer_life() const noexcept {
        return life_.as<std::atomic<std::uint32_t>>()->load();
    }
    [[nodiscard]] bool knows_peer_life() const noexcept { return static_cast<bool>(life_); }
    void set_peer_life(mapping sign) noexcept;

    /// Wakes the futex of `peer`'s end, and its control thread, as far as `bells` name them, and marks the
    /// slot for its other waiters. Returns those, whose bells are still to be rung.
    std::uint64_t wake(role peer, slot_id id, std::uint64_t bells) noexcept;
    /// A ring that was kept for a child is unmapped once its lane has closed.
    void give_up(std::span<std::byte> ring) const noexcept;

    /// In a new child, with no other thread: every stream `acquire`s its space and keeps its rings between
    /// these two, and all else is unmapped.
    static void begin_inheriting() noexcept;
    static void finish_inheriting() noexcept;

    ring_map own_rings;
    ring_map peer_rings;
    hidden_fd peers_control_bell;

private:
    explicit group_space(mapping words) noexcept : words_{std::move(words)} {}

    mapping words_;
    mapping life_;
    std::atomic<int> users_{1};  // Whoever takes it to 0 destroys the space.
    bool is_inherited_ = false;
};

}  // namespace usersmc::shm
