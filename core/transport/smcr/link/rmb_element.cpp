#include "core/transport/smcr/link/rmb_element.hpp"

#include "core/transport/smcr/link/time_limits.hpp"

namespace usersmc::link {

rmb_element::rmb_element(demultiplexer& demux, const link_table& links, ring_pair& rings, std::uint32_t token,
                         slot on) noexcept
    : line{demux, connection_, rings.send.bytes(), rings.receive.bytes()},
      demux_{demux},
      links_{links},
      rings_{rings},
      connection_{.session = {token, rings.send.bytes(), rings.receive.bytes()}, .on = on} {
    demux_.lock()->connections().add(connection_);
}

rmb_element::status rmb_element::check() noexcept {
    const auto hold = demux_.lock();
    const cdc_session& session = connection_.session;
    return {connection_.on, session.is_bound(), session.is_finished(), session.peer().lost,
            connection_.wanted};
}

rmb_element::state rmb_element::current(refusal& why_not) {
    if (check().lost) {
        why_not = {diag::reason::no_active_link, "the connection lost its link"};
    } else if (rings_.state == ring_pair::standing::refused) {
        why_not = {diag::reason::register_buffer_error, "the peer refused CONFIRM RKEY"};
    } else {
        return rings_.state == ring_pair::standing::confirmed ? state::ready : state::waiting;
    }
    return state::failed;
}

element rmb_element::disclose() {
    const slot where = check().on;
    disclosed_ = true;
    address own = links_[where]->device->local();
    if (!links_.is_server()) own.mtu = std::min(own.mtu, links_[where]->peer.mtu);
    return {.link = own,
            .buffer = rings_.on[where].receive->remote,
            .size = line.receive_ring().size(),
            .token = line.token()};
}

void rmb_element::bind(std::shared_ptr<peer_buffer> target, const element& theirs, bool is_kernels) noexcept {
    target_ = std::move(target);
    target_offset_ = theirs.offset;
    refresh_routes();
    const auto mux = demux_.lock();
    connection_.session.bind(theirs.token, theirs.size, is_kernels);
    mux->flush(connection_);
}

void rmb_element::follow_wishes(ring_pool& pool, const peer_buffers& theirs, instant now) {
    const grown_sizes wanted = check().wanted;
    if (wanted.send + wanted.receive == 0 && growth_.is_idle()) return;
    const grown_rings ready = growth_.follow(wanted, line.news(), pool, theirs, now);
    refresh_routes();
    const auto mux = demux_.lock();
    // A newer wish has kicked the group again.
    if (connection_.wanted != wanted) return;
    const grown_rings before = std::exchange(connection_.session.grown, ready);
    if (before.send.is_decided != ready.send.is_decided ||
        before.receive.is_decided != ready.receive.is_decided)
        mux->on_change(connection_, notable);
}

void rmb_element::refresh_routes() noexcept {
    std::array<routes, slot_count> ways{};
    for (slot where = 0; target_ && where < slot_count; ++where) {
        const auto& theirs = (*target_)[where];
        if (!links_[where] || !theirs) continue;
        growth_.add_keys(where, ways[where]);
        ways[where].first = {rings_.on[where].send->local,
                             memory_key{theirs->key, theirs->address + target_offset_}};
    }
    const auto hold = demux_.lock();
    connection_.ways = ways;
}

void rmb_element::release(instant now) noexcept {
    released_ = now;
    demux_.lock()->release(connection_);
}

std::optional<slot> rmb_element::unanswered_on() noexcept {
    const status seen = check();
    if (!disclosed_ || seen.bound) return std::nullopt;
    return seen.on;
}

// Rings serve another connection only when the peer is sure to have stopped writing to them.
std::optional<instant> rmb_element::try_retire(instant now, bool group_ended) noexcept {
    if (released_ == never) return never;
    const status seen = check();
    const instant limit = released_ + (seen.bound ? time_limit::peer_close : time_limit::spare_rings);
    const bool clean = seen.finished || !disclosed_;
    if (!clean && now < limit && !group_ended) return limit;
    demux_.lock()->connections().remove(connection_);
    growth_.give_back(now);
    rings_.spare_since = now;
    if (!clean) rings_.state = ring_pair::standing::retiring;
    return std::nullopt;
}

}  // namespace usersmc::link
