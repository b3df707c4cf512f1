#include "core/transport/shm/shm_channel.hpp"

#include <new>

#include "base/free_list.hpp"
#include "core/config/settings.hpp"
#include "core/transport/shm/inherited_channel.hpp"

namespace usersmc::shm {
namespace {

constinit free_list channel_pool{free_list::block_for<shm_channel>()};

}  // namespace

void* shm_channel::operator new(std::size_t /*size*/) {
    if (void* block = channel_pool.take()) return block;
    throw std::bad_alloc{};
}

void shm_channel::operator delete(void* block) noexcept {
    channel_pool.give(block);
}

std::size_t memory_for_connection() noexcept {
    return config::current().receive_ring + config::current().send_ring;
}

shm_channel::shm_channel(std::shared_ptr<link_group> group, slot_id id, channel_host& host)
    : host_{host},
      group_{std::move(group)},
      slot_{group_->slot_at(id)},
      writer_{*this, slot_.lane_to[other(group_->identity().side)]},
      reader_{*this, slot_.lane_to[group_->identity().side]},
      id_{id},
      side_{group_->identity().side} {
    group_->set_host(id, host);
}

shm_channel::~shm_channel() {
    detach(false);
    group_->budget().release(reserved_);
    group_->part(id_, ring_);
}

bool shm_channel::open_sending() noexcept {
    const std::uint64_t offer = writer_.offer();
    if (writer_.is_open() || !lane_phase::is_offer(offer) || peer() != peer_state::present) return false;
    const std::span<std::byte> ring = group_->peer_rings().find(lane_phase::ring_of(offer));
    if (ring.empty() || !reserve_memory()) return false;
    const bool opened = writer_.open(offer, ring, config::current().send_ring);
    release_unused_memory();
    return opened;
}

channel::send_view shm_channel::look_sending(bool exact) noexcept {
    writer_.serve_withdrawal();
    const std::size_t unread = writer_.unread(exact);
    if (writer_.is_open()) return {lane_state::open, unread, writer_.capacity()};
    return {lane_phase::is_offer(writer_.offer()) ? lane_state::changing : lane_state::closed};
}

bool shm_channel::offer() noexcept {
    if (!reader_.is_closed() || peer() != peer_state::present || !reserve_memory()) return false;
    ring_ = group_->own_rings().take();
    if (group_->own_rings().is_exhausted()) host_.request_service();
    if (ring_) {
        reader_.offer(*ring_, group_->own_rings().find(*ring_));
    } else if (!group_->own_rings().is_exhausted() || group_->own_rings().segments() == 0) {
        obstacle_ = diag::reason::memory;
    }
    release_unused_memory();
    return ring_.has_value();
}

void shm_channel::withdraw() noexcept {
    if (!reader_.withdraw()) return;
    withdrawn_at_ = clock_now();
    call_peers_control_thread();
}

bool shm_channel::settle() noexcept {
    // An empty ring is enough, but a writer that is killed before it has let go sends a reset for its FIN.
    constexpr duration time_to_let_go = 20ms;
    return reader_.settled() &&
           (!reader_.writer_holds_lane() || clock_now() > withdrawn_at_ + time_to_let_go);
}

std::unique_ptr<channel> shm_channel::make_for_child() noexcept {
    if (!reader_.share()) return nullptr;
    mapping ring = mapping::anonymous(reader_.ring_size());
    if (!ring) return nullptr;
    const unread_stretch unread = reader_.copy_unread(ring.bytes());
    return inherited_channel::create(host_, slot_, side_, group_->peer_life(), std::move(ring), unread);
}

channel::receive_view shm_channel::look_receiving() noexcept {
    const auto [state, available] = reader_.look();
    return {.state = state, .available = available, .stamp = reader_.oldest_stamp()};
}

[[gnu::flatten]] bool shm_channel::send_fast(io_cursor& from) noexcept {
    return peer() == peer_state::present && writer_.send_fast(from);
}

[[gnu::flatten]] std::size_t shm_channel::receive_fast(io_cursor& into, int looks) noexcept {
    return looks == 0 || reader_.watch(looks) ? reader_.receive_fast(into, false) : 0;
}

void shm_channel::serve() noexcept {
    writer_.serve_withdrawal();
    group_->serve();
}

channel::peer_state shm_channel::peer() noexcept {
    if (peer_ != peer_state::present) return peer_;
    // Asked first: a death is marked before its group goes, and must not be taken for a leaving.
    const bool is_gone = group_->is_gone();
    if (group_->peer_died()) {
        // Bytes that it had not read would have been in its socket, and made its kernel send a reset.
        const bool left_unread = writer_.is_open() && !writer_.is_withdrawn() && writer_.unread(true) > 0;
        would_have_reset_ = left_unread || peer_end().aborts.load() != 0;
        // With no lane in play, the socket tells the truth by itself.
        peer_ = left_unread || reader_.writer_holds_lane() ? peer_state::died : peer_state::left;
    } else if (peer_end().left.load() != 0 || is_gone) {
        return peer_state::left;
    }
    return peer_;
}

void shm_channel::detach(bool /*closing*/) noexcept {
    if (std::exchange(detached_, true)) return;
    group_->forget_host(id_);
    own_end().left.store(reader_.is_shared() ? connection_end::left_to_child : 1);
    call_peers_control_thread();
}

void shm_channel::arm(direction which, bell_id bell) noexcept {
    bool needs_service = false;
    const std::uint64_t bit = group_->bit_for(bell, needs_service);
    if (needs_service) host_.request_service();
    if (which == direction::send) {
        writer_.arm(bit);
    } else {
        slot_.lane_to[side_].reader_bells.fetch_or(bit);
    }
}

void shm_channel::disarm(direction which, bell_id bell) noexcept {
    // The futex and the control thread may stand for other waiters too.
    if (bell <= control_bell || bell >= max_bells) return;
    auto& armed = which == direction::send ? slot_.lane_to[other(side_)].writer_bells
                                           : slot_.lane_to[side_].reader_bells;
    const std::uint64_t bit = std::uint64_t{1} << bell;
    if ((armed.load() & bit) != 0) armed.fetch_and(~bit);
}

peer_hint shm_channel::trade_hints(int cpu, bool leads_trial) noexcept {
    // Both ends read this line at every wait, so only a change is stored.
    const auto publish = [](std::atomic<std::int32_t>& hint, std::int32_t value) {
        if (hint.load(std::memory_order_relaxed) != value) hint.store(value, std::memory_order_relaxed);
    };
    publish(own_end().cpu, cpu);
    publish(slot_.leads_trial[side_], leads_trial ? 1 : 0);
    return {.shares_cpu = peer_end().cpu.load(std::memory_order_relaxed) == cpu,
            .leads_trial = slot_.leads_trial[other(side_)].load(std::memory_order_relaxed) != 0};
}

void shm_channel::wake_peer(std::uint64_t bells) noexcept {
    const instant start = clock_now();
    group_->wake_peer(id_, bells);
    // A coarse clock may not have moved.
    waking_time_ += std::max<duration>(clock_now() - start, 1ns);
}

void shm_channel::call_peers_control_thread() noexcept {
    group_->wake_peer(id_, std::uint64_t{1} << control_bell);
}

void shm_channel::took_back(diag::take_back_cause cause, std::size_t count) noexcept {
    release_unused_memory();
    host_.took_back(cause, count);
}

void shm_channel::ring_released() noexcept {
    if (ring_) group_->own_rings().give_back(*ring_);
    ring_.reset();
    release_unused_memory();
}

void shm_channel::lost_order() noexcept {
    host_.tcp().abort();
    host_.lost_order();
}

void shm_channel::breached() noexcept {
    peer_ = peer_state::left;
    obstacle_ = diag::reason::peer_protocol_error;
    host_.tcp().abort();
    host_.request_service();
}

bool shm_channel::reserve_memory() noexcept {
    if (reserved_ == 0 && group_->budget().reserve(memory_for_connection()))
        reserved_ = memory_for_connection();
    if (reserved_ == 0) obstacle_ = diag::reason::memory_cap;
    return reserved_ != 0;
}

void shm_channel::release_unused_memory() noexcept {
    if (!writer_.is_open() && !ring_) group_->budget().release(std::exchange(reserved_, 0));
}

}  // namespace usersmc::shm
