#pragma once
#include <memory>
#include <vector>

#include "base/read_gate.hpp"
#include "core/transport/fabric.hpp"
#include "core/transport/shm/life_sign.hpp"
#include "core/transport/shm/link_group.hpp"

namespace usersmc::shm {

/// SMC-D between processes of one host, over sealed memfds.
class shm_fabric final : public fabric {
public:
    shm_fabric(reactor& loop, note_sender& notes);

    std::unique_ptr<fabric_handshake> begin(clc_exchange& exchange) override;
    void peer_gone(std::uint64_t peer_key) override;
    void poll(bool thorough) noexcept override;

    life_sign& life() noexcept { return life_; }
    /// False if the note breaks the protocol. `fd` is empty if we had no descriptor to receive it in.
    bool on_note(std::uint64_t peer_key, const note& message, hidden_fd fd);
    /// After the control bell has rung.
    void serve();

private:
    class handshake;
    using group_pointer = std::shared_ptr<link_group>;

    [[nodiscard]] group_pointer find(std::uint64_t peer_key, role side, std::uint32_t id) const;
    /// Server: a group for `identity`, whose id is filled in here. Null if resources are short.
    group_pointer open_group(group_identity identity);
    [[nodiscard]] bool has_room() const noexcept;
    void close(link_group& group);
    group_pointer add(const group_identity& identity, mapping memory);
    template <class Predicate>
    void remove_if(Predicate doomed);
    void close_idle_groups();

    life_sign life_;
    group_services services_;
    read_gate gate_;
    /// Changed by the control thread with `gate_` locked.
    std::vector<group_pointer> groups_;
    timer idle_timer_;
};

}  // namespace usersmc::shm
