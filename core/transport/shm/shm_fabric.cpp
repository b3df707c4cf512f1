#include "core/transport/shm/shm_fabric.hpp"

#include <algorithm>

#include "core/config/settings.hpp"
#include "core/transport/shm/shm_handshake.hpp"

namespace usersmc::shm {
namespace {

constexpr std::size_t max_groups = 8192;
/// As long as the kernel keeps an empty group.
constexpr duration idle_limit = 600s;
/// With more groups than this, waiters look at the boards only when a bell has rung.
constexpr std::size_t always_polled = 32;

}  // namespace

shm_fabric::shm_fabric(reactor& loop, note_sender& notes)
    : services_{loop, notes, memory_budget{config::current().memory_cap}, life_.fd()},
      idle_timer_{loop, [this] { close_idle_groups(); }} {}

std::unique_ptr<fabric_handshake> shm_fabric::begin(clc_exchange& exchange) {
    return std::make_unique<handshake>(*this, exchange);
}

template <class Predicate>
void shm_fabric::remove_if(Predicate doomed) {
    std::vector<group_pointer> kept;
    for (const group_pointer& group : groups_) {
        if (doomed(*group)) {
            group->mark_gone();
        } else {
            kept.push_back(group);
        }
    }
    const std::lock_guard guard{gate_};
    groups_.swap(kept);
}

void shm_fabric::peer_gone(std::uint64_t peer_key) {
    remove_if([&](link_group& group) { return group.identity().peer_key == peer_key; });
}

void shm_fabric::poll(bool thorough) noexcept {
    const read_gate::reading guard{gate_};
    if (!thorough && groups_.size() > always_polled) return;
    for (const group_pointer& group : groups_) group->deliver_wakes();
}

void shm_fabric::serve() {
    for (const group_pointer& group : groups_) {
        if (group->needs_attention()) group->serve();
    }
}

bool shm_fabric::on_note(std::uint64_t peer_key, const note& message, hidden_fd fd) {
    const role side = other(message.sender);
    const group_pointer group = find(peer_key, side, message.group);
    if (message.what == note::kind::open_group) {
        if (group || side != role::client) return false;
        // A group that we cannot map is missing when its Accept arrives, which is then declined.
        add({peer_key, side, message.group, message.client_net}, map_sealed(fd.get(), sizeof(group_memory)));
    } else if (message.what == note::kind::close_group) {
        remove_if([&](link_group& each) { return &each == group.get(); });
    } else if (group) {
        return group->on_note(message, std::move(fd));
    }
    return true;
}

shm_fabric::group_pointer shm_fabric::find(std::uint64_t peer_key, role side, std::uint32_t id) const {
    const auto found = std::ranges::find_if(groups_, [&](const group_pointer& group) {
        const group_identity& identity = group->identity();
        return identity.peer_key == peer_key && identity.side == side && identity.id == id;
    });
    return found == groups_.end() ? nullptr : *found;
}

shm_fabric::group_pointer shm_fabric::open_group(group_identity identity) {
    if (!has_room()) return nullptr;
    auto made = sealed_memory::create("usersmc-group", sizeof(group_memory));
    if (!made.memory) return nullptr;
    identity.id = diag::new_link_group_id();
    services_.notes.send_note(identity.peer_key,
                              {.what = note::kind::open_group,
                               .sender = role::server,
                               .group = identity.id,
                               .client_net = identity.peer_net},
                              made.fd.get());
    if (idle_timer_.deadline() == never) idle_timer_.expire_at(clock_now() + idle_limit);
    return add(identity, std::move(made.memory));
}

bool shm_fabric::has_room() const noexcept {
    return groups_.size() < max_groups && services_.life_fd >= 0;
}

shm_fabric::group_pointer shm_fabric::add(const group_identity& identity, mapping memory) {
    if (!has_room() || !memory || !populate(memory.bytes().first(sizeof(group_memory::ends)))) return nullptr;
    auto group = std::make_shared<link_group>(services_, identity, std::move(memory));
    const std::lock_guard guard{gate_};
    groups_.push_back(group);
    return group;
}

void shm_fabric::close(link_group& group) {
    group.send({.what = note::kind::close_group}, -1);
    remove_if([&](link_group& each) { return &each == &group; });
}

/// Only the server closes a group, since only it puts connections into one.
void shm_fabric::close_idle_groups() {
    const instant now = clock_now();
    for (const group_pointer& group : std::vector{groups_}) {
        if (group->identity().side != role::server) continue;
        if (group->idle_since() < now - idle_limit) {
            close(*group);
        } else {
            idle_timer_.expire_at(now + idle_limit);
        }
    }
}

}  // namespace usersmc::shm
