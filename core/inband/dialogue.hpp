#pragma once
#include <string_view>

#include "base/clock.hpp"
#include "core/diag/reason.hpp"
#include "core/inband/framing.hpp"

namespace usersmc::inband {

/// A server greets only a connection that is younger than this, and so surely has a client still waiting.
inline constexpr duration greeting_age_limit = 2s;
inline constexpr duration greeting_wait = 3s;
/// For each later step, ours or the peer's. Under Linux's 6 s, so that our Decline comes before its reset.
inline constexpr duration step_limit = 5s;

struct verdict {
    enum class outcome : std::uint8_t {
        lanes,
        /// Both ends go on in their common run directory.
        same_host,
        tcp,
        /// The stream cannot be told from CLC any more.
        reset,
    };
    outcome result;
    diag::reason why = diag::reason::none;
    /// A literal. Empty after `dialogue::decline`, whose caller knows better.
    std::string_view detail;
    std::uint32_t peer_code = 0;
};

/// One end of the CLC exchange at the start of a TCP stream: whose turn it is, how long that may take, and
/// where CLC ends and the program's bytes begin. No I/O, clock or allocation.
///
/// With a kernel peer this is the RFC's exchange. Between usersmc ends the server greets first, so that no
/// Proposal waits in a queue that a plain program may inherit; and each end closes with exactly one last
/// message (agreed, meet or a Decline), so that two which cross are both consumed.
class dialogue {
public:
    class output {
    public:
        virtual void write(std::span<const std::byte> bytes) noexcept = 0;
        /// Whether the program has sent nothing yet, so that a message would still come first.
        virtual bool is_pristine() noexcept = 0;
        /// For a client that has sent nothing: the time since it connected.
        virtual duration age() noexcept { return {}; }
        /// Asked for only when it is going to be sent.
        virtual clc::card own_card() noexcept { return {}; }
        /// The peer's greeting or card has come.
        virtual void on_introduction(const clc::signal& /*theirs*/) noexcept {}

    protected:
        ~output() = default;
    };
    struct step {
        std::size_t consumed = 0;
        /// The greeting, Proposal, Accept or Confirm that makes it our turn.
        std::optional<frame> turn;
    };

    /// A kernel's client, and a usersmc's server, begin with the turn.
    dialogue(output& socket, bool is_client, bool kernel_peer, instant now) noexcept;

    /// `input` is untrusted and starts at the first unconsumed byte; `ended` says that no more will come.
    /// Consumes one whole message or nothing, so call again while it consumes.
    [[nodiscard]] step advance(std::span<const std::byte> input, bool ended, instant now) noexcept;

    /// Our turn. These are ignored once there is a verdict.
    void greet(const clc::meeting& place, instant now) noexcept;
    void send(const clc::message& message, instant now) noexcept;
    void agree(instant now) noexcept;
    void meet(instant now) noexcept;
    void decline(diag::reason why) noexcept;
    /// At any time: declines now, or at our next turn if a kernel could miss the Decline. Does nothing once a
    /// kernel may have gone on to its lane.
    void withdraw(diag::reason why) noexcept;

    /// After the verdict: another holder of the socket has read the rest.
    void stop_listening() noexcept;

    /// Once there is one, the program may send. It changes only to `reset`.
    [[nodiscard]] const std::optional<verdict>& result() const noexcept { return verdict_; }
    [[nodiscard]] bool has_spoken() const noexcept { return has_spoken_; }
    /// The peer may still send CLC. Once there is a verdict and this is false, the program may receive.
    [[nodiscard]] bool is_listening() const noexcept { return listening_; }
    /// Whether a message is sure to come, unless the peer has ended; otherwise it only might.
    [[nodiscard]] bool is_owed_message(instant now) const noexcept {
        return listening_ && !gave_up_unseen() && (has_heard_ || now < unanswered_at_);
    }
    /// When to call `advance` even if nothing has arrived.
    [[nodiscard]] instant deadline() const noexcept { return std::min(step_deadline_, frame_deadline_); }

private:
    enum class due : std::uint8_t { nothing, greeting, proposal, accept, confirm };
    using last_word = verdict::outcome;

    step on_whole(const frame& head, instant now) noexcept;
    /// Whether it is ours to answer.
    bool on_due_message(const frame& head, instant now) noexcept;
    void on_greeting(const clc::signal& greeting) noexcept;
    void on_last_word(last_word word, std::uint32_t code) noexcept;
    void on_end_of_clc(std::string_view detail) noexcept;
    void on_timeout() noexcept;
    void give_up(diag::reason why, std::string_view detail) noexcept;
    void say_last_word(last_word word, instant now) noexcept;
    void write_decline(diag::reason why) noexcept;
    void await(due next, instant deadline) noexcept;
    void conclude(const verdict& reached) noexcept;
    void fail(diag::reason why, std::string_view detail) noexcept;
    [[nodiscard]] bool is_stale_greeting(const frame& head, std::span<const std::byte> input) const noexcept;
    [[nodiscard]] bool is_due(const frame& head) const noexcept;
    [[nodiscard]] bool peer_may_be_plain() const noexcept;
    [[nodiscard]] bool gave_up_unseen() const noexcept { return is_client_ && verdict_ && !has_spoken_; }

    output& socket_;
    bool is_client_;
    bool kernel_peer_;
    bool listening_ = true;
    bool has_spoken_ = false;
    bool has_heard_ = false;
    /// The peer's greeting or card has shown a release that we can talk to.
    bool is_introduced_ = false;
    /// A Confirm has gone one way or the other.
    bool confirmed_ = false;
    /// A kernel client does not read TCP again after a later contact's Confirm.
    bool kernel_has_gone_on_ = false;
    diag::reason withdrawn_for_ = diag::reason::none;
    due due_ = due::nothing;
    /// Of our Decline. Every peer reads v1.
    clc::version version_ = clc::version::v1;
    std::optional<last_word> ours_;
    std::optional<last_word> theirs_;
    std::optional<verdict> verdict_;
    /// When a greeting that we have followed with a Decline will get no answer any more.
    instant unanswered_at_ = never;
    instant step_deadline_ = never;
    instant frame_deadline_ = never;
};

}  // namespace usersmc::inband
