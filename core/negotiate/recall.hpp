#pragma once
#include "base/hidden_fd.hpp"
#include "core/inband/framing.hpp"
#include "core/negotiate/clc_machine.hpp"

namespace usersmc {

/// One later negotiation with a peer on another host, over a TCP connection of its own to the peer's
/// call_port. The program's stream never carries a byte of it.
///
/// The port speaks first, with the token of its card, so a program that has since got its number is sent
/// nothing. Each side then proves that it knows the secret of the connection's greeting, and CLC follows.
class recall final : private clc_machine::carrier {
public:
    enum class outcome : std::uint8_t {
        joined,
        declined,
        /// The peer's port did not answer.
        missed,
        /// It did, but not for the connection.
        turned_away,
        /// It has no connection, or has given way to a call in the other direction.
        void_call,
    };
    class owner {
    public:
        /// The end of that name and side, or null.
        virtual connection* find(const clc::meeting& place, bool is_client) = 0;
        /// A proven call has come for `ours`. Returns whether it is the one to go on.
        virtual bool admit(connection& ours, const clc::card& caller, instant since) = 0;
        /// Must not destroy it before the current callback has returned.
        virtual void on_done(recall& call, outcome how) = 0;

    protected:
        ~owner() = default;
    };

    /// Calls the peer of `ours`, which is seeking, on a socket from `dial`; or with none takes a call that
    /// has come to a port.
    recall(reactor& loop, fabric_set& fabrics, owner& home, hidden_fd socket, connection* ours);
    /// Empty on failure.
    static hidden_fd dial(const flow& ends, std::uint16_t port) noexcept;

    /// Null until a call that has come is admitted.
    [[nodiscard]] connection* subject() const noexcept { return ours_.get(); }
    [[nodiscard]] bool is_outgoing() const noexcept { return is_outgoing_; }
    [[nodiscard]] bool is_talking() const noexcept { return step_ == step::talking; }
    [[nodiscard]] bool is_done() const noexcept { return step_ == step::done; }
    /// With the connection locked.
    [[nodiscard]] bool is_wanted() const noexcept;
    void finish(outcome how);

private:
    /// What it waits for.
    enum class step : std::uint8_t { hello, call, answer, talking, done };

    void transmit(const clc::message& message) override;
    void agreed(std::unique_ptr<stream> lanes, std::uint32_t link_group) override;
    void refuse(diag::reason why, std::string_view detail) override;

    void on_readable();
    void on_frame(const inband::frame& frame);
    void on_hello(const clc::signal& hello);
    void on_call(const clc::signal& call);
    void attach(connection& ours);
    void begin_talking();
    void give_up(diag::reason why, std::string_view detail, std::uint32_t peer_code = 0);
    void write(const clc::packet& packet) noexcept;
    /// A signal with the proof that only the given end of the connection can make, and only on this call.
    [[nodiscard]] clc::signal proven(clc::signal::type kind, const clc::meeting& place, bool from_client,
                                     const clc::card& card) const noexcept;

    fabric_set& fabrics_;
    owner& owner_;
    hidden_fd socket_;
    const bool is_outgoing_;
    const instant began_ = clock_now();
    step step_;
    /// The port's: its name is the nonce.
    clc::signal hello_{clc::signal::type::hello};
    ref<connection> ours_;
    std::uint8_t search_ = 0;
    remote_peer peer_;
    bool is_client_ = false;
    bool is_confirmed_ = false;
    std::vector<std::byte> input_;
    std::optional<clc_machine> machine_;
    std::optional<fd_watch> watch_;
    timer deadline_;
};

}  // namespace usersmc
