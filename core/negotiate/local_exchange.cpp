#include "core/negotiate/local_exchange.hpp"

#include "base/random.hpp"
#include "core/config/settings.hpp"
#include "core/control/process_state.hpp"
#include "core/negotiate/control_socket.hpp"
#include "core/negotiate/discovery.hpp"
#include "core/negotiate/meeting.hpp"

namespace usersmc {
namespace {

using diag::reason;
constexpr duration search_limit = 1s;
/// RFC 7609's wait for a CLC message.
constexpr duration answer_limit = 6s;
constexpr std::size_t max_proofs = 64;

constexpr std::string_view other_connection =
    "the client holds another connection with the same addresses and ports";

bool asks_for_bytes(const clc::message& message) noexcept {
    const auto* declined = std::get_if<clc::decline>(&message);
    return declined != nullptr && declined->code == message::needs_bytes;
}

duration search_time() noexcept {
    return config::current().strict ? discovery::strict_wait : search_limit;
}

}  // namespace

local_exchange::local_exchange(reactor& loop, fabric_set& fabrics, connection& ours, std::uint8_t search,
                               std::optional<clc::meeting> place, publications& published,
                               reactor::callback on_done)
    : loop_{loop},
      fabrics_{fabrics},
      ours_{ours},
      ends_{ours.ends},
      is_client_{ours.socket.is_client()},
      search_{search},
      place_{place},

      on_done_{std::move(on_done)},
      about_{place ? meeting::tuple_named(*place) : meeting::tuple_of(ours)},
      entry_{std::in_place, published, about_.tuple, is_client_, control_socket::token()},
      is_among_many_{entry_->is_shared()},
      deadline_{loop, [this] { on_deadline(); }} {
    (is_client_ ? about_.client_net : about_.server_net) = ends_.net;
    deadline_.expire_at(clock_now() + search_time());
}

void* local_exchange::operator new(std::size_t /*size*/) {
    static_assert(free_list::block_for<local_exchange>() <= process_state::exchange_size);
    if (void* block = this_process->exchanges.take()) return block;
    throw std::bad_alloc{};
}

void local_exchange::operator delete(void* block) noexcept {
    this_process->exchanges.give(block);
}

bool local_exchange::is_wanted() const noexcept {
    return ours_->is<state::seeking>() && ours_->upgrade.search_number() == search_;
}

bool local_exchange::is_open_to(const message::subject& about) const noexcept {
    const net_cookie named = is_client_ ? about.client_net : about.server_net;
    return !is_done() && (named == 0 || named == ends_.net) && (is_client_ || step_ == step::searching);
}

bool local_exchange::is_talking(const session& peer, const message::subject& about) const noexcept {
    return peer_ == &peer && about.attempt == about_.attempt && !is_done();
}

void local_exchange::check_wanted() {
    // An Accept that is out holds a buffer until its answer comes.
    if (is_done() || (machine_ && machine_->awaits_answer() && !is_client_)) return;
    std::unique_lock guard{*ours_};
    const bool is_still_wanted = is_wanted();
    const bool can_go_on = is_ready();
    guard.unlock();
    if (is_still_wanted && can_go_on && waiting_) resume();
    if (is_still_wanted) return;
    if (step_ == step::talking && !is_client_) peer_->send(message::absent{about_, 1});
    withdraw();
}

/// A client whose Proposal got no answer would wait out its limit, deaf to the invitation of our next search.
void local_exchange::withdraw() {
    if (!is_client_) {
        for (const proof::verifier& check : verifiers_) check.peer().send(message::absent{check.claim(), 1});
        if (waiting_) waiting_->peer->send(message::absent{waiting_->opening->carrier.about, 1});
    }
    finish();
}

void local_exchange::meet(session& peer) {
    if (step_ != step::searching || verifiers_.size() == max_proofs) return;
    if (!is_client_) return peer.send(message::invite{about_});
    std::erase_if(verifiers_, [&](const proof::verifier& check) { return &check.peer() == &peer; });
    verifiers_.emplace_back(
        loop_, peer, *ours_, about_, place_,
        [this](session& proved_session, const auto& proved) { propose(proved_session, proved); });
}

void local_exchange::ask(session& peer) {
    is_among_many_ = true;
    if (step_ != step::searching) return;
    is_client_ ? peer.send(message::inquiry{about_}) : peer.send(message::invite{about_});
}

void local_exchange::on_challenge(session& peer, const message::challenge& challenge) {
    if (place_) return proof::answer_from_meeting(peer, *ours_, *place_, challenge.about.attempt);
    if (provers_.size() == max_proofs) provers_.pop_front();
    proof::nonce_socket socket = proof::nonce_socket::open(*ours_);
    doubt_ = socket.fd ? reason::peer_unproven : socket.failure;
    if (socket.fd) provers_.emplace_back(loop_, peer, std::move(socket), ends_.net, challenge.about.attempt);
}

proof::verifier* local_exchange::verifier_for(const session& peer, std::uint32_t attempt) noexcept {
    for (proof::verifier& check : verifiers_) {
        if (&check.peer() == &peer && check.attempt() == attempt) return &check;
    }
    return nullptr;
}

void local_exchange::on_absent(session& peer, const message::subject& about) {
    if (is_talking(peer, about)) return search_again();
    const proof::verifier* refused = verifier_for(peer, about.attempt);
    std::erase_if(verifiers_, [&](const proof::verifier& check) { return &check == refused; });
}

void local_exchange::distrust(std::string_view detail) {
    {
        const std::lock_guard guard{*ours_};
        ours_->identity.distrust_sequences();
    }
    give_up(reason::peer_unproven, detail);
}

bool local_exchange::awaits_fingerprint(const waiting_peer& candidate) {
    std::unique_lock guard{*ours_};
    if (is_ready()) return false;
    ours_->upgrade.met_peer();
    guard.unlock();
    waiting_ = candidate;
    const message::subject& about = candidate.opening ? candidate.opening->carrier.about : about_;
    candidate.peer->send(
        message::clc_envelope{{about, is_client_ ? 0U : 1U}, clc::decline{.code = message::needs_bytes}});
    return true;
}

void local_exchange::resume() {
    const waiting_peer waited = *std::exchange(waiting_, std::nullopt);
    if (is_client_) return propose(*waited.peer, waited.proved);
    answer_opening(*waited.peer, waited.proved, *waited.opening);
}

void local_exchange::note_peer_needs_bytes() {
    const std::lock_guard guard{*ours_};
    ours_->identity.peer_needs_bytes = true;
    ours_->wake();
}

void local_exchange::talk_to(session& peer) {
    waiting_.reset();
    peer_ = &peer;
    clc_machine::carrier& way = *this;
    machine_.emplace(fabrics_, way, *ours_, clc_machine::peer_facts{.key = peer.key()});
    step_ = step::talking;
    doubt_ = reason::none;
    verifiers_.clear();
    deadline_.expire_at(clock_now() + answer_limit);
    const std::lock_guard guard{*ours_};
    ours_->upgrade.met_peer();
}

void local_exchange::propose(session& peer, const session::proved_peer& proved) {
    if (awaits_fingerprint({&peer, proved})) return;
    about_.server_net = proved.net;
    about_.attempt = static_cast<std::uint32_t>(random_word());
    talk_to(peer);
    {
        const std::lock_guard guard{*ours_};
        claim_ = proof::make_claim(*ours_, about_.attempt);
    }
    machine_->propose(proved.wants_rdma);
}

void local_exchange::on_opening(session& peer, const message::clc_envelope& envelope) {
    if (asks_for_bytes(envelope.content)) return note_peer_needs_bytes();
    if (verifiers_.size() == max_proofs) verifiers_.pop_front();
    verifiers_.emplace_back(loop_, peer, *ours_, envelope.carrier.about, place_,
                            [this, envelope](session& proved_session, const auto& proved) {
                                answer_opening(proved_session, proved, envelope);
                            });
}

void local_exchange::answer_opening(session& peer, const session::proved_peer& proved,
                                    const message::clc_envelope& envelope) {
    if (proved.net != envelope.carrier.about.client_net)
        return peer.send(message::absent{envelope.carrier.about, 1});
    const auto* declined = std::get_if<clc::decline>(&envelope.content);
    if (declined == nullptr && awaits_fingerprint({&peer, proved, envelope})) return;
    about_ = envelope.carrier.about;
    talk_to(peer);
    if (declined != nullptr) return on_decline(*declined);
    std::unique_lock guard{*ours_};
    // A meeting's secret belongs to the connection itself.
    const bool is_same = place_ || proof::accepts_claim(*ours_, envelope.carrier.evidence, about_.attempt);
    guard.unlock();
    if (!is_same && envelope.carrier.evidence.rests_on == message::claim::basis::none)
        return refuse(reason::short_lived, "the client was closing");
    if (!is_same) return refuse(reason::connection_unproven, other_connection);
    machine_->receive(envelope.content);
}

void local_exchange::on_answer(const clc::message& answer) {
    if (asks_for_bytes(answer)) return note_peer_needs_bytes();
    if (const auto* declined = std::get_if<clc::decline>(&answer)) return on_decline(*declined);
    machine_->receive(answer);
}

void local_exchange::on_decline(const clc::decline& declined) {
    machine_->receive(declined);
    const auto theirs = static_cast<reason>(declined.code);
    // That end has closed, or is changing hands, and its next holder may want a lane.
    if (theirs == reason::short_lived) return search_again();
    if (theirs == reason::connection_unproven)
        return give_up(theirs, "the peer could not match its fingerprint");
    give_up(reason::peer_declined, diag::name_of(theirs), declined.code);
}

void local_exchange::search_again() {
    machine_.reset();
    peer_ = nullptr;
    step_ = step::searching;
    doubt_ = reason::none;
    (is_client_ ? about_.server_net : about_.client_net) = 0;
    deadline_.expire_at(clock_now() + search_time());
    check_wanted();
}

void local_exchange::on_session_closed(session& peer, reason why) {
    const auto uses_peer = [&](const auto& part) { return &part.peer() == &peer; };
    const bool was_involved = std::erase_if(verifiers_, uses_peer) + std::erase_if(provers_, uses_peer) > 0;
    if (waiting_ && waiting_->peer == &peer) waiting_.reset();
    if (peer_ == &peer && !is_done()) search_again();
    if (was_involved || (why == reason::peer_incompatible &&
                         (!is_client_ || !peer_registry::publishers(tuple(), false).empty())))
        doubt_ = why;
}

void local_exchange::on_deadline() {
    if (step_ != step::searching) return refuse(reason::peer_timed_out, "no answer to a CLC message");
    if (waiting_) return stop_waiting_for_fingerprint();
    // The client has found us, and may be opening an RDMA device before it proposes.
    if (std::ranges::any_of(provers_, [](proof::prover& each) { return each.take_echoed(); }))
        return deadline_.expire_at(clock_now() + answer_limit);
    for (const proof::verifier& check : verifiers_) {
        if (check.doubt() != reason::none) doubt_ = check.doubt();
    }
    std::unique_lock guard{*ours_};
    // It has proved its namespace, and will try again when it has something to show.
    const bool peer_is_waiting = ours_->identity.peer_needs_bytes;
    // A client that has declined no longer answers the challenge that its Decline brings.
    if (doubt_ == reason::peer_unproven && discovery::peer_has_refused(*ours_)) doubt_ = reason::none;
    guard.unlock();
    if (peer_is_waiting) return stop_waiting_for_fingerprint();
    if (doubt_ != reason::none && doubt_ != reason::short_lived) {
        return give_up(doubt_,
                       "a process in the run directory has the other end, but we could not pair with it");
    }
    guard.lock();
    if (is_wanted()) discovery::nobody_came(*ours_, !is_among_many_);
    guard.unlock();
    withdraw();
}

/// A connection that is still quiet may yet send what its proof needs.
void local_exchange::stop_waiting_for_fingerprint() {
    std::unique_lock guard{*ours_};
    if (is_wanted() && ours_->upgrade.has_proved_busy()) {
        ours_->on(event::declined{reason::connection_unproven, discovery::lack_of_proof});
    } else if (is_wanted()) {
        ours_->on(event::came_to_rest{});
    }
    guard.unlock();
    withdraw();
}

void local_exchange::transmit(const clc::message& message) {
    if (is_done()) return;
    peer_->send(message::clc_envelope{{about_, is_client_ ? 0U : 1U, 0, std::exchange(claim_, {})}, message});
}

void local_exchange::agreed(std::unique_ptr<stream> lanes, std::uint32_t link_group) {
    std::unique_lock guard{*ours_};
    // A socket that has been reset may share its four-tuple with a newer connection.
    if (is_wanted() && !is_done() && (ours_->socket.can_send() || !ours_->socket.ended())) {
        ours_->on(event::joined{std::move(lanes), link_group});
    } else if (is_wanted()) {
        ours_->on(event::came_to_rest{});
    }
    guard.unlock();
    finish();
}

void local_exchange::refuse(reason why, std::string_view detail) {
    transmit(clc::decline{.code = diag::code_of(why)});
    give_up(why, detail);
}

void local_exchange::give_up(reason why, std::string_view detail, std::uint32_t peer_code) {
    std::unique_lock guard{*ours_};
    if (is_wanted()) ours_->on(event::declined{why, detail, peer_code});
    // A Decline that opens the exchange is lost if the server has yet to prove its sender.
    discovery::tell_peer(*ours_);
    guard.unlock();
    finish();
}

void local_exchange::finish() {
    if (is_done()) return;
    step_ = step::done;
    deadline_.expire_at(never);
    waiting_.reset();
    verifiers_.clear();
    provers_.clear();
    entry_.reset();
    on_done_();
}

}  // namespace usersmc
