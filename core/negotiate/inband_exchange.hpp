#pragma once
#include <map>

#include "base/hidden_fd.hpp"
#include "core/connection/clc_phase.hpp"
#include "core/connection/connection.hpp"
#include "core/negotiate/clc_machine.hpp"

namespace usersmc {

/// The control thread's part in one CLC exchange on the connection's own stream: it keeps the time, and
/// carries CLC between the connection's clc_phase and a clc_machine.
class inband_exchange final : private clc_machine::carrier {
public:
    /// `ours` is locked, and in its CLC phase. `on_due` asks for a call of `advance`.
    inband_exchange(reactor& loop, fabric_set& fabrics, connection& ours, reactor::callback on_due);
    /// Leaves what is left of the exchange to the program's threads.
    ~inband_exchange();
    inband_exchange(const inband_exchange&) = delete;
    inband_exchange& operator=(const inband_exchange&) = delete;

    /// Does what is due. False once the CLC phase is over.
    bool advance();
    /// Whether it may still take a place in a link group.
    [[nodiscard]] bool is_pending() const noexcept { return is_pending_; }

private:
    void transmit(const clc::message& message) override;
    void agreed(std::unique_ptr<stream> lanes, std::uint32_t link_group) override;
    void refuse(diag::reason why, std::string_view detail) override;

    /// Runs `act` on the CLC phase, with the connection locked, unless the exchange has been decided.
    template <class Action>
    void with_clc_phase(Action act);
    void open();
    void take_turn(const inband::frame& turn);
    void answer_greeting(const clc::meeting& place);
    clc_machine& machine();
    void join_if_agreed();

    fabric_set& fabrics_;
    ref<connection> ours_;
    const bool is_client_;
    const bool is_kernel_;
    bool has_opened_ = false;
    bool is_pending_ = true;
    std::optional<clc_machine> machine_;
    /// From the fabric's success until the peer has agreed too.
    std::unique_ptr<stream> lanes_;
    std::uint32_t link_group_ = 0;
    timer due_;
};

/// Every in-band exchange of the process.
class inband_exchanges {
public:
    /// Past this many, a connection gets a Decline at once.
    static constexpr std::size_t most_pending = 256;

    inband_exchanges(reactor& loop, fabric_set& fabrics) noexcept : loop_{loop}, fabrics_{fabrics} {}
    /// Starts, advances or ends the exchange of `ours`, whichever its state calls for.
    void follow(connection& ours);
    void drop_all() noexcept { exchanges_.clear(); }

private:
    bool watch(connection& ours);
    void advance(connection* ours);
    void on_readable();

    reactor& loop_;
    fabric_set& fabrics_;
    /// An epoll set of our own: unlike a watch, it neither keeps a socket open nor minds its number changing.
    hidden_fd sockets_;
    std::optional<fd_watch> watch_;
    std::map<connection*, std::unique_ptr<inband_exchange>> exchanges_;
    std::size_t pending_ = 0;
};

}  // namespace usersmc
