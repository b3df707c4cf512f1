#include "core/inband/dialogue.hpp"

#include "core/wire/byte_io.hpp"

namespace usersmc::inband {

using diag::reason;
using enum verdict::outcome;
using signal_type = clc::signal::type;

namespace {

clc::version version_of(const clc::message& message) noexcept {
    return std::min(wire::visit([](const auto& body) { return body.protocol; }, message), clc::version::v2);
}

}  // namespace

dialogue::dialogue(output& socket, bool is_client, bool kernel_peer, instant now) noexcept
    : socket_{socket}, is_client_{is_client}, kernel_peer_{kernel_peer} {
    if (is_client && !kernel_peer) {
        await(due::greeting, now + greeting_wait);
    } else {
        await(!is_client && kernel_peer ? due::proposal : due::nothing, now + step_limit);
    }
}

dialogue::step dialogue::advance(std::span<const std::byte> input, bool ended, instant now) noexcept {
    using enum frame::shape;
    // A client that finds our Decline behind the greeting answers only while its connection is young.
    if (!is_client_ && !kernel_peer_ && ours_ == tcp)
        unanswered_at_ = std::min(unanswered_at_, now + greeting_wait);
    const frame head = listening_ ? read_frame(input, !kernel_peer_) : frame{};
    // A client that stopped waiting in silence reads the program's stream, whatever that looks like.
    const bool is_ours = head.holds(signal_type::greeting) || head.holds<clc::decline>();
    const bool is_cut = head.found == undecided || head.found == truncated;
    frame_deadline_ = is_cut ? std::min(frame_deadline_, now + step_limit) : never;
    const bool stays_cut = is_cut && (ended || now >= deadline());

    if (head.found == whole && is_stale_greeting(head, input)) return {head.length, std::nullopt};
    if (head.found == whole && (is_ours || !gave_up_unseen())) return on_whole(head, now);
    if (head.found == foreign || (head.found == undecided && stays_cut)) {
        if (peer_may_be_plain()) {
            on_end_of_clc("the peer sent the SMC option, but then its program's bytes");
        } else {
            fail(reason::peer_protocol_error, "other bytes came in the middle of the CLC exchange");
        }
    } else if (head.found == whole || head.found == malformed || stays_cut) {
        if (gave_up_unseen()) {
            on_end_of_clc({});
        } else {
            fail(reason::peer_protocol_error, stays_cut ? "a CLC message was cut short"
                                                        : "a CLC message has a bad type, length or layout");
        }
    } else if (listening_ && ended && kernel_peer_ && confirmed_ && !verdict_) {
        listening_ = false;  // It has written to its lane and closed, before our side was quite ready.
    } else if (listening_ && ended && kernel_peer_ && is_client_ && !verdict_) {
        // Its program never had the connection, so our program's bytes have reached nobody.
        fail(reason::peer_timed_out, "the server's kernel gave up the CLC exchange");
    } else if (listening_ && ended) {
        on_end_of_clc("the peer closed the connection during the CLC exchange");
    } else if (now >= step_deadline_) {
        on_timeout();
    }
    return {};
}

/// Its server has declined since, and may have closed the socket or handed it on. That Decline ends the
/// exchange.
bool dialogue::is_stale_greeting(const frame& head, std::span<const std::byte> input) const noexcept {
    return due_ == due::greeting && is_due(head) &&
           read_frame(input.subspan(head.length), true).holds<clc::decline>() &&
           socket_.age() >= greeting_age_limit;
}

dialogue::step dialogue::on_whole(const frame& head, instant now) noexcept {
    const bool was_due = is_due(head);
    has_heard_ = true;
    if (head.holds<clc::decline>()) {
        on_last_word(tcp, std::get_if<clc::decline>(&*head.message)->code);
    } else if (head.holds(signal_type::card) && !is_client_ && due_ == due::proposal && !is_introduced_) {
        is_introduced_ = head.signal->sender.revision == clc::card{}.revision;
        if (is_introduced_) socket_.on_introduction(*head.signal);
    } else if (verdict_ && head.signal && !head.holds(signal_type::greeting)) {
        listening_ = false;
    } else if (head.holds(signal_type::agreed) && confirmed_) {
        on_last_word(lanes, 0);
    } else if (head.holds(signal_type::meet) && (is_client_ ? ours_ == same_host : due_ == due::proposal)) {
        on_last_word(same_host, 0);
        say_last_word(same_host, now);
    } else if (!was_due) {
        fail(reason::peer_protocol_error, "a CLC message came out of turn");
    } else if (on_due_message(head, now)) {
        return {head.length, head};
    }
    return {head.length, std::nullopt};
}

bool dialogue::on_due_message(const frame& head, instant now) noexcept {
    const auto* confirm = head.message ? std::get_if<clc::smcr_confirm>(&*head.message) : nullptr;
    kernel_has_gone_on_ = kernel_peer_ && confirm != nullptr && !confirm->first_contact;
    if (due_ == due::confirm) confirmed_ = true;
    if (head.message) version_ = version_of(*head.message);
    await(due::nothing, verdict_ ? never : now + step_limit);
    const bool may_speak = head.signal && (!verdict_ || socket_.is_pristine());
    if (may_speak) on_greeting(*head.signal);
    if (!verdict_) {
        if (!kernel_peer_ && !is_introduced_)
            give_up(reason::peer_incompatible, "its release speaks otherwise over RDMA");
        if (withdrawn_for_ != reason::none) decline(withdrawn_for_);
        return !verdict_;
    }
    // We gave up while this message was on its way.
    if (kernel_has_gone_on_) fail(verdict_->why, "the kernel's Confirm crossed our Decline");
    if (kernel_peer_) listening_ = false;
    if (may_speak) write_decline(verdict_->why);
    return false;
}

bool dialogue::is_due(const frame& head) const noexcept {
    switch (due_) {
        case due::greeting:
            return head.holds(signal_type::greeting);
        case due::proposal:
            return head.holds<clc::proposal>();
        case due::accept:
            return head.holds<clc::smcr_accept>() || head.holds<clc::smcd_accept>();
        case due::confirm:
            return head.holds<clc::smcr_confirm>() || head.holds<clc::smcd_confirm>();
        case due::nothing:
            break;
    }
    return false;
}

bool dialogue::peer_may_be_plain() const noexcept {
    if (verdict_) return true;
    return is_client_ ? !has_spoken_ : !has_heard_;
}

void dialogue::on_last_word(last_word word, std::uint32_t code) noexcept {
    theirs_ = word;
    listening_ = false;
    if (verdict_) return;
    if (word == tcp) {
        const bool awaits_ours = !kernel_peer_ && !ours_ && due_ != due::greeting;
        if (awaits_ours) write_decline(reason::peer_declined);
        conclude({tcp, reason::peer_declined, {}, code});
    } else if (ours_ == word) {
        conclude({word});
    }
}

void dialogue::on_end_of_clc(std::string_view detail) noexcept {
    listening_ = false;
    frame_deadline_ = never;
    conclude({tcp, has_heard_ ? reason::short_lived : reason::peer_no_smc, detail});
}

void dialogue::on_timeout() noexcept {
    if (kernel_peer_ && due_ == due::proposal) {
        // Its SYN-ACK may have lost the option, and a Decline would then reach a plain program.
        fail(reason::peer_timed_out, "the client sent the SMC option, but no Proposal");
    } else if (due_ == due::greeting) {
        give_up(reason::peer_timed_out, "the server did not accept the connection within 3 s");
    } else if (due_ != due::nothing || ours_) {
        give_up(reason::peer_timed_out, "the peer's next CLC message did not come within 5 s");
    } else {
        give_up(confirmed_ ? reason::confirm_link_timeout : reason::internal_error,
                "the link group was not ready within 5 s");
    }
}

void dialogue::on_greeting(const clc::signal& greeting) noexcept {
    is_introduced_ = greeting.sender.revision == clc::card{}.revision;
    if (!is_introduced_) return;
    socket_.on_introduction(greeting);
    has_spoken_ = true;
    socket_.write(clc::encode_signal({signal_type::card, {}, socket_.own_card()}).bytes());
}

void dialogue::greet(const clc::meeting& place, instant now) noexcept {
    if (verdict_ || has_spoken_) return;
    has_spoken_ = true;
    socket_.write(clc::encode_signal({signal_type::greeting, place, socket_.own_card()}).bytes());
    await(due::proposal, now + step_limit);
}

void dialogue::send(const clc::message& message, instant now) noexcept {
    if (verdict_) return;
    const bool is_proposal = std::holds_alternative<clc::proposal>(message);
    confirmed_ = is_client_ && !is_proposal;
    has_spoken_ = true;
    socket_.write(clc::encode(message).bytes());
    await(confirmed_ ? due::nothing : is_proposal ? due::accept : due::confirm, now + step_limit);
}

void dialogue::agree(instant now) noexcept {
    if (!kernel_peer_) {
        say_last_word(lanes, now);
    } else if (!verdict_) {
        listening_ = false;
        conclude({lanes});
    }
}

void dialogue::meet(instant now) noexcept {
    say_last_word(same_host, now);
}

void dialogue::say_last_word(last_word word, instant now) noexcept {
    if (verdict_ || ours_) return;
    ours_ = word;
    has_spoken_ = true;
    socket_.write(clc::encode_signal({word == lanes ? signal_type::agreed : signal_type::meet}).bytes());
    await(due::nothing, now + step_limit);
    if (theirs_ == word) conclude({word});
}

void dialogue::decline(reason why) noexcept {
    give_up(why, {});
}

void dialogue::withdraw(reason why) noexcept {
    const bool is_too_late = confirmed_ || (!is_client_ && has_spoken_);
    if (kernel_peer_ && is_too_late) return;
    withdrawn_for_ = why;
    if (!kernel_peer_ || due_ == due::nothing) decline(why);
}

void dialogue::stop_listening() noexcept {
    if (verdict_) on_end_of_clc({});
}

void dialogue::give_up(reason why, std::string_view detail) noexcept {
    if (verdict_) return;
    if (kernel_has_gone_on_) return fail(why, detail);
    // Before the greeting the server may be a plain program. After our last word, the peer learns from the
    // lanes that we have left them.
    const bool gets_no_answer =
        kernel_peer_ ? due_ == due::nothing && !confirmed_ : !is_client_ && !has_spoken_;
    if (due_ != due::greeting && !ours_) write_decline(why);
    if (gets_no_answer) listening_ = false;
    conclude({tcp, why, detail});
}

void dialogue::write_decline(reason why) noexcept {
    ours_ = tcp;
    has_spoken_ = true;
    const clc::decline message{version_, why == reason::out_of_sync, {}, diag::code_of(why)};
    socket_.write(clc::encode(message).bytes());
}

void dialogue::await(due next, instant deadline) noexcept {
    due_ = next;
    step_deadline_ = deadline;
}

void dialogue::conclude(const verdict& reached) noexcept {
    if (!verdict_) verdict_ = reached;
    step_deadline_ = never;
}

void dialogue::fail(reason why, std::string_view detail) noexcept {
    verdict_ = {reset, why, detail};
    listening_ = false;
    step_deadline_ = frame_deadline_ = never;
}

}  // namespace usersmc::inband
