#include "core/connection/clc_phase.hpp"

#include <bit>
#include <new>

#include "base/random.hpp"

namespace usersmc {
namespace {

using diag::reason;
using outcome = transfer::outcome;
using ending_in = inband::verdict::outcome;

constexpr duration settling_limit = 3s;
constexpr duration closing_limit = 200ms;

}  // namespace

clc_phase::clc_phase(tcp_end& end, bool kernel_peer, instant now) noexcept
    : stream{own_kind},
      talk{*this, end.socket.is_client(), kernel_peer, now},
      is_kernel{kernel_peer},
      end_{end},
      began_{now} {}

void clc_phase::read(instant now) noexcept {
    kernel_socket& socket = end_.socket;
    // Two that had both peeked at a message would consume it twice.
    const holders_lock alone{socket, end_.sharers.is_shared()};
    if (end_.sharers.has_mark(holders::clc_is_over)) talk.stop_listening();
    for (;;) {
        // In this order, so that the end is never seen before the last bytes. A bare recv would take the
        // socket's error from the program.
        const bool ended = socket.ended();
        std::array<std::byte, clc::max_size> buffer;
        const iovec whole{buffer.data(), buffer.size()};
        io_cursor into{&whole, buffer.size()};
        const long seen = talk.is_listening() && socket.unread() > 0 ? socket.receive(into, true) : 0;
        auto step =
            talk.advance(std::span{buffer}.first(static_cast<std::size_t>(std::max(seen, 0L))), ended, now);
        if (step.consumed == 0) break;
        io_cursor used = io_cursor::discarding(step.consumed);
        socket.receive(used, false);
        end_.drops_bytes = true;
        // Or Nagle's algorithm would keep the peer's next small segment waiting for a delayed ACK.
        socket.acknowledge_now();
        if (step.turn) turn = step.turn;
    }
    if (talk.result() && !talk.is_listening()) end_.sharers.set_mark(holders::clc_is_over, true);
}

// A failure means a dead socket, which `read` will find.
void clc_phase::write(std::span<const std::byte> bytes) noexcept {
    const iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
    io_cursor from{&part, bytes.size()};
    std::ignore = end_.socket.flush(from);
}

bool clc_phase::is_pristine() noexcept {
    return !program_has_sent_ && end_.socket.total_acknowledged() == 0 && end_.socket.unsent() == 0;
}

clc::meeting clc_phase::random_meeting() noexcept {
    return std::bit_cast<clc::meeting>(
        std::array{random_word(), random_word(), random_word(), random_word()});
}

void clc_phase::greet(const clc::meeting& place) noexcept {
    if (talk.has_spoken()) return;
    const instant now = clock_now();
    // A client that has sent or closed has stopped waiting, and a greeting could only draw a reset.
    read(now);
    place_ = place;
    talk.greet(place, now);
}

// A pinned end is never called, and this may be a vfork child, whose descriptors are not its parent's.
clc::card clc_phase::own_card() noexcept {
    return end_.pinned_for == reason::none ? call_port::card_for(end_.ends) : clc::card{};
}

void clc_phase::on_introduction(const clc::signal& theirs) noexcept {
    end_.remote.reset(new (std::nothrow)
                          remote_peer{end_.socket.is_client() ? theirs.place : place_, theirs.sender});
}

void clc_phase::follow() noexcept {
    read(clock_now());
    const std::optional<inband::verdict> verdict = talk.result();
    if (!verdict || (verdict->result == ending_in::lanes && !is_released_)) {
        if (verdict || turn) end_.request_service();
        return;
    }
    const auto theirs = static_cast<reason>(verdict->peer_code);
    const auto explanation = verdict->why == reason::peer_declined ? detail_text::of(diag::name_of(theirs))
                             : verdict->detail.empty()             ? detail
                                                                   : detail_text::of(verdict->detail);
    if (verdict->result == ending_in::reset) return reset(verdict->why, explanation.view());
    const bool is_news = !is_released_;
    if (is_news && !release()) return;
    if (is_news && verdict->result == ending_in::same_host && end_.pinned_for == reason::none) {
        end_.is_remote = false;
    } else if (is_news) {
        end_.decline_remote(verdict->why, explanation.view(), verdict->peer_code);
    }
    if (end_.remote && (verdict->why == reason::forked || theirs == reason::forked))
        end_.remote->may_recall = true;
    if (!talk.is_listening() || end_.fate.is_active()) finish();
}

void clc_phase::withdraw(reason why, std::string_view explanation) noexcept {
    if (!talk.result()) {
        detail = detail_text::of(explanation);
        // The child is going to need the secret, and the card that the client answers with.
        if (why == reason::forked && !is_kernel && !end_.socket.is_client()) greet(random_meeting());
        talk.withdraw(why);
    }
    follow();
    // The lanes were agreed, but are not in use yet.
    if (is_over || is_released_ || is_kernel || !release()) return;
    end_.decline_remote(why, explanation);
    if (end_.remote && why == reason::forked) end_.remote->may_recall = true;
    finish();
}

void clc_phase::reset(reason why, std::string_view explanation) noexcept {
    end_.log_reset(diag::name_of(why), explanation);
    end_.report.fell_back(why, explanation);
    end_.socket.reset_on_death(false);
    end_.reset();
    is_over = true;
}

bool clc_phase::release() noexcept {
    kernel_socket& socket = end_.socket;
    is_released_ = true;
    io_cursor early = take_kept();
    const std::size_t count = early.left();
    program_has_sent_ = count > 0;
    if (count > 0 && !socket.flush(early) && socket.can_send()) {
        reset(reason::memory, "the socket did not take the program's first bytes");
        return false;
    }
    end_.report.sent_on_tcp(count);
    socket.reset_on_death(false);
    if (end_.outgoing.is_shut_down) socket.shut_down(SHUT_WR);
    end_.wake();
    return true;
}

void clc_phase::finish() noexcept {
    is_over = true;
    if (end_.incoming.is_shut_down) end_.socket.shut_down(SHUT_RD);
}

std::size_t clc_phase::keep(io_cursor& from) noexcept {
    if (!early_) early_.reset(new (std::nothrow) std::byte[early_capacity]);
    const std::size_t count = early_ ? std::min(from.left(), early_capacity - kept_) : 0;
    if (count == 0) return 0;
    from.copy_to({early_.get() + kept_, count});
    kept_ += count;
    end_.socket.reset_on_death(true);
    return count;
}

io_cursor clc_phase::take_kept() noexcept {
    early_part_ = {early_.get(), std::exchange(kept_, 0)};
    return {&early_part_, early_part_.iov_len};
}

transfer clc_phase::room(std::size_t /*enough*/, std::size_t /*unit*/) noexcept {
    if (!is_driven) follow();
    program_has_sent_ = program_has_sent_ || is_released_;
    if (is_over || is_released_) return {outcome::use_tcp};
    if (end_.outgoing.is_shut_down) return {outcome::failed, EPIPE};
    if (kept_ < early_capacity) return {outcome::lane, early_capacity - kept_};
    end_.refuse_send();
    return {outcome::would_block};
}

transfer clc_phase::send(io_cursor& from) noexcept {
    const transfer space = room(from.left(), 1);
    if (space.result == outcome::use_tcp || space.result == outcome::failed) return space;
    const std::size_t count = keep(from);
    if (from.left() > 0) end_.refuse_send();
    return {count > 0 || from.left() == 0 ? outcome::lane : outcome::would_block, count};
}

transfer clc_phase::receive(io_cursor& /*into*/, bool /*peek*/) noexcept {
    follow();
    return {is_over ? outcome::use_tcp : end_.incoming.is_shut_down ? outcome::end : outcome::would_block};
}

readiness clc_phase::look(unsigned wanted, std::size_t at_least) noexcept {
    if (!is_driven) follow();
    if (is_over) return stream::look(wanted, at_least);
    readiness seen{.ready = end_.incoming.is_shut_down ? events::readable | POLLRDHUP : 0U};
    if (is_released_) {
        seen.trusted = events::writable | POLLWRBAND;
        seen.ask = wanted & events::writable;
    } else if (end_.outgoing.is_shut_down || kept_ <= early_capacity / 2) {
        seen.ready |= events::writable;
    }
    seen.hides_socket = is_driven && !is_released_;
    seen.needs_kernel = !seen.hides_socket;
    if (!is_driven) seen.ask |= POLLIN;
    return seen;
}

stream_status clc_phase::status(bool /*exact*/) noexcept {
    follow();
    return is_over ? stream_status{}
                   : stream_status{.receiving = {lane_state::changing}, .undelivered = kept_};
}

void clc_phase::notify(notice news) noexcept {
    if (news.what == notice::kind::control_plane_ends) return leave(diag::take_back_cause::link_lost, true);
    if (news.what != notice::kind::inherited) return;
    is_driven = false;
    if (is_released_) return;
    is_over = end_.was_left_with_parent = true;
    end_.fate.fail(ECONNRESET);
}

directions clc_phase::shut_down(directions /*which*/) noexcept {
    if (is_released_ && end_.outgoing.is_shut_down) end_.socket.shut_down(SHUT_WR);
    return {true, true};
}

void clc_phase::leave(diag::take_back_cause cause, bool both) noexcept {
    const reason why = end_.reason_to_leave(cause);
    // An epoll set that cannot see lanes only keeps them from opening, where there is TCP to stay on.
    const bool is_harmless =
        why == reason::nested_epoll && end_.pinned_for == reason::none && (!is_kernel || is_released_);
    if (both && !is_harmless) withdraw(why, "during the CLC exchange");
}

bool clc_phase::is_ready_to_close() noexcept {
    // After a fork, what the peer still owes is for the other holder to read. A child that has used the
    // socket cannot count on that one to be left.
    const bool is_its_user = !end_.has_forked && !end_.upgrade.is_unused();
    if (is_released_ && !is_its_user && !end_.sharers.review(clock_now())) return true;
    withdraw(reason::short_lived, "it was closed during the CLC exchange");
    // A message that came after the close would draw a reset.
    return is_over || (is_released_ && !talk.is_owed_message(clock_now()));
}

/// The greeting would draw a reset from a closed socket, and that would destroy the bytes still queued. A
/// server that has any of them sends none.
bool clc_phase::may_cross_greeting() noexcept {
    kernel_socket& socket = end_.socket;
    return !is_over && !talk.has_spoken() && socket.unsent() > 0 && socket.total_acknowledged() == 0 &&
           !socket.program_aborts();
}

std::optional<instant> clc_phase::settle(purpose why, instant began) noexcept {
    const instant now = clock_now();
    if (why == purpose::close) {
        if (is_ready_to_close()) {
            if (!may_cross_greeting() || now >= began + settling_limit) return std::nullopt;
            // An acknowledgement is no event.
            return now + std::clamp<duration>((now - began) / 4, 100us, 10ms);
        }
        // That reset would destroy the bytes that the socket has yet to deliver.
        const bool has_bytes = kept_ > 0 || (now < began + settling_limit && end_.socket.unsent() > 0);
        if (!has_bytes && now >= began + closing_limit) return std::nullopt;
        // The exchange has its own limits, and the program's first bytes wait for its end.
        return std::min(talk.deadline(),
                        now < began + closing_limit ? began + closing_limit : now + closing_limit);
    }
    follow();
    const bool is_pinned = end_.pinned_for != reason::none;
    const instant greeting_over = began_ + inband::greeting_wait;
    // Code that we cannot see must find no CLC in the socket.
    const bool is_clean = is_released_ && !talk.is_owed_message(now) && now >= greeting_over;
    if (is_over || (is_pinned ? is_clean : is_released_ || !is_kernel)) return std::nullopt;
    if (now < began + settling_limit)
        return std::min(
            {talk.deadline(), began + settling_limit, now < greeting_over ? greeting_over : never});
    if (is_pinned && talk.is_owed_message(now))
        reset(end_.pinned_for, "the socket was handed on before the peer had finished the CLC exchange");
    return std::nullopt;
}

void clc_phase::close(diag::take_back_cause cause, bool is_last_holder) noexcept {
    if (!is_ready_to_close() && kept_ > 0)
        reset(reason::peer_timed_out, "it was closed during the CLC exchange");
    // A message that comes just now makes the close a reset, which the peer's reads ignore after a FIN. At an
    // exit, a later destructor may still send.
    const bool is_ours_to_end = cause == diag::take_back_cause::close && is_last_holder &&
                                end_.pinned_for == reason::none && !end_.socket.program_aborts();
    if (!is_over && is_released_ && is_ours_to_end) end_.socket.shut_down(SHUT_WR);
    if (!is_over) finish();
}

}  // namespace usersmc
