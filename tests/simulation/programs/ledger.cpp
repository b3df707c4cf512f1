#include "tests/simulation/programs/ledger.hpp"

#include <utility>

namespace usersmc::simulation {
namespace {

constexpr duration longest_prompt_call = 10ms;
constexpr duration longest_wait_for_repeats = 210ms;
constexpr duration longest_wait_for_input = 10ms;
/// A writer may be held back for a moment so that a lane can open.
constexpr duration longest_wait_for_room = 100ms;
/// Under SMC_SWITCH=early a blocking first send waits for its lane for as long, by design.
constexpr duration longest_early_send = longest_wait_for_room + longest_prompt_call;
/// Longer than any pause or stop of a plan.
constexpr duration deadlock_time = 15s;

const char* error_name(long result) noexcept {
    return strerrorname_np(static_cast<int>(-result));
}

/// It may have been stopped while it held the lock of a socket that they share.
bool has_stopped_relative(const process& one) noexcept {
    return has_engine && std::ranges::any_of(os->processes, [&](const process& other) {
               return other.is_stopped && other.network_namespace == one.network_namespace && &other != &one;
           });
}

}  // namespace

account::account(std::string name, bytes outgoing, process& first_holder)
    : user{&first_holder}, name_{std::move(name)}, outgoing_{outgoing}, holders_{{&first_holder}} {}

bool account::is_going() const noexcept {
    return std::ranges::all_of(holders_,
                               [](const holder& each) { return each.has_begun_close || each.who->is_dying; });
}

bool account::is_gone() const noexcept {
    // A call that is under way keeps the socket open.
    return (offered_ == accepted_ || user->is_dead) && std::ranges::all_of(holders_, [](const holder& each) {
               return each.has_closed || each.who->is_dead;
           });
}

bool account::may_be_reset() const noexcept {
    return peer_->is_going() && (peer_->aborts_ || offered_ > peer_->received_);
}

bool account::may_fail() const noexcept {
    // A fork or an exec gives up what tells a killed writer's reset from the FIN that it stands for.
    const bool has_lost_sight = has_begun_fork || has_tried_exec || peer_->has_tried_exec;
    // A writer arranges for that reset a moment before its lane opens.
    const bool died_opening = peer_->user->died_setting_linger;
    return may_be_reset() ||
           (has_engine && (has_lost_sight || died_opening || os->has_dropped_queue) && peer_was_killed());
}

bool account::may_refuse_output() const noexcept {
    // TCP would take one more send, or a shutdown, for a killed peer.
    return may_fail() || (has_engine && peer_was_killed() && peer_->is_going());
}

void account::note_send(long result, bool blocks) {
    const std::size_t size = std::exchange(offered_, accepted_) - accepted_;
    trace("%s: send of %zu at %zu = %ld", name(), size, accepted_, result);
    if (result > 0 && static_cast<std::size_t>(result) <= size) {
        offered_ = accepted_ += static_cast<std::size_t>(result);
        if (blocks && static_cast<std::size_t>(result) < size && !peer_->is_going())
            cpu->fail("%s: a blocking send took %ld of %zu bytes", name(), result, size);
    } else if (result >= 0) {
        cpu->fail("%s: a send of %zu bytes returned %ld", name(), size, result);
    }
    if (peer_->received_ > accepted_) cpu->fail("%s: the peer has bytes that no send accepted", name());
    const bool is_closed_here = std::ranges::find(holders_, user, &holder::who)->has_begun_close;
    const bool is_reset = (result == -EPIPE || result == -ECONNRESET) && may_refuse_output();
    has_seen_reset_ = has_seen_reset_ || is_reset;
    if (result < 0 && !is_reset && (result != -EAGAIN || blocks) && (result != -EBADF || !is_closed_here))
        cpu->fail("%s: a send failed with %s", name(), error_name(result));
}

void account::note_receive(long result, bool consumed, bool blocks) {
    trace("%s: %s at %zu = %ld", name(), consumed ? "receive" : "peek", received_, result);
    if (result > 0) {
        if (received_ + static_cast<std::size_t>(result) > peer_->offered_)
            cpu->fail("%s: received bytes that were never sent", name());
        if (consumed) received_ += static_cast<std::size_t>(result);
    } else if (result == 0) {
        if (!may_have_ended()) cpu->fail("%s: end of file from a peer that is open", name());
        // A send may have used up the error, and the end of file is what follows it.
        const bool follows_reset = has_seen_reset_ || (offered_ > accepted_ && may_fail());
        if (received_ < peer_->accepted_ && !follows_reset)
            cpu->fail("%s: end of file with %zu bytes lost", name(), peer_->accepted_ - received_);
    } else if (result == -EAGAIN ? blocks : result != -ECONNRESET || !may_fail()) {
        cpu->fail("%s: a receive failed with %s, %zu bytes before the end", name(), error_name(result),
                  peer_->accepted_ - std::min(peer_->accepted_, received_));
    }
}

void account::note_content(bytes got, std::size_t offset) const {
    if (std::memcmp(got.data(), &peer_->outgoing_[offset], got.size()) != 0)
        cpu->fail("%s: wrong bytes among the %zu from %zu on", name(), got.size(), offset);
}

void account::note_events(unsigned events, unsigned wanted, std::size_t received_before) const {
    trace("%s: events %#x", name(), events);
    unsigned possible = POLLOUT;
    if (peer_->offered_ > received_before) possible |= POLLIN;
    if (may_have_ended()) possible |= POLLIN | POLLRDHUP | (has_begun_shutdown_ ? POLLHUP : 0);
    if (may_fail()) possible |= POLLERR | POLLHUP;
    if (has_seen_reset_) possible |= POLLHUP;
    possible &= wanted | POLLERR | POLLHUP;
    if ((events & ~possible) != 0)
        cpu->fail("%s: events %#x, where TCP has at most %#x", name(), events, possible);
}

void account::note_shutdown(long result) {
    trace("%s: shutdown = %ld", name(), result);
    has_shut_down_ = true;
    if (result != 0 && (result != -ENOTCONN || !may_refuse_output()))
        cpu->fail("%s: shutdown failed with %s", name(), error_name(result));
}

void account::add_holder(process& child) {
    // A close that races with the fork may count as the earlier.
    holders_.push_back(
        {&child, std::ranges::find(holders_, &kernel::caller(), &holder::who)->has_begun_close});
}

void account::begin_close() noexcept {
    trace("%s: close", name());
    for (holder& each : holders_)
        each.has_begun_close = each.has_begun_close || each.who == &kernel::caller();
}

void account::end_close() noexcept {
    for (holder& each : holders_) each.has_closed = each.has_closed || each.who == &kernel::caller();
}

const char* account::overdue_input() const noexcept {
    if (awaits_input == 0 || !is_running()) return nullptr;
    if (peer_->accepted_ >= received_ + awaits_input) return "bytes that its peer has sent";
    return peer_->has_shut_down_ || peer_->is_gone() ? "the end of its peer's stream" : nullptr;
}

const char* account::overdue_room() const noexcept {
    if (!awaits_room || !is_running()) return nullptr;
    if (peer_->is_gone()) return "the reset of a peer that has gone";
    // Only the stopped reader can drop the repeats that fill the sockets.
    file* socket = user->find(fd);
    if (has_engine && peer_->user->is_stopped && socket != nullptr && (socket->events() & POLLOUT) == 0)
        return nullptr;
    const bool is_drained = peer_->received_ >= offered_ || (peer_->awaits_input > 0 && peer_->is_running());
    return is_drained ? "the room that its peer has made" : nullptr;
}

ledger::prompt_call::prompt_call(ledger& books, const char* name) : books_{books} {
    books_.prompt_calls_[cpu->current().id] = {name, &kernel::caller()};
}

ledger::prompt_call::~prompt_call() {
    books_.prompt_calls_[cpu->current().id].name = nullptr;
}

void ledger::add_neglect(neglect& so_far, const account& end, const char* why, std::size_t position,
                         duration length, duration limit) {
    if (why == nullptr || position != so_far.position) so_far = {position};
    if (why != nullptr && (so_far.length += length) > limit)
        cpu->fail("%s sleeps through %s, at byte %zu", end.name(), why, position);
}

void ledger::note_silence(duration length) {
    for (const account& each : accounts) {
        if (has_stopped_relative(*each.user)) continue;
        auto& [input, room] = neglected_[&each];
        add_neglect(input, each, each.overdue_input(), each.received(), length, longest_wait_for_input);
        add_neglect(room, each, each.overdue_room(), each.sent(), length,
                    switches_early && each.sent() == 0 ? longest_early_send : longest_wait_for_room);
    }
    for (auto& [thread_id, call] : prompt_calls_) {
        if (call.name == nullptr || call.caller->is_stopped || call.caller->is_dying) continue;
        // A close lets repeats arrive that would draw a reset, if that would cost bytes.
        const bool awaits_repeats =
            has_engine && (std::string_view{call.name} == "close" || std::string_view{call.name} == "exit") &&
            (os->was_short_of_memory || std::ranges::any_of(os->processes, &process::is_stopped));
        if (has_stopped_relative(*call.caller)) continue;
        const bool is_overdue = awaits_repeats ? (call.slept_for_repeats += length) > longest_wait_for_repeats
                                               : (call.slept += length) > longest_prompt_call;
        if (is_overdue) cpu->fail("%s sleeps, in thread %d", call.name, thread_id);
    }
    if ((stillness_ += length) > deadlock_time) cpu->fail("deadlock");
}

void ledger::note_progress() noexcept {
    stillness_ = {};
}

std::size_t ledger::bytes_moved() const noexcept {
    std::size_t total = 0;
    for (const account& each : accounts) total += each.sent() + each.received();
    return total;
}

}  // namespace usersmc::simulation
