#pragma once
#include "core/stream/lane_reader.hpp"
#include "core/stream/lane_writer.hpp"
#include "core/transport/shm/slot_lease.hpp"
#include "core/transport/switching_stream.hpp"

namespace usersmc::shm {

/// A connection's two lanes on shared memory.
///
/// A fork does nothing to it. Whichever relative uses it next takes the sending lane back and withdraws the
/// receiving one, and until both have closed each goes on from the others' cursors, under a holders_lock.
class shm_stream final : public switching_stream {
public:
    shm_stream(std::shared_ptr<link_group> group, slot_id id, tcp_end& end);
    /// From a pool: every idle connection has one, and the heap would round it up to twice its size.
    static void* operator new(std::size_t size);
    static void operator delete(void* block) noexcept;

    transfer send(io_cursor& from) noexcept override;
    transfer receive(io_cursor& into, bool peek) noexcept override;
    bool send_at_once(std::span<const std::byte> bytes) noexcept override;
    std::size_t receive_at_once(std::span<std::byte> room, std::size_t least) noexcept override;
    std::size_t send_in_place(std::size_t most, filler fill) noexcept override;
    transfer room(std::size_t enough, std::size_t unit) noexcept override;
    bool watch(int pauses) noexcept override { return reader_.watch(pauses); }
    void arm(unsigned wanted, bell_id bell, bool is_on) noexcept override;
    stream_status status(bool exact) noexcept override;
    void notify(notice news) noexcept override;
    directions shut_down(directions which) noexcept override;
    std::optional<instant> settle(purpose why, instant began) noexcept override;
    instant serve(instant now) noexcept override;

private:
    /// What the reader and the writer ask of their surroundings.
    struct surroundings {
        shm_stream& owner;

        [[nodiscard]] tcp_port& tcp() const noexcept { return owner.end_.socket; }
        [[gnu::noinline]] void wake_peer(std::uint64_t bells) const noexcept;
        [[nodiscard]] bool peer_died() const noexcept { return owner.socket_may_mislead_; }
        /// A holder or an epoll set that cannot see the ring would be shown the repeats.
        [[nodiscard]] bool may_run_ahead() const noexcept;
        void ring_released() const noexcept;
        [[nodiscard]] bool confirm_order() const noexcept { return owner.confirm_order(); }
        void lost_order() const noexcept;
        [[nodiscard]] bool populate(std::span<std::byte> bytes) const noexcept;
        void took_back(diag::take_back_cause cause, std::size_t count) const noexcept;
        [[gnu::noinline]] void breached() const noexcept;
    };

    bool follow_peer() noexcept override { return !is_over && (is_undisturbed() || follow_absent_peer()); }
    send_view look_sending(bool exact) noexcept override;
    bool accept_offer(std::size_t unsent) noexcept override;
    void take_back(diag::take_back_cause cause) noexcept override;
    std::uint64_t peers_progress() noexcept override { return lease_.peer().tcp_position.load(); }
    receive_view look_receiving(bool is_brief = false) noexcept override;
    bool offer() noexcept override;
    void withdraw() noexcept override;
    bool awaits_nothing() noexcept override;
    void abort_on_close() noexcept override;
    void detach(bool closing) noexcept override;

    bool is_undisturbed() noexcept { return lease_.is_whole() && !is_breached_; }
    bool follow_absent_peer() noexcept;
    transfer receive_slowly(io_cursor& into, bool peek) noexcept;
    /// Whether the peer's FIN follows bytes that it has yet to repeat.
    bool knows_of_end() noexcept;
    [[nodiscard]] holders_lock exclude_relatives(bool is_in_play) const noexcept {
        return {end_.socket, is_in_play && has_relatives_ && end_.sharers.is_shared()};
    }
    void follow_fork() noexcept;
    void begin_lane() noexcept;
    void publish_written() noexcept;
    bool is_cut_short() noexcept;
    bool may_yet_be_read_ahead() noexcept;
    void tell_refusal() noexcept;
    void follow_refusal() noexcept;
    instant drop_repeats(instant now) noexcept;
    std::optional<instant> settle_for_hand_over(instant began) noexcept;

    slot_lease lease_;
    surroundings surroundings_{*this};
    bool has_relatives_ = false;
    bool is_breached_ = false;
    bool cannot_grow_ = false;
    bool has_seen_peer_go_ = false;
    /// The lane can close before the FIN that a waiter has been told of arrives.
    bool has_shown_end_ = false;
    /// `room` has promised the next send its place.
    bool is_room_reserved_ = false;
    /// The peer has gone in a way that can swap its FIN and its reset.
    bool socket_may_mislead_ = false;
    /// It died with bytes in its ring, which would have been in its socket and made its kernel send a reset.
    bool peer_left_unread_ = false;
    wait_hints hints_;
    lane_writer<surroundings> writer_;
    lane_reader<surroundings> reader_;
    instant withdrawn_at_{};
};

}  // namespace usersmc::shm
