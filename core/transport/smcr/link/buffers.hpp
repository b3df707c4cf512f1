#pragma once
#include <array>
#include <list>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "base/mapping.hpp"
#include "core/diag/reason.hpp"
#include "core/transport/smcr/link/device.hpp"
#include "core/transport/smcr/link/memory_budget.hpp"

namespace usersmc::link {

/// Why a connection cannot use SMC-R.
struct refusal {
    diag::reason why = diag::reason::none;
    std::string detail;
};

/// A connection's two rings. They never leave their link group, so no other peer ever has a key to them.
struct ring_pair {
    enum class standing : std::uint8_t {
        /// The peer has not been told the receive ring's keys.
        untold,
        confirmed,
        refused,
        /// Waits for DELETE RKEY.
        retiring,
    };
    struct registration {
        std::unique_ptr<region> send;
        std::unique_ptr<region> receive;
    };

    mapping send;
    mapping receive;
    std::array<registration, slot_count> on;
    standing state = standing::untold;
    /// `never` while in use.
    instant spare_since = never;
    /// Only one of the two is of use, and to one connection.
    bool is_grown = false;

    [[nodiscard]] std::size_t bytes() const noexcept { return send.bytes().size() + receive.bytes().size(); }
};

/// A link group's own rings, each registered on every link.
class ring_pool {
public:
    explicit ring_pool(memory_budget& budget) noexcept : budget_{budget} {}
    ring_pool(const ring_pool&) = delete;
    ring_pool& operator=(const ring_pool&) = delete;
    ~ring_pool();

    /// A spare pair or a new one; null, with `why_not`, if there can be none.
    ring_pair* take(refusal& why_not);
    /// A new pair whose ring for `use` is at most `wanted`. `limit` says what made it smaller, or null.
    ring_pair* take_grown(access use, std::size_t wanted, diag::window_limit& limit);
    void destroy(ring_pair& pair);
    /// On failure, with `why_not`, nothing is registered on it.
    bool add_link(slot where, queue_pair& device, std::string& why_not);
    void remove_link(slot where);

    std::list<ring_pair>& pairs() noexcept { return pairs_; }
    [[nodiscard]] const std::list<ring_pair>& pairs() const noexcept { return pairs_; }

private:
    ring_pair* make(std::size_t send_size, std::size_t receive_size, refusal& why_not);
    [[nodiscard]] std::size_t link_count() const noexcept;
    bool enrol(ring_pair& pair, slot where, std::string& why_not);
    void withdraw(ring_pair& pair, slot where);

    memory_budget& budget_;
    std::array<queue_pair*, slot_count> devices_{};
    std::list<ring_pair> pairs_;
};

/// One of the peer's RMBs, as each link names it.
using peer_buffer = std::array<std::optional<memory_key>, slot_count>;

/// The keys that the peer has given us. One that it takes away is cleared for every holder.
class peer_buffers {
public:
    [[nodiscard]] std::shared_ptr<peer_buffer> find(slot where, std::uint32_t key) const;
    /// Null if the peer has too many.
    std::shared_ptr<peer_buffer> learn(slot where, memory_key key);
    /// False if the key is unknown.
    bool forget(slot where, std::uint32_t key);
    void remove_link(slot where);

private:
    std::vector<std::shared_ptr<peer_buffer>> buffers_;
};

}  // namespace usersmc::link
