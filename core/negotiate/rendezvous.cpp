#include "core/negotiate/rendezvous.hpp"

#include "core/diag/log.hpp"
#include "core/diag/status_file.hpp"
#include "core/negotiate/meeting.hpp"
#include "core/negotiate/translation.hpp"

namespace usersmc {
namespace {

using diag::reason;
constexpr std::size_t max_sessions = 8192;
constexpr std::size_t max_exchanges = 32768;
constexpr duration descriptor_retry = 100ms;
constexpr duration first_look_pause = 2ms;
constexpr duration longest_look_pause = 64ms;
/// How far the status file may lag behind a process that has connections to serve.
constexpr duration status_lag = 500ms;

}  // namespace

rendezvous::rendezvous(reactor& loop, fabric_set& fabrics, reactor::callback on_call)
    : loop_{loop},
      fabrics_{fabrics},
      on_call_{std::move(on_call)},
      accept_retry_{
          loop, [this] { accept_watch_.emplace(loop_, control_socket::fd(), [this] { accept_peer(); }); }},
      reaper_{loop, [this] { reap(); }},
      confined_timer_{loop,
                      [this] {
                          look_again(whom::confined);
                          look_pause_ = std::min(2 * look_pause_, longest_look_pause);
                          watch_for_confined();
                      }},
      refusal_timer_{loop, [this] { look_again(whom::strangers); }},
      status_timer_{loop, [this] {
                        if (!diag::status_file::refresh()) status_timer_.expire_at(clock_now() + status_lag);
                    }} {
    accept_retry_.expire_at(instant{});
}

rendezvous::~rendezvous() = default;

void rendezvous::drop_exchanges() noexcept {
    searches_.clear();
    exchanges_.clear();
}

void rendezvous::reap() {
    for (const four_tuple& tuple : std::exchange(finished_, {})) {
        for (auto [at, end] = exchanges_.equal_range(tuple); at != end;) {
            if (at->second->is_done()) searches_.erase(at->second.get());
            at = at->second->is_done() ? exchanges_.erase(at) : std::next(at);
        }
    }
}

bool rendezvous::admits_peer() {
    return sessions_.size() < max_sessions && budget_.admits_peer();
}

void rendezvous::note_refusal() {
    // The registry says which connection the caller came for.
    if (refusal_timer_.deadline() == never) refusal_timer_.expire_at(clock_now() + first_look_pause);
}

void rendezvous::accept_peer() {
    on_call_();
    const bool is_admitted = admits_peer();
    long error = 0;
    hidden_fd socket = control_socket::accept(error);
    if (socket && is_admitted) {
        add_session(std::move(socket), std::nullopt);
    } else if (socket && !sessions_.contains(unadmitted_key_)) {
        // It may have come only to say that it has no room either.
        unadmitted_key_ = add_session(std::move(socket), std::nullopt).key();
    } else if (error >= 0) {
        note_refusal();
    }
    if (error < 0 && error != -EAGAIN) {
        // With no descriptor to accept into, the control socket would stay readable and this thread would
        // spin.
        accept_watch_.reset();
        accept_retry_.expire_at(clock_now() + descriptor_retry);
    }
}

session& rendezvous::add_session(hidden_fd socket, std::optional<process_token> dialled) {
    const std::uint64_t key = ++last_key_;
    session_listener& listener = *this;
    auto added = std::make_unique<session>(loop_, listener, std::move(socket), key,
                                           dialled.value_or(control_socket::token()), dialled.has_value());
    added->peer_token = dialled;
    budget_.peer_came(key);
    return *sessions_.emplace(key, std::move(added)).first->second;
}

session* rendezvous::known_session(process_token token) {
    for (const auto& [key, known] : sessions_) {
        if (known->peer_token == token) return known.get();
    }
    return nullptr;
}

session* rendezvous::session_with(process_token token, local_exchange& wanting) {
    if (session* known = known_session(token)) return known;
    long error = -EMFILE;
    hidden_fd socket = admits_peer() ? control_socket::dial(token, error) : hidden_fd{};
    if (!socket) {
        if (error == -EMFILE) wanting.note_failure(reason::no_descriptors);
        if (error == -EACCES || error == -ENOENT) wanting.note_failure(reason::run_directory_unusable);
        return nullptr;
    }
    session& dialled = add_session(std::move(socket), token);
    dialled.send(message::hello{control_socket::token()});
    return &dialled;
}

std::vector<local_exchange*> rendezvous::exchanges_for(const four_tuple& tuple, bool is_client) {
    std::vector<local_exchange*> found;
    for (auto [at, end] = exchanges_.equal_range(tuple); at != end; ++at) {
        if (at->second->is_client() == is_client && !at->second->is_done()) found.push_back(at->second.get());
    }
    return found;
}

void rendezvous::follow(connection& ours) {
    if (status_timer_.deadline() == never) status_timer_.expire_at(clock_now() + status_lag);
    std::unique_lock guard{ours};
    if (ours.is_remote) return;
    const bool is_seeking = ours.is<state::seeking>();
    const std::uint8_t search = ours.upgrade.search_number();
    const four_tuple tuple = meeting::tuple_of(ours);
    const auto in_band = ours.rendezvous_token ? std::optional{*ours.rendezvous_token} : std::nullopt;
    const std::optional<clc::meeting> by_sequence = translation::meeting_of(ours);
    const bool needs_no_tuple =
        is_seeking && by_sequence && translation::is_peer_at(*by_sequence, ours.socket.is_client());
    guard.unlock();
    follow(ours, search, in_band, tuple, is_seeking && !needs_no_tuple);
    if (by_sequence) follow(ours, search, by_sequence, meeting::tuple_named(*by_sequence), is_seeking);
}

void rendezvous::follow(connection& ours, std::uint8_t search, const std::optional<clc::meeting>& place,
                        const four_tuple& tuple, bool may_start) {
    bool is_served = false;
    for (local_exchange* exchange : exchanges_for(tuple, ours.socket.is_client())) {
        exchange->check_wanted();
        is_served = is_served || exchange->is_for(ours, search);
    }
    if (may_start && !is_served) start(ours, search, place, tuple);
}

void rendezvous::start(connection& ours, std::uint8_t search, const std::optional<clc::meeting>& place,
                       const four_tuple& tuple) {
    if (exchanges_.size() >= max_exchanges) {
        const std::lock_guard guard{ours};
        if (ours.is<state::seeking>())
            ours.on(event::declined{reason::memory, "too many handshakes at once"});
        return;
    }
    auto made =
        std::make_unique<local_exchange>(loop_, fabrics_, ours, search, place, published_, [this, tuple] {
            finished_.push_back(tuple);
            reaper_.expire_at(instant{});
        });
    local_exchange& exchange = *exchanges_.emplace(tuple, std::move(made))->second;
    // Each end publishes before it looks, so the later one finds the earlier.
    searches_[&exchange].ours = ref{ours};
    look(exchange, whom::all);
    look_pause_ = first_look_pause;
    if (!searches_[&exchange].has_found) watch_for_confined();
}

void rendezvous::look(local_exchange& exchange, whom wanted) {
    bool& has_found = searches_[&exchange].has_found;
    std::optional<process_token> unaffordable;
    for (const process_token token : peer_registry::publishers(exchange.tuple(), !exchange.is_client())) {
        if (!is_among(wanted, token)) continue;
        if (known_session(token) == nullptr && !admits_peer()) {
            unaffordable = token;
        } else if (session* peer = session_with(token, exchange)) {
            has_found = true;
            meet(exchange, *peer);
        }
    }
    if (!has_found && !unaffordable) ask_family(exchange, wanted);
    if (has_found || !unaffordable) return;
    const message::absent regret{{.tuple = exchange.tuple()}, exchange.is_client() ? 0U : 1U};
    control_socket::leave_message(*unaffordable, message::encode(regret));
    go_without(exchange, reason::no_descriptors,
               "another peer would exceed the library's share of the open-file limit", 0);
}

bool rendezvous::is_contested(local_exchange& exchange) {
    const auto has_two = [&](bool client) {
        return peer_registry::publishers(exchange.tuple(), client).size() > 1;
    };
    if (!exchange.is_by_sequence() || (!has_two(true) && !has_two(false))) return false;
    exchange.distrust("two processes claim one end of the connection");
    return true;
}

void rendezvous::meet(local_exchange& exchange, session& peer) {
    if (exchange.is_done() || is_contested(exchange)) return;
    if (exchange.is_by_sequence() && exchange.is_client()) {
        // One Proposal at a time, so that both ends join by the same.
        connection& ours = *searches_[&exchange].ours;
        for (local_exchange* other : exchanges_for(meeting::tuple_of(ours), true)) {
            if (searches_[other].ours.get() != &ours) continue;
            if (!other->is_searching()) return;
            other->withdraw();
        }
    }
    exchange.meet(peer);
}

void rendezvous::ask_family(local_exchange& exchange, whom wanted) {
    const four_tuple family = publications::family_of(exchange.tuple());
    if (family == exchange.tuple()) return;
    for (const process_token token : peer_registry::publishers(family, !exchange.is_client())) {
        if (!is_among(wanted, token)) continue;
        if (session* peer = session_with(token, exchange)) exchange.ask(*peer);
    }
}

bool rendezvous::is_among(whom wanted, process_token token) {
    return wanted == whom::all ||
           (wanted == whom::strangers ? known_session(token) == nullptr : peer_registry::is_confined(token));
}

void rendezvous::look_again(whom wanted) {
    for (const auto& [exchange, known] : searches_) {
        if (!exchange->is_done() && (wanted == whom::all || !known.has_found)) look(*exchange, wanted);
    }
}

void rendezvous::watch_for_confined() {
    const instant due = clock_now() + look_pause_;
    if (due >= confined_timer_.deadline() || !peer_registry::has_confined()) return;
    const auto is_alone = [](const auto& entry) {
        return !entry.first->is_done() && !entry.second.has_found;
    };
    if (std::ranges::any_of(searches_, is_alone)) confined_timer_.expire_at(due);
}

void rendezvous::go_without(local_exchange& exchange, reason why, std::string_view detail,
                            std::uint32_t peer_code) {
    connection& ours = *searches_[&exchange].ours;
    std::unique_lock guard{ours};
    if (ours.is<state::seeking>() && exchange.is_for(ours, ours.upgrade.search_number()))
        ours.on(event::declined{why, detail, peer_code});
    guard.unlock();
    exchange.check_wanted();
}

void rendezvous::on_message(session& from, const message::body& body, hidden_fd fd) {
    if (from.key() == unadmitted_key_) {
        from.fail(reason::none);
        if (!std::holds_alternative<message::absent>(body)) return note_refusal();
    }
    std::visit(
        [&]<class Message>(const Message& content) {
            if constexpr (std::is_same_v<Message, shm::note>) {
                if (content.what == shm::note::kind::bell && content.index == control_bell) {
                    budget_.peer_settled(from.key());
                } else if (content.what == shm::note::kind::bell && !descriptor_budget::allows_luxury()) {
                    fd.reset();
                }
                // Only a proved peer may make us map its memory.
                if (from.proved.empty() ||
                    !fabrics_.shared_memory().on_note(from.key(), content, std::move(fd))) {
                    from.fail(reason::peer_protocol_error);
                }
            } else {
                this->handle(from, content);
            }
        },
        body);
}

void rendezvous::handle(session& from, const message::hello& hello) {
    if (!from.peer_token) from.peer_token = hello.token;
}

void rendezvous::handle(session& from, const message::invite& invite) {
    for (local_exchange* exchange : exchanges_for(invite.about.tuple, true)) {
        // Both may have dialled at once. Keeping to the older session keeps the pair in one link group.
        session* oldest = from.peer_token ? session_with(*from.peer_token, *exchange) : nullptr;
        meet(*exchange, oldest != nullptr ? *oldest : from);
    }
}

void rendezvous::handle(session& from, const message::inquiry& inquiry) {
    for (local_exchange* exchange : exchanges_for(inquiry.about.tuple, false)) exchange->meet(from);
}

void rendezvous::handle(session& from, const message::challenge& challenge) {
    bool is_ours = false;
    for (local_exchange* exchange : exchanges_for(challenge.about.tuple, challenge.to_client != 0)) {
        if (!exchange->is_open_to(challenge.about)) continue;
        exchange->on_challenge(from, challenge);
        is_ours = true;
    }
    if (!is_ours) from.send(message::absent{challenge.about, challenge.to_client == 0 ? 1U : 0U});
}

proof::verifier* rendezvous::find_verifier(const session& peer, std::uint32_t attempt) {
    for (const auto& [tuple, exchange] : exchanges_) {
        if (proof::verifier* check = exchange->verifier_for(peer, attempt)) return check;
    }
    return nullptr;
}

void rendezvous::handle(session& from, const message::nonce_port& offer) {
    if (proof::verifier* check = find_verifier(from, offer.attempt)) check->on_port(offer);
}

void rendezvous::handle(session& from, const message::nonce_echo& echo) {
    for (const auto& [tuple, exchange] : exchanges_) {
        proof::verifier* check = exchange->verifier_for(from, echo.attempt);
        if (check == nullptr) continue;
        if (exchange->is_by_sequence() && !check->expects(echo))
            return exchange->distrust("a process claimed the other end with the wrong sequence numbers");
        return check->on_echo(echo);
    }
}

void rendezvous::handle(session& from, const message::absent& absent) {
    for (local_exchange* exchange : exchanges_for(absent.about.tuple, absent.to_client != 0)) {
        if (from.peer_token) {
            exchange->on_absent(from, absent.about);
        } else {
            // It has dialled for this one message, without a hello: see `look`.
            go_without(*exchange, reason::peer_declined, diag::name_of(reason::no_descriptors),
                       diag::code_of(reason::no_descriptors));
        }
    }
}

void rendezvous::handle(session& from, const message::clc_envelope& envelope) {
    const message::subject& about = envelope.carrier.about;
    const bool to_client = envelope.carrier.to_client != 0;
    const bool is_decline = std::holds_alternative<clc::decline>(envelope.content);
    const bool is_proposal = std::holds_alternative<clc::proposal>(envelope.content);
    const std::vector<local_exchange*> candidates = exchanges_for(about.tuple, to_client);
    for (local_exchange* exchange : candidates) {
        if (exchange->is_talking(from, about)) return exchange->on_answer(envelope.content);
    }
    for (local_exchange* exchange : candidates) {
        if (!to_client && (is_proposal || is_decline) && exchange->is_open_to(about)) {
            return is_contested(*exchange) ? void() : exchange->on_opening(from, envelope);
        }
    }
    if (is_proposal) {
        from.send(message::absent{about, 1});
    } else if (to_client && !is_decline) {
        from.send(
            message::clc_envelope{{about, 0}, clc::decline{.code = diag::code_of(reason::short_lived)}});
    }
}

void rendezvous::on_closed(session& closed, reason why) {
    static constinit diag::rate_limiter limit;
    if (why != reason::none) {
        diag::log(limit, diag::level::warn, "peer_dropped", 0, "process ", closed.credentials().pid, ": ",
                  diag::name_of(why));
    }
    for (const auto& [tuple, exchange] : exchanges_) exchange->on_session_closed(closed, why);
    fabrics_.peer_gone(closed.key());
    if (closed.peer_token) control_socket::remove_if_stale(*closed.peer_token);
    budget_.peer_settled(closed.key());
    const std::optional<process_token> token = closed.peer_token;
    sessions_.erase(closed.key());
    // Both dialled at once, and the peer had room for only one session.
    if (token && known_session(*token) != nullptr) look_again(whom::all);
}

bool rendezvous::may_pass_descriptor() {
    const long most = descriptor_budget::most_in_flight();
    if (const instant now = clock_now(); in_flight_ >= most && now - flight_counted_ > 1ms) {
        flight_counted_ = now;
        in_flight_ = 0;
        for (const auto& [key, known] : sessions_) in_flight_ += known->descriptors_in_flight();
    }
    if (in_flight_ >= most) return false;
    ++in_flight_;
    return true;
}

void rendezvous::send_note(std::uint64_t peer_key, const shm::note& note, int fd) {
    if (const auto found = sessions_.find(peer_key); found != sessions_.end()) found->second->send(note, fd);
}

std::uint32_t rendezvous::peer_pid(std::uint64_t peer_key) {
    const auto found = sessions_.find(peer_key);
    return found == sessions_.end() ? 0 : static_cast<std::uint32_t>(found->second->credentials().pid);
}

}  // namespace usersmc
