#include "core/transport/smcr/verbs/smcr_channel.hpp"

#include <cerrno>

#include "core/diag/log.hpp"

namespace usersmc::verbs {

smcr_channel::smcr_channel(std::shared_ptr<link::smc_connection> line, host& owner) noexcept
    : line_{std::move(line)}, host_{owner} {
    line_->observe(this);
}

smcr_channel::~smcr_channel() {
    line_->observe(nullptr);
    // One that was never given to its connection tells the peer so.
    mine_.closed = true;
    publish();
}

void smcr_channel::publish() noexcept {
    if (mine_ == published_) return;
    published_ = mine_;
    line_->tell(mine_);
}

peer_news smcr_channel::news_for_reader(bool polls) noexcept {
    const peer_news peer = polls ? line_->recent_news() : line_->news();
    const bool may_end = reader_.has_lane() && !(reader_.is_calm() && peer.lane.open);
    return may_end ? line_->fresh_news() : peer;
}

void smcr_channel::obey(const peer_news& peer) noexcept {
    if (writer_.must_take_back(peer)) {
        using cause = diag::take_back_cause;
        take_back(peer.has_left() ? cause::peer_gone : peer.lost ? cause::link_lost : cause::reader_asked);
    }
}

transfer smcr_channel::send(io_cursor& from, bool is_reserved) noexcept {
    if (!writer_.is_open()) return {transfer::outcome::use_tcp};
    const peer_news peer = line_->recent_news();
    if (!is_reserved) obey(peer);
    if (!writer_.is_open()) return {transfer::outcome::use_tcp};
    const std::size_t count = writer_.write(peer, from);
    publish();
    return {count > 0 || from.left() == 0 ? transfer::outcome::lane : transfer::outcome::would_block, count};
}

bool smcr_channel::send_whole(io_cursor& from) noexcept {
    if (!writer_.is_open()) return false;
    const peer_news peer = line_->recent_news();
    if (writer_.must_take_back(peer) || writer_.room_for(peer, from.left()) < from.left()) return false;
    writer_.write(peer, from);
    publish();
    return true;
}

bool smcr_channel::open_sending() noexcept {
    const peer_news peer = line_->news();
    return writer_.open(peer, host_.tcp(), growth_.ring_to_fill(peer),
                        growth_.sending(peer.lane.offers_grown).size);
}

void smcr_channel::ask_for_acknowledgement() noexcept {
    ++mine_.lane.acknowledgement_requests;
    publish();
}

void smcr_channel::take_back(diag::take_back_cause cause) noexcept {
    if (!writer_.is_open()) return;
    const bool is_new = !writer_.has_tail();
    if (is_new) take_back_cause_ = cause;
    if (is_new && !host_.is_in_order()) host_.tcp().abort();
    const std::optional<std::size_t> count = writer_.take_back(line_->fresh_news(), host_.tcp());
    publish();
    if (count) return host_.lane_taken_back(take_back_cause_, *count);
    if (!is_new) return;
    host_.wake();
    host_.request_service();
}

void smcr_channel::leave_tail_to_reader() noexcept {
    mine_.done_writing = true;
    publish();
}

bool smcr_channel::is_all_in_readers_ring() noexcept {
    const peer_news peer = line_->fresh_news();
    return peer.delivered == mine_.produced && peer.lane.offer_stands && !peer.has_left() && !peer.lost;
}

send_view smcr_channel::look_sending(bool exact) noexcept {
    const peer_news peer = exact ? line_->recent_news() : line_->news();
    obey(peer);
    if (!writer_.is_open()) return {writer_.has_offer(peer) ? lane_state::changing : lane_state::closed};
    if (exact && !writer_.has_tail()) {
        // A reader that answers sends its cursor along, so a lane with room is asked only once it stands
        // still.
        const bool stands_still = std::exchange(consumed_when_asked_, peer.consumed) == peer.consumed;
        if (stands_still || writer_.unread(peer) > writer_.capacity() / 2) line_->request_consumer_cursor();
    }
    return {lane_state::open, writer_.unread(peer), writer_.capacity(), writer_.tail()};
}

transfer smcr_channel::receive(io_cursor& into, bool peek) noexcept {
    if (reader_.is_closed()) return {transfer::outcome::use_tcp};
    const peer_news peer = news_for_reader(true);
    is_writer_blocked_ = peer.writer_blocked;
    const transfer result = reader_.receive(peer, host_.tcp(), into, peek);
    // A request overtakes the bytes that are sent just after it, so an answer at once may come too early.
    const std::uint8_t requests = peer.lane.acknowledgement_requests;
    if (result.result == transfer::outcome::tcp && !peek &&
        std::exchange(requests_at_read_, requests) != requests)
        host_.tcp().acknowledge_now();
    publish();
    return result;
}

std::size_t smcr_channel::receive_whole(io_cursor& into, std::size_t least) noexcept {
    if (!reader_.is_calm()) return 0;
    const peer_news peer = line_->recent_news();
    if (!peer.lane.open || peer.has_left() || peer.lost || reader_.in_ring(peer) < least) return 0;
    is_writer_blocked_ = peer.writer_blocked;
    const std::size_t count = reader_.receive(peer, host_.tcp(), into, false).count;
    publish();
    return count;
}

bool smcr_channel::offer() noexcept {
    const bool offered = reader_.offer(line_->news(), host_.tcp(), growth_.ring_to_offer());
    if (offered) mine_.lane.offers_grown = growth_.is_agreed();
    publish();
    return offered;
}

void smcr_channel::withdraw() noexcept {
    reader_.withdraw();
    look_receiving();
}

bool smcr_channel::settle() noexcept {
    if (reader_.is_closed()) return true;
    const smcr_reader::view seen = reader_.look(line_->fresh_news(), host_.tcp(), true);
    publish();
    return seen.state == lane_state::closed || seen.cut_short;
}

bool smcr_channel::ready_to_close() noexcept {
    take_back(diag::take_back_cause::close);
    return (settle() || !reader_.spoils_socket()) && !writer_.has_tail();
}

receive_view smcr_channel::look_receiving() noexcept {
    if (reader_.is_closed()) return {};
    const smcr_reader::view seen = reader_.look(news_for_reader(false), host_.tcp());
    publish();
    return {.state = seen.state,
            .available = seen.available,
            .ended = reader_.ends_in_ring(),
            .error = seen.cut_short && !reader_.ends_in_ring() ? ECONNRESET : 0};
}

window smcr_channel::window_of(direction which) noexcept {
    return which == direction::send ? growth_.sending(mine_.lane.writes_grown)
                                    : growth_.receiving(line_->news());
}

void smcr_channel::prefer_tcp(bool is_preferred) noexcept {
    mine_.lane.prefers_tcp = is_preferred;
    publish();
}

void smcr_channel::serve() noexcept {
    const peer_news peer = line_->fresh_news();
    obey(peer);
    writer_.answer_withdrawal(peer);
    if (std::exchange(acknowledgements_given_, peer.lane.acknowledgement_requests) !=
        peer.lane.acknowledgement_requests) {
        host_.tcp().acknowledge_now();
    }
    // The writer may have taken back behind a link that has failed without a word.
    reader_.stir();
    const bool was_closed = reader_.is_closed();
    reader_.look(peer, host_.tcp());
    if (growth_.follow(peer, reader_.rests(peer), writer_.is_open())) reader_.withdraw();
    publish();
    if (reader_.is_closed() != was_closed) host_.wake();
}

// Not before both lanes have closed: a lost link leaves the reader to wait for the writer's marker.
bool smcr_channel::is_spent() noexcept {
    const peer_news peer = line_->news();
    return (peer.has_left() || peer.lost) && reader_.is_closed() && !writer_.is_open();
}

bool smcr_channel::has_lost_link() noexcept {
    const peer_news peer = line_->news();
    return peer.lost && !peer.has_left();
}

void smcr_channel::detach(bool closing) noexcept {
    line_->observe(nullptr);
    const peer_news peer = line_->fresh_news();
    reader_.look(peer, host_.tcp());
    // Closing with bytes unread resets a TCP connection too.
    if (writer_.has_tail() || (closing ? reader_.in_ring(peer) > 0 : reader_.spoils_socket()))
        host_.tcp().abort();
    mine_.closed = true;
    publish();
    const link::traffic_counts counts = line_->counts();
    diag::log(diag::level::debug, "rdma_counts", 0, "work_requests ", counts.work_requests, " doorbells ",
              counts.doorbells);
}

void smcr_channel::arm(direction which) noexcept {
    if (which == direction::receive) return line_->arm(link::receivable);
    if (writer_.is_open() && !writer_.has_tail() && writer_.unread(line_->news()) >= writer_.capacity() / 2) {
        mine_.writer_blocked = true;
        publish();
    }
    line_->arm(link::sendable);
}

}  // namespace usersmc::verbs
