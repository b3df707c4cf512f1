#pragma once
#include <map>
#include <memory>

#include "core/negotiate/control_socket.hpp"
#include "core/negotiate/descriptor_budget.hpp"
#include "core/negotiate/local_exchange.hpp"

namespace usersmc {

/// Same-host negotiation: keeps the sessions with peer processes, and passes their messages to the
/// exchanges and the fabrics.
class rendezvous final : session_listener, public shm::note_sender {
public:
    /// `fabrics` need not be constructed yet. `on_call` hears of each caller at the control socket. Throws
    /// setup_failure.
    rendezvous(reactor& loop, fabric_set& fabrics, reactor::callback on_call);
    ~rendezvous();

    /// Starts or ends the search for `ours`, whichever its phase calls for.
    void follow(connection& ours);
    /// Ends every search, as the first step of a teardown.
    void drop_exchanges() noexcept;

    void send_note(std::uint64_t peer_key, const shm::note& note, int fd) override;
    std::uint32_t peer_pid(std::uint64_t peer_key) override;

private:
    /// Which of the processes that have published the other end a search turns to.
    enum class whom { all, strangers, confined };

    void accept_peer();
    bool admits_peer();
    void note_refusal();
    void reap();
    session& add_session(hidden_fd socket, std::optional<process_token> dialled);
    session* known_session(process_token token);
    session* session_with(process_token token, local_exchange& wanting);
    void look(local_exchange& exchange, whom wanted);
    void ask_family(local_exchange& exchange, whom wanted);
    bool is_among(whom wanted, process_token token);
    void look_again(whom wanted);
    /// A confined process cannot dial, so whoever came before it has to keep looking.
    void watch_for_confined();
    /// For want of descriptors. `peer_code` is set if it is the peer that has none.
    void go_without(local_exchange& exchange, diag::reason why, std::string_view detail,
                    std::uint32_t peer_code);
    /// Starts an exchange if it `may_start` and there is none, and ends those that are no longer wanted.
    void follow(connection& ours, std::uint8_t search, const std::optional<clc::meeting>& place,
                const four_tuple& tuple, bool may_start);
    void start(connection& ours, std::uint8_t search, const std::optional<clc::meeting>& place,
               const four_tuple& tuple);
    void meet(local_exchange& exchange, session& peer);
    /// Ends an exchange by sequence numbers for which two processes claim the same end.
    static bool is_contested(local_exchange& exchange);
    /// Our ends of `tuple` on the given side; several if we hold it in several namespaces.
    std::vector<local_exchange*> exchanges_for(const four_tuple& tuple, bool is_client);
    proof::verifier* find_verifier(const session& peer, std::uint32_t attempt);

    void on_message(session& from, const message::body& body, hidden_fd fd) override;
    void on_closed(session& closed, diag::reason why) override;
    bool may_pass_descriptor() override;
    static void handle(session& from, const message::hello& hello);
    void handle(session& from, const message::invite& invite);
    void handle(session& from, const message::inquiry& inquiry);
    void handle(session& from, const message::challenge& challenge);
    void handle(session& from, const message::nonce_port& offer);
    void handle(session& from, const message::nonce_echo& echo);
    void handle(session& from, const message::absent& absent);
    void handle(session& from, const message::clc_envelope& envelope);

    reactor& loop_;
    fabric_set& fabrics_;
    reactor::callback on_call_;
    control_socket control_socket_;
    std::optional<fd_watch> accept_watch_;
    timer accept_retry_;
    std::uint64_t last_key_ = 0;
    std::map<std::uint64_t, std::unique_ptr<session>> sessions_;
    publications published_;
    std::multimap<four_tuple, std::unique_ptr<local_exchange>> exchanges_;
    std::vector<four_tuple> finished_;
    timer reaper_;
    descriptor_budget budget_;
    /// The one session, if it is still there, that is kept only until its first message.
    std::uint64_t unadmitted_key_ = 0;
    struct search_state {
        ref<connection> ours;
        bool has_found = false;
    };
    /// One for each of `exchanges_`.
    std::map<local_exchange*, search_state> searches_;
    duration look_pause_{};
    timer confined_timer_;
    timer refusal_timer_;
    /// An upper bound, exact as of `flight_counted_`.
    long in_flight_ = 0;
    instant flight_counted_{};
    timer status_timer_;
};

}  // namespace usersmc
