#pragma once
#include <map>

#include "base/hidden_fd.hpp"
#include "core/negotiate/fabric_set.hpp"
#include "core/socket/af_smc_stream.hpp"
#include "core/socket/clc_phase.hpp"
#include "core/socket/connection.hpp"

namespace usersmc {

/// The control thread's part in one CLC exchange on the connection's own stream: it keeps the time, and
/// passes the turns of the connection's `hold` to the RDMA fabric.
class inband_exchange final : public clc_exchange, private kernel_exchange {
public:
    /// `ours` is locked, and held. `on_due` asks for a call of `advance`.
    inband_exchange(reactor& loop, fabric_set& fabrics, connection& ours, reactor::callback on_due);
    /// Leaves what is left of the exchange to the program's threads.
    ~inband_exchange();
    inband_exchange(const inband_exchange&) = delete;
    inband_exchange& operator=(const inband_exchange&) = delete;

    /// Does what is due. False once the CLC phase is over.
    bool advance();
    /// Whether it may still take a place in a link group.
    [[nodiscard]] bool is_pending() const noexcept { return is_pending_; }

    [[nodiscard]] const flow& connection_flow() const noexcept override { return ends_; }
    [[nodiscard]] std::uint64_t peer_key() const noexcept override { return 0; }
    kernel_exchange* with_kernel() noexcept override { return is_kernel_ ? this : nullptr; }
    channel_host& host() noexcept override { return *ours_; }
    void send(const clc::message& message) override;
    void succeed(std::unique_ptr<channel> lanes, diag::mode mode, std::uint32_t link_group) override;
    void decline(diag::reason why, std::string_view detail) override;

private:
    void succeed(std::shared_ptr<link::smc_connection> line, std::uint32_t link_group) override;
    /// Runs `act` on the CLC phase, with the connection locked, unless the exchange has been decided.
    template <class Action>
    void with_clc_phase(Action act);
    void open();
    void take_turn(const inband::frame& turn);
    void answer_greeting(const clc::meeting& place);
    bool begin_handshake();
    void join_if_agreed();

    fabric_set& fabrics_;
    ref<connection> ours_;
    const flow ends_;
    const bool is_client_;
    const bool is_kernel_;
    bool has_opened_ = false;
    bool is_pending_ = true;
    std::unique_ptr<fabric_handshake> handshake_;
    /// From the fabric's success until the peer has agreed too.
    std::unique_ptr<channel> lanes_;
    std::unique_ptr<af_smc_stream> af_smc_stream_;
    std::uint32_t link_group_ = 0;
    timer due_;
};

/// Every in-band exchange of the process.
class inband_exchanges {
public:
    /// Past this many, a connection gets a Decline at once.
    static constexpr std::size_t most_pending = 256;

    inband_exchanges(reactor& loop, fabric_set& fabrics) noexcept : loop_{loop}, fabrics_{fabrics} {}
    /// Starts, advances or ends the exchange of `ours`, whichever its hold calls for.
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
