#pragma once
#include "base/mapping.hpp"
#include "core/stream/lane_reader.hpp"
#include "core/transport/channel.hpp"
#include "core/transport/shm/layout.hpp"

namespace usersmc::shm {

/// A forked child's way to the unread bytes of a lane whose writer has not taken them back, because it is
/// stopped or slow. The child has a copy of those bytes alone, and claims them at the lane's own cursor, so
/// each goes to one relative or comes on TCP. It sends nothing, and ends with the writer's take-back.
class inherited_channel final : public channel {
public:
    /// In the parent. Null if there is no memory.
    static std::unique_ptr<channel> create(channel_host& host, slot& shared, role side,
                                           const mapping& peer_life, mapping ring,
                                           unread_stretch unread) noexcept;

    transfer send(io_cursor& /*from*/) noexcept override { return {transfer::outcome::use_tcp}; }
    bool open_sending() noexcept override { return false; }
    void take_back(diag::take_back_cause /*cause*/) noexcept override {}
    send_view look_sending(bool /*exact*/) noexcept override { return {}; }

    transfer receive(io_cursor& into, bool peek) noexcept override { return reader_.receive(into, peek); }
    bool offer() noexcept override { return false; }
    void withdraw() noexcept override {}
    bool settle() noexcept override { return reader_.settled(); }
    bool is_settled() noexcept override { return reader_.awaits_nothing(); }
    receive_view look_receiving() noexcept override;
    bool holds_only_copy() noexcept override { return reader_.holds_only_copy(); }
    [[nodiscard]] bool is_inherited() const noexcept override { return true; }

    peer_state peer() noexcept override;
    std::uint64_t peers_tcp_position() noexcept override { return peer_end_.tcp_position.load(); }
    bool peer_would_have_reset() noexcept override { return peer_end_.aborts.load() != 0; }
    void detach(bool /*closing*/) noexcept override {}
    /// Only the socket can bring news.
    void arm(direction /*which*/, bell_id /*bell*/) noexcept override {}

private:
    /// What the reader asks of its surroundings.
    struct surroundings {
        inherited_channel& owner;

        [[nodiscard]] tcp_port& tcp() const noexcept { return owner.host_.tcp(); }
        void wake_peer(std::uint64_t /*bells*/) const noexcept {}
        [[nodiscard]] bool peer_died() const noexcept { return owner.peer() == peer_state::died; }
        void ring_released() const noexcept {}
        void keep_error(int error) const noexcept { owner.host_.keep_error(error); }
        void lost_order() const noexcept;
        void breached() const noexcept { tcp().abort(); }
    };
    struct memory {
        mapping slot_pages;
        mapping peer_life;
        mapping ring;
    };

    inherited_channel(channel_host& host, memory held, slot& shared, role side,
                      unread_stretch unread) noexcept;

    channel_host& host_;
    memory held_;
    connection_end& peer_end_;
    surroundings surroundings_{*this};
    lane_reader<surroundings> reader_;
    bool peer_died_ = false;
};

}  // namespace usersmc::shm
