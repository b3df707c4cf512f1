#pragma once
#include <deque>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "core/transport/smcr/link/device.hpp"
#include "core/wire/llc.hpp"

namespace usersmc::link {

using diag::group_type;

struct link_record {
    std::unique_ptr<queue_pair> device;
    address peer;
    /// The server's choice; 0 until the client hears it.
    std::uint8_t number = 0;
    std::uint32_t user_id = 0;
    std::uint32_t peer_user_id = 0;
    bool active = false;
    std::size_t connections = 0;
    instant last_heard{};
    instant test_deadline = never;
    std::deque<std::vector<std::byte>> outbox;
};

/// One end's links of a group, by slot.
class link_table {
public:
    using slots = std::array<std::optional<link_record>, slot_count>;

    link_table(role own, wire::version protocol) noexcept : role_{own}, protocol_{protocol} {}

    [[nodiscard]] role own_role() const noexcept { return role_; }
    [[nodiscard]] bool is_server() const noexcept { return role_ == role::server; }
    [[nodiscard]] bool is_v1() const noexcept { return protocol_ == wire::version::v1; }

    std::optional<link_record>& operator[](slot where) noexcept { return slots_[where]; }
    const std::optional<link_record>& operator[](slot where) const noexcept { return slots_[where]; }
    [[nodiscard]] const slots& all() const noexcept { return slots_; }

    [[nodiscard]] std::optional<slot> free_slot() const noexcept;
    [[nodiscard]] std::optional<slot> find(const address& peer) const noexcept;
    [[nodiscard]] std::optional<slot> slot_of(std::uint8_t link_number) const noexcept;
    /// The first active link, on which our LLC requests go.
    [[nodiscard]] std::optional<slot> carrier() const noexcept;
    /// The active link with the fewest connections; at first contact, the only link.
    [[nodiscard]] slot least_used() const noexcept;
    [[nodiscard]] std::size_t active_count() const noexcept;
    [[nodiscard]] group_type type() const noexcept;

    void set_peers_order(std::endian order) noexcept { peers_order_ = order; }
    /// Puts the message in the link's outbox.
    void send(slot where, const llc::message& message);

private:
    role role_;
    wire::version protocol_;
    std::endian peers_order_ = std::endian::little;
    slots slots_;
};

}  // namespace usersmc::link
