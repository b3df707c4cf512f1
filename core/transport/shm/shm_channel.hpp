#pragma once
#include <memory>

#include "base/clock.hpp"
#include "core/stream/lane_reader.hpp"
#include "core/stream/lane_writer.hpp"
#include "core/transport/shm/link_group.hpp"

namespace usersmc::shm {

/// A connection's slot in a link group: ties the two lane state machines to rings, bells and the peer.
class shm_channel final : public channel {
public:
    /// Takes over a slot that was allocated or claimed in `group`.
    shm_channel(std::shared_ptr<link_group> group, slot_id id, channel_host& host);
    ~shm_channel() override;
    /// From a pool: every idle connection has one, and the heap would round it up to twice its size.
    static void* operator new(std::size_t size);
    static void operator delete(void* block) noexcept;

    transfer send(io_cursor& from) noexcept override { return writer_.send(from); }
    void stamp_next_send(send_stamp stamp) noexcept override { writer_.stamp_next_send(stamp); }
    bool open_sending() noexcept override;
    void ask_for_acknowledgement() noexcept override { writer_.ask_for_acknowledgement(); }
    bool reader_has_received(std::size_t unsent) noexcept override {
        return writer_.reader_has_received(unsent);
    }
    void take_back(diag::take_back_cause cause) noexcept override { writer_.take_back(cause); }
    void start_take_back(diag::take_back_cause cause) noexcept override { writer_.start_take_back(cause); }
    [[nodiscard]] bool has_tail() const noexcept override { return writer_.has_tail(); }
    send_view look_sending(bool exact) noexcept override;

    transfer receive(io_cursor& into, bool peek) noexcept override { return reader_.receive(into, peek); }
    bool offer() noexcept override;
    void withdraw() noexcept override;
    bool settle() noexcept override;
    bool is_settled() noexcept override { return reader_.awaits_nothing(); }
    receive_view look_receiving() noexcept override;
    bool holds_only_copy() noexcept override { return reader_.holds_only_copy(); }
    std::unique_ptr<channel> make_for_child() noexcept override;
    [[nodiscard]] bool has_other_readers() const noexcept override { return reader_.is_shared(); }
    bool is_merely_offered() noexcept override { return reader_.is_merely_offered(); }

    bool send_fast(io_cursor& from) noexcept override;
    std::size_t receive_fast(io_cursor& into, int looks) noexcept override;

    void serve() noexcept override;
    peer_state peer() noexcept override;
    void set_aborts_on_close(bool aborts) noexcept override { own_end().aborts.store(aborts ? 1 : 0); }
    void set_tcp_position(std::uint64_t position) noexcept override {
        own_end().tcp_position.store(position);
    }
    void advance_tcp_position(std::size_t count) noexcept override {
        own_end().tcp_position.fetch_add(count);
    }
    std::uint64_t peers_tcp_position() noexcept override { return peer_end().tcp_position.load(); }
    bool peer_would_have_reset() noexcept override { return would_have_reset_; }
    void detach(bool closing) noexcept override;

    void arm(direction which, bell_id bell) noexcept override;
    void disarm(direction which, bell_id bell) noexcept override;
    std::atomic<std::uint32_t>* futex_word() noexcept override { return &own_end().futex; }
    duration take_waking_time() noexcept override { return std::exchange(waking_time_, {}); }
    peer_hint trade_hints(int cpu, bool leads_trial) noexcept override;
    diag::reason obstacle() noexcept override { return obstacle_; }

private:
    friend lane_reader<shm_channel>;
    friend lane_writer<shm_channel>;
    tcp_port& tcp() noexcept { return host_.tcp(); }
    [[gnu::noinline]] void wake_peer(std::uint64_t bells) noexcept;
    bool peer_died() noexcept { return peer() == peer_state::died; }
    bool confirm_order() noexcept { return host_.confirm_order(); }
    void keep_error(int error) noexcept { host_.keep_error(error); }
    [[gnu::noinline]] void lost_order() noexcept;
    void took_back(diag::take_back_cause cause, std::size_t count) noexcept;
    [[gnu::noinline]] void ring_released() noexcept;
    [[gnu::noinline]] void breached() noexcept;

    connection_end& own_end() noexcept { return slot_.ends[side_]; }
    connection_end& peer_end() noexcept { return slot_.ends[other(side_)]; }
    void call_peers_control_thread() noexcept;
    bool reserve_memory() noexcept;
    void release_unused_memory() noexcept;

    channel_host& host_;
    std::shared_ptr<link_group> group_;
    slot& slot_;
    lane_writer<shm_channel> writer_;
    lane_reader<shm_channel> reader_;
    std::optional<ring_id> ring_;
    std::size_t reserved_ = 0;
    instant withdrawn_at_{};
    duration waking_time_{};
    slot_id id_;
    diag::reason obstacle_{};
    role side_;
    peer_state peer_ = peer_state::present;
    bool would_have_reset_ = false;
    bool detached_ = false;
};

/// The most ring memory that one connection uses, both directions together.
std::size_t memory_for_connection() noexcept;

}  // namespace usersmc::shm
