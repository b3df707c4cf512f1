#pragma once
#include <map>
#include <optional>
#include <vector>

#include "core/control/bells.hpp"
#include "core/control/reactor.hpp"
#include "core/diag/link_report.hpp"
#include "core/socket/tcp_end.hpp"
#include "core/transport/shm/group_space.hpp"

namespace usersmc::shm {

/// Carries notes to peer processes, in order with the CLC messages.
class note_sender {
public:
    /// `fd` is only borrowed, and negative for none.
    virtual void send_note(std::uint64_t peer_key, const note& message, int fd) = 0;
    /// For the record; 0 if it is not known.
    virtual std::uint32_t peer_pid(std::uint64_t peer_key) = 0;

protected:
    ~note_sender() = default;
};

/// What every group of a process uses.
struct group_services {
    reactor& loop;
    note_sender& notes;
    memory_budget budget;
    int life_fd;
};

struct group_identity {
    std::uint64_t peer_key = 0;
    role side{};
    std::uint32_t id = 0;
    net_cookie net = 0;
    net_cookie peer_net = 0;  ///< As the client claims it; only keeps a server's groups apart.
};

/// The memory, rings and bells that two processes share for the connections between two namespaces.
class link_group {
public:
    /// `memory` holds a group_memory. Sends this end's life sign and control bell.
    link_group(group_services& services, const group_identity& identity, mapping memory);

    // Any thread.
    [[nodiscard]] const group_identity& identity() const noexcept { return identity_; }
    [[nodiscard]] slot& slot_at(slot_id id) const noexcept { return shared().slots[id]; }
    ring_pool& own_rings() noexcept { return own_rings_; }
    [[nodiscard]] group_space& space() const noexcept { return *space_; }
    memory_budget& budget() noexcept { return services_.budget; }
    [[nodiscard]] bool is_gone() const noexcept { return gone_.load(); }
    /// The bit to arm for `bell`: its own if the peer can ring it, else the control thread's. Sets
    /// `needs_service` when the bell has yet to be sent to the peer.
    std::uint64_t bit_for(bell_id bell, bool& needs_service) noexcept;
    void wake_peer(slot_id id, std::uint64_t bells) noexcept;
    /// Wakes the connections that the peer has marked ready.
    void deliver_wakes() noexcept;
    /// After this the slot's host is not called again.
    void forget_host(slot_id id) noexcept;

    // Control thread only.
    /// Whether the peer has sent all that a connection needs.
    [[nodiscard]] bool is_complete() const noexcept {
        return space_->knows_peer_life() && space_->peers_control_bell;
    }
    /// Server: a fresh slot, unless the group is full or memory is short.
    std::optional<slot_id> allocate_slot();
    /// Client: takes the slot that an Accept names. False if it is in use or does not exist.
    bool claim_slot(slot_id id);
    void set_host(slot_id id, tcp_end& host);
    /// This end is done with the slot. It, and a ring that the peer may still write, wait for the peer's end,
    /// and for any `relatives` that have inherited them.
    void part(slot_id id, std::optional<ring_id> ring, std::optional<holder_watch> relatives) noexcept;
    /// The peer declined, so it never used the slot.
    void cancel(slot_id id);
    /// False if the note breaks the protocol.
    bool on_note(const note& message, hidden_fd fd);
    [[nodiscard]] bool needs_attention() const noexcept {
        return !shared().ends[identity_.side].attention.empty();
    }
    /// Does what the peer and this process's threads have asked for.
    void serve() noexcept;
    /// The peer's session has ended.
    void mark_gone();
    /// Since when no connection has used the group, or `never` while one does.
    [[nodiscard]] instant idle_since() const noexcept { return idle_since_; }
    void send(note message, int fd);

private:
    [[nodiscard]] group_memory& shared() const noexcept { return space_->shared(); }
    void count_connection(int change);
    void release_if_parted(slot_id id);
    void release(slot_id id);
    void check_relatives();
    bool add_peer_bell(bell_id bell, hidden_fd fd);
    void share_bells();
    void replenish_rings();
    void report_buffers() noexcept;

    group_services& services_;
    const group_identity identity_;
    ref<group_space> space_;
    ring_pool own_rings_;
    std::array<hidden_fd, max_bells> peer_bells_;
    std::atomic<bool> gone_{false};               // Never cleared.
    std::atomic<std::uint64_t> wanted_bells_{0};  // Only grows; the control thread catches up with it.
    std::uint64_t sent_bells_ = 0;
    /// Those of them that had a ringer to send.
    std::uint64_t lent_bells_ = 0;

    mutex hosts_lock_;
    std::vector<tcp_end*> hosts_;
    std::vector<bool> in_use_;
    std::vector<slot_id> free_slots_;
    std::map<slot_id, std::optional<ring_id>> parting_;
    std::map<slot_id, holder_watch> left_to_relatives_;
    duration relatives_pause_{};
    timer relatives_timer_;
    int connections_ = 0;
    instant idle_since_ = never;
    timer trim_timer_;
    std::optional<diag::link_group_report> report_;
};

}  // namespace usersmc::shm
