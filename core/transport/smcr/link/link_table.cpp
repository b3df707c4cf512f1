#include "core/transport/smcr/link/link_table.hpp"

#include <algorithm>

namespace usersmc::link {
namespace {

template <class Test>
std::optional<slot> first_slot(const link_table::slots& links, Test matches) noexcept {
    const auto found = std::ranges::find_if(links, matches);
    if (found == links.end()) return std::nullopt;
    return static_cast<slot>(found - links.begin());
}

bool is_active(const std::optional<link_record>& link) noexcept {
    return link && link->active;
}

}  // namespace

std::optional<slot> link_table::free_slot() const noexcept {
    return first_slot(slots_, [](const auto& link) { return !link; });
}

std::optional<slot> link_table::find(const address& peer) const noexcept {
    return first_slot(slots_, [&](const auto& link) {
        return link && link->peer.queue_pair == peer.queue_pair && link->peer.gid == peer.gid;
    });
}

std::optional<slot> link_table::slot_of(std::uint8_t link_number) const noexcept {
    return first_slot(slots_, [&](const auto& link) { return link && link->number == link_number; });
}

std::optional<slot> link_table::carrier() const noexcept {
    return first_slot(slots_, is_active);
}

slot link_table::least_used() const noexcept {
    slot chosen = carrier().value_or(0);
    for (slot other = 0; other < slot_count; ++other) {
        if (is_active(slots_[other]) && slots_[other]->connections < slots_[chosen]->connections)
            chosen = other;
    }
    return chosen;
}

std::size_t link_table::active_count() const noexcept {
    return static_cast<std::size_t>(std::ranges::count_if(slots_, is_active));
}

group_type link_table::type() const noexcept {
    const auto first = carrier();
    if (!first) return group_type::none;
    group_type found = group_type::single;
    for (slot where = *first + 1; where < slot_count; ++where) {
        if (!is_active(slots_[where])) continue;
        if (slots_[where]->device->port().port.is(slots_[*first]->device->port().port)) {
            found = group_type::asymmetric_local;
        } else if (slots_[where]->peer.gid == slots_[*first]->peer.gid) {
            found = group_type::asymmetric_peer;
        } else {
            return group_type::symmetric;
        }
    }
    return found;
}

void link_table::send(slot where, const llc::message& message) {
    std::vector<std::byte> bytes(llc::max_size);
    bytes.resize(llc::encode(message, protocol_, bytes, peers_order_));
    if (!bytes.empty()) slots_[where]->outbox.push_back(std::move(bytes));
}

}  // namespace usersmc::link
