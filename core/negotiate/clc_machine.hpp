#pragma once
#include "core/connection/connection.hpp"
#include "core/negotiate/fabric_set.hpp"

namespace usersmc {

/// Proposal, Accept and Confirm for one connection: picks the fabric, keeps the turns, and has the fabric
/// answer. How the messages travel, and how long they may take, is its carrier's business.
class clc_machine final : public clc_exchange {
public:
    /// None of these destroys the machine.
    class carrier {
    public:
        virtual void transmit(const clc::message& message) = 0;
        virtual void agreed(std::unique_ptr<stream> lanes, std::uint32_t link_group) = 0;
        /// Sends a Decline, and records why.
        virtual void refuse(diag::reason why, std::string_view detail) = 0;

    protected:
        ~carrier() = default;
    };
    struct peer_facts {
        /// See clc_exchange::peer_key. Only a peer that has one can share memory with us.
        std::uint64_t key = 0;
        bool is_kernel = false;
    };

    clc_machine(fabric_set& fabrics, carrier& way, connection& end, peer_facts peer) noexcept
        : fabrics_{fabrics}, carrier_{way}, end_{end}, ends_{end.ends}, peer_{peer} {}

    /// The client begins. Under SMC_FABRIC=auto it offers shared memory, unless the `peer_wants_rdma`.
    void propose(bool peer_wants_rdma);
    /// The peer's next message. After a Decline the machine is destroyed.
    void receive(const clc::message& message);
    /// It has sent a Proposal or an Accept.
    [[nodiscard]] bool awaits_answer() const noexcept { return awaits_answer_; }

    [[nodiscard]] const flow& connection_flow() const noexcept override { return ends_; }
    [[nodiscard]] std::uint64_t peer_key() const noexcept override { return peer_.key; }
    [[nodiscard]] bool peer_is_kernel() const noexcept override { return peer_.is_kernel; }
    [[nodiscard]] std::uint8_t traffic_class() const noexcept override;
    tcp_end& own_end() noexcept override { return end_; }
    void send(const clc::message& message) override;
    void succeed(std::unique_ptr<stream> lanes, std::uint32_t link_group) override;
    void decline(diag::reason why, std::string_view detail) override { carrier_.refuse(why, detail); }

private:
    bool begin(bool on_shared_memory);

    fabric_set& fabrics_;
    carrier& carrier_;
    connection& end_;
    const flow ends_;
    const peer_facts peer_;
    bool is_client_ = false;
    bool awaits_answer_ = false;
    std::unique_ptr<fabric_handshake> handshake_;
};

}  // namespace usersmc
