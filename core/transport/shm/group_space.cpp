#include "core/transport/shm/group_space.hpp"

#include <linux/futex.h>

#include <climits>

#include "base/immortal.hpp"
#include "base/sys.hpp"
#include "core/control/bells.hpp"

namespace usersmc::shm {
namespace {

/// Belongs to the descriptor guard, which a fork holds.
intrusive_list<group_space, group_space>& all_spaces() noexcept {
    static constinit immortal<std::optional<intrusive_list<group_space, group_space>>> spaces;
    return *spaces ? **spaces : spaces->emplace();
}

}  // namespace

ref<group_space> group_space::create(mapping words) {
    auto* made = new group_space{std::move(words)};
    const descriptor_guard guard;
    made->words_.show_to_children();
    all_spaces().push_back(*made);
    return ref<group_space>::adopt(made);
}

void group_space::release() noexcept {
    if (users_.fetch_sub(1) != 1) return;
    const descriptor_guard guard;
    all_spaces().erase(all_spaces().iterator_to(*this));
    delete this;
}

void group_space::set_peer_life(mapping sign) noexcept {
    const descriptor_guard guard;
    sign.show_to_children();
    life_ = std::move(sign);
}

std::uint64_t group_space::wake(role peer, slot_id id, std::uint64_t bells) noexcept {
    constexpr std::uint64_t by_futex = 1U << futex_bell;
    constexpr std::uint64_t by_control = 1U << control_bell;
    if ((bells & by_futex) != 0) {
        auto& word = shared().slots[id].ends[peer].futex;
        word.fetch_add(1);
        sys::call(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
    }
    if ((bells & by_control) != 0) shared().ends[peer].attention.post(id);
    // The control bell may stand in for a waiter's, whose next look cannot wait for that thread.
    if (bells >= by_control) shared().ends[peer].ready.post(id);
    if ((bells & by_control) != 0) bells::ring_descriptor(peers_control_bell.get());
    return bells & ~(by_futex | by_control);
}

void group_space::give_up(std::span<std::byte> ring) const noexcept {
    if (is_inherited_) mapping::unmap(ring);
}

void group_space::begin_inheriting() noexcept {
    for (group_space& each : all_spaces()) each.users_.store(1);
}

void group_space::finish_inheriting() noexcept {
    for (auto at = all_spaces().begin(); at != all_spaces().end();) {
        group_space& each = *at++;
        each.own_rings.unmap_unkept();
        each.peer_rings.unmap_unkept();
        each.is_inherited_ = true;
        each.release();
    }
}

}  // namespace usersmc::shm
