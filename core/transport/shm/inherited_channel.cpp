#include "core/transport/shm/inherited_channel.hpp"

#include <linux/futex.h>
#include <unistd.h>

#include <bit>
#include <new>

#include "core/transport/shm/life_sign.hpp"

namespace usersmc::shm {

std::unique_ptr<channel> inherited_channel::create(channel_host& host, slot& shared, role side,
                                                   const mapping& peer_life, mapping ring,
                                                   unread_stretch unread) noexcept {
    const auto address = std::bit_cast<std::uintptr_t>(&shared);
    const std::size_t offset = address % static_cast<std::uintptr_t>(getpagesize());
    memory held{
        mapping::alias_for_children({std::bit_cast<std::byte*>(address - offset), offset + sizeof(slot)}),
        mapping::alias_for_children(peer_life.bytes()), std::move(ring)};
    if (!held.slot_pages || !held.peer_life) return nullptr;
    slot& aliased = *reinterpret_cast<slot*>(held.slot_pages.bytes().data() + offset);
    return std::unique_ptr<channel>{new (std::nothrow)
                                        inherited_channel{host, std::move(held), aliased, side, unread}};
}

inherited_channel::inherited_channel(channel_host& host, memory held, slot& shared, role side,
                                     unread_stretch unread) noexcept
    : host_{host},
      held_{std::move(held)},
      peer_end_{shared.ends[other(side)]},
      reader_{surroundings_, shared.lane_to[side], held_.ring.bytes(), unread} {}

channel::receive_view inherited_channel::look_receiving() noexcept {
    const auto [state, available] = reader_.look();
    return {.state = state, .available = available};
}

channel::peer_state inherited_channel::peer() noexcept {
    const std::uint32_t life = held_.peer_life.as<life_sign::word>()->load();
    peer_died_ = peer_died_ || ((life & FUTEX_OWNER_DIED) != 0 && reader_.writer_holds_lane());
    return peer_died_ ? peer_state::died : peer_state::left;
}

void inherited_channel::surroundings::lost_order() const noexcept {
    tcp().abort();
    owner.host_.lost_order();
}

}  // namespace usersmc::shm
