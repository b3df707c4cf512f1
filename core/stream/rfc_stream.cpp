#include "core/stream/rfc_stream.hpp"

#include <poll.h>

#include <cerrno>
#include <utility>

#include "core/stream/ring.hpp"

namespace usersmc {
namespace {

using outcome = transfer::outcome;

transfer failure(int error) noexcept {
    return {outcome::failed, static_cast<std::size_t>(error)};
}

}  // namespace

void rfc_stream::hear(const peer_news& news) noexcept {
    peer_ = news;
    if (peer_.urgent_end > urgent_end_) {
        urgent_end_ = peer_.urgent_end;
        urgent_byte_ = receive_ring_[(urgent_end_ - 1) % receive_ring_.size()];
        urgent_unread_ = true;
    }
    pass_urgent_byte();
    if (peer_.consumed == mine_.produced) mine_.urgent_present = false;
    if (!reset_ && (peer_.done_writing || (peer_.closed && !peer_.aborted))) saw_end_ = true;
    const bool spurns_our_bytes = peer_.closed && peer_.consumed < mine_.produced;
    if (peer_.aborted || spurns_our_bytes || peer_.lost) lose();
    // Linux does not watch its TCP socket, and would wait for ever.
    if (peer_.lost && reset_) mine_.aborted = true;
}

/// The peer sends nothing more until the byte has left the ring, so it must not wait there for a read.
void rfc_stream::pass_urgent_byte() noexcept {
    if (!urgent_inline_ && mine_.consumed + 1 == urgent_end_) ++mine_.consumed;
}

void rfc_stream::lose() noexcept {
    const bool is_complete = peer_.closed && !peer_.aborted && peer_.consumed == mine_.produced;
    if (!is_complete) reset(saw_end_ ? EPIPE : ECONNRESET);
}

void rfc_stream::reset(int error) noexcept {
    if (!std::exchange(reset_, true)) error_ = error;
}

int rfc_stream::take_error() noexcept {
    return std::exchange(error_, 0);
}

std::size_t rfc_stream::room() const noexcept {
    // Linux takes an urgent byte to be the last in its ring.
    return mine_.urgent_present ? 0 : send_ring_.size() - undelivered();
}

std::size_t rfc_stream::unread() const noexcept {
    return reset_ || peer_.has_left() ? 0 : mine_.produced - peer_.consumed;
}

transfer rfc_stream::send(io_cursor& from, bool urgent) noexcept {
    if (from.left() == 0) return {outcome::lane};
    if (reset_) return failure(error_ != 0 ? take_error() : EPIPE);
    if (mine_.done_writing) return failure(EPIPE);
    const std::size_t count = peer_.closed ? from.left() : std::min(from.left(), room());
    if (count == 0) return {outcome::would_block};
    if (peer_.closed) {
        // As on TCP, the first send to a closed peer succeeds, and brings the reset.
        from.skip(count);
        reset(EPIPE);
        return {outcome::lane, count};
    }
    const auto [first, second] = ring_stretches(send_ring_, mine_.produced, count);
    from.copy_to(first);
    from.copy_to(second);
    mine_.produced += count;
    mine_.urgent_present = urgent && from.left() == 0;
    return {outcome::lane, count};
}

std::size_t rfc_stream::available() const noexcept {
    const bool stops_at_mark = urgent_end_ > mine_.consumed + 1;
    return (stops_at_mark ? urgent_end_ - 1 : peer_.produced) - mine_.consumed;
}

transfer rfc_stream::receive(io_cursor& into, bool peek) noexcept {
    if (available() == 0) {
        if (error_ == ECONNRESET) return failure(take_error());
        return {has_ended() ? outcome::end : outcome::would_block};
    }
    const std::size_t count = std::min(into.left(), available());
    const auto [first, second] = ring_stretches(receive_ring_, mine_.consumed, count);
    into.fill_from(first);
    into.fill_from(second);
    if (peek) return {outcome::lane, count};
    mine_.consumed += count;
    if (!has_urgent_ahead()) urgent_unread_ = false;
    pass_urgent_byte();
    return {outcome::lane, count};
}

transfer rfc_stream::receive_urgent(io_cursor& into, bool peek) noexcept {
    if (urgent_inline_) return failure(EINVAL);
    if (!urgent_unread_) return failure(peer_.urgent_pending && !peer_.urgent_present ? EAGAIN : EINVAL);
    urgent_unread_ = peek;
    const std::size_t count = std::min<std::size_t>(into.left(), 1);
    into.fill_from({&urgent_byte_, count});
    return {outcome::lane, count};
}

bool rfc_stream::at_urgent_mark() const noexcept {
    return urgent_end_ != 0 && mine_.consumed + (urgent_inline_ ? 1 : 0) == urgent_end_;
}

unsigned rfc_stream::events(std::size_t low_water) const noexcept {
    unsigned ready = 0;
    // A peer that is waiting for room cannot reach a higher mark.
    const bool is_cut_off = has_urgent_ahead() || available() > receive_ring_.size() / 2;
    if (available() >= (is_cut_off ? 1 : std::max<std::size_t>(low_water, 1))) ready |= POLLIN | POLLRDNORM;
    if (has_ended()) ready |= POLLIN | POLLRDNORM | POLLRDHUP;
    if (urgent_unread_) ready |= POLLPRI;
    if (!can_send() || room() >= send_ring_.size() / 2) ready |= POLLOUT | POLLWRNORM;
    if (reset_ || (has_ended() && mine_.done_writing)) ready |= POLLHUP;
    if (error_ != 0) ready |= POLLERR;
    return ready;
}

void rfc_stream::shut_down(bool receiving, bool sending) noexcept {
    shut_receive_ |= receiving;
    mine_.done_writing |= sending && !reset_;
}

void rfc_stream::close() noexcept {
    if (reset_ || mine_.consumed < peer_.produced) {
        abort();
    } else {
        mine_.closed = true;
    }
}

void rfc_stream::abort() noexcept {
    if (!mine_.closed) mine_.aborted = true;
    reset(ECONNRESET);
}

}  // namespace usersmc
