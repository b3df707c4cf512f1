#pragma once
#include <list>

#include "core/negotiate/clc_machine.hpp"
#include "core/negotiate/proof.hpp"
#include "core/negotiate/publications.hpp"

namespace usersmc {

/// One search for the other end of a connection on this host: the entry on the registry, the proofs, and the
/// carrying of CLC over the Unix socket to the peer that passes them.
class local_exchange final : private clc_machine::carrier {
public:
    /// `on_done` must not destroy the exchange before the current callback has returned.
    local_exchange(reactor& loop, fabric_set& fabrics, connection& ours, std::uint8_t search,
                   std::optional<clc::meeting> place, publications& published, reactor::callback on_done);
    ~local_exchange() = default;
    local_exchange(const local_exchange&) = delete;
    local_exchange& operator=(const local_exchange&) = delete;
    /// From a pool that children do not get: a burst of connections leaves megabytes of these behind.
    static void* operator new(std::size_t size);
    static void operator delete(void* block) noexcept;

    [[nodiscard]] const four_tuple& tuple() const noexcept { return about_.tuple; }
    [[nodiscard]] bool is_client() const noexcept { return is_client_; }
    [[nodiscard]] bool is_done() const noexcept { return step_ == step::done; }
    [[nodiscard]] bool is_for(const connection& some, std::uint8_t search) const noexcept {
        return ours_.get() == &some && search_ == search && !is_done();
    }
    /// A search can have two exchanges: one by its four-tuple, and one by its sequence numbers.
    [[nodiscard]] bool is_by_sequence() const noexcept { return place_ && !ours_->rendezvous_token; }
    [[nodiscard]] bool is_searching() const noexcept { return step_ == step::searching; }
    /// Whether this end would take up a new proof or Proposal for `about`.
    [[nodiscard]] bool is_open_to(const message::subject& about) const noexcept;
    /// Whether `about` belongs to the CLC exchange that is under way with `peer`.
    [[nodiscard]] bool is_talking(const session& peer, const message::subject& about) const noexcept;

    /// `peer` has published the other end, or has said so itself.
    void meet(session& peer);
    /// `peer` has published the family of the other end, and may or may not hold it.
    void ask(session& peer);
    /// Records why a publisher could not be reached, in case no other turns up.
    void note_failure(diag::reason why) noexcept { doubt_ = why; }
    /// Ends the search if the connection no longer wants it, and goes on if its fingerprint has come.
    void check_wanted();
    void on_challenge(session& peer, const message::challenge& challenge);
    /// The check whose messages carry `attempt`, or null.
    proof::verifier* verifier_for(const session& peer, std::uint32_t attempt) noexcept;
    void on_absent(session& peer, const message::subject& about);
    /// Somebody else has claimed one of the ends, so the sequence numbers are not used again.
    void distrust(std::string_view detail);
    void withdraw();
    /// The client's first message, a Proposal or a Decline.
    void on_opening(session& peer, const message::clc_envelope& envelope);
    void on_answer(const clc::message& answer);
    void on_session_closed(session& peer, diag::reason why);

private:
    enum class step { searching, talking, done };

    /// A peer that has proved its namespace, and waits for this end's fingerprint.
    struct waiting_peer {
        session* peer;
        session::proved_peer proved;
        /// A client's.
        std::optional<message::clc_envelope> opening;
    };

    void transmit(const clc::message& message) override;
    void agreed(std::unique_ptr<stream> lanes, std::uint32_t link_group) override;
    void refuse(diag::reason why, std::string_view detail) override;

    /// With the connection locked.
    [[nodiscard]] bool is_wanted() const noexcept;
    /// The same. Whether this end has its part of the fingerprint, or needs none.
    [[nodiscard]] bool is_ready() const noexcept { return place_ || ours_->identity.is_known(); }
    /// Returns whether the peer has to wait.
    bool awaits_fingerprint(const waiting_peer& candidate);
    void resume();
    void stop_waiting_for_fingerprint();
    void note_peer_needs_bytes();
    void talk_to(session& peer);
    void propose(session& peer, const session::proved_peer& proved);
    void answer_opening(session& peer, const session::proved_peer& proved,
                        const message::clc_envelope& envelope);
    void on_decline(const clc::decline& declined);
    void search_again();
    void on_deadline();
    void give_up(diag::reason why, std::string_view detail, std::uint32_t peer_code = 0);
    void finish();

    reactor& loop_;
    fabric_set& fabrics_;
    ref<connection> ours_;
    const flow ends_;
    const bool is_client_;
    const std::uint8_t search_;
    const std::optional<clc::meeting> place_;

    reactor::callback on_done_;
    message::subject about_;
    std::optional<publications::entry> entry_;
    /// Among so many connections the peer's stamp may be gone, so its silence does not show that it is plain.
    bool is_among_many_;
    step step_ = step::searching;
    diag::reason doubt_ = diag::reason::none;
    session* peer_ = nullptr;
    std::optional<waiting_peer> waiting_;
    message::claim claim_;
    std::list<proof::verifier> verifiers_;
    std::list<proof::prover> provers_;
    std::optional<clc_machine> machine_;
    timer deadline_;
};

}  // namespace usersmc
