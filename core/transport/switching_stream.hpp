#pragma once
#include "core/socket/tcp_end.hpp"
#include "core/transport/path_watch.hpp"
#include "core/transport/stream.hpp"
#include "core/transport/switch_pace.hpp"

namespace usersmc {

/// A stream between two usersmc ends, each direction of which moves between TCP and a lane. This class
/// decides when; a fabric's class supplies the lanes, and moves the bytes.
class switching_stream : public stream {
public:
    transfer room(std::size_t enough, std::size_t unit) noexcept override;
    readiness look(unsigned wanted, std::size_t at_least) noexcept override;
    stream_status status(bool exact) noexcept override;
    void notify(notice news) noexcept override;
    directions shut_down(directions which) noexcept override;
    void leave(diag::take_back_cause cause, bool both) noexcept override;
    void close(diag::take_back_cause cause, bool is_last_holder) noexcept override;
    instant serve(instant now) noexcept override;

protected:
    switching_stream(kind sort, tcp_end& end) noexcept;

    /// Acts on the peer's leaving or death. Returns false if the stream is over.
    virtual bool follow_peer() noexcept = 0;
    /// Takes back first if the reader has asked. `unread` may be too high unless `exact`.
    virtual send_view look_sending(bool exact) noexcept = 0;
    /// Accepts the reader's offer, if the `unsent` bytes of the socket have arrived. Else asks about those.
    virtual bool accept_offer(std::size_t unsent) noexcept = 0;
    /// Closes the sending lane, if it is open, with its unread bytes sent on TCP.
    virtual void take_back(diag::take_back_cause cause) noexcept = 0;
    /// A count that moves while the peer reads from TCP, if the fabric knows.
    virtual std::uint64_t peers_progress() noexcept { return 0; }
    /// How much later than on one host the peer's progress may show.
    virtual duration path_delay() noexcept { return {}; }

    /// With `is_brief`, a lane that is merely offered may be shown as closed.
    virtual receive_view look_receiving(bool is_brief = false) noexcept = 0;
    /// The lane is closed, and no thread waits in the kernel on the socket. False if no buffer is at hand.
    virtual bool offer() noexcept = 0;
    /// Asks the writer to take back. Bytes can still be received until the lane is closed.
    virtual void withdraw() noexcept = 0;
    /// After `withdraw`: whether the writer has nothing left to send on TCP for this lane.
    virtual bool awaits_nothing() noexcept = 0;
    /// The socket is about to be closed, with a reset.
    virtual void abort_on_close() noexcept { end_.socket.reset_on_close(); }
    /// The fabric's part of `finish`.
    virtual void detach(bool closing) noexcept = 0;

    /// For a send that finds no open lane. Returns its answer, unless one has opened now.
    std::optional<transfer> before_send(std::size_t size) noexcept;
    transfer after_send(const transfer& put, const io_cursor& start, bool is_whole) noexcept {
        if (put.result == transfer::outcome::lane) end_.count_sent(put, start);
        if (!is_whole && put.result != transfer::outcome::use_tcp) note_full_lane();
        return put;
    }
    /// Around a receive that is not simply from an open lane.
    void before_receive() noexcept;
    transfer after_receive(const transfer& got, const io_cursor& start, bool peek) noexcept;

    /// Before a take-back: false, with the connection failed, if bytes have gone round the lane.
    bool confirm_order() noexcept;
    void reset_for_order(std::string_view where) noexcept;
    void took_back(diag::take_back_cause cause, std::size_t count) noexcept;
    /// Ends the stream, after a take-back and a withdrawal. `closing` says that the socket is closed next.
    void finish(bool closing) noexcept;
    /// Waiters must look again, and the control thread must time the lane.
    void lane_moved() noexcept;
    [[nodiscard]] bool is_path_in_doubt() const noexcept { return path_.is_in_doubt(); }
    /// Whether both halves are shut down, so that the kernel answers more bytes with a reset.
    [[nodiscard]] bool refuses_bytes() const noexcept {
        return is_socket_shut_for_reading_ && end_.outgoing.is_shut_down;
    }

    tcp_end& end_;
    diag::reason obstacle_{};

private:
    bool has_offer() noexcept;
    bool open_sending() noexcept;
    void offer_lane() noexcept;
    void note_full_lane() noexcept;
    void watch_for_stall() noexcept;
    bool sent_round_lane() noexcept;
    void finish_shutdown() noexcept;
    void follow_off_switch() noexcept;
    void follow_socket(unsigned kernel_events) noexcept;
    void add_receiving(readiness& seen, unsigned wanted, std::size_t at_least) noexcept;
    void add_sending(readiness& seen, unsigned wanted) noexcept;
    instant check_hold_back(instant now) noexcept;
    instant check_stall(instant now) noexcept;
    instant check_idleness(instant now) noexcept;

    bool is_offer_due_ = true;
    bool offers_when_served_ = false;
    bool is_stalled_ = false;
    bool reads_beyond_ring_ = false;
    /// While the kernel's SHUT_RD is put off: how many bytes had arrived at the program's.
    std::optional<std::uint64_t> arrived_at_shutdown_;
    bool is_socket_shut_for_reading_ = false;
    switch_pace pace_;
    path_watch path_;
    /// The bytes sent on lanes, and on TCP, when the sending lane last opened.
    std::uint64_t on_earlier_lanes_ = 0;
    std::uint64_t sent_before_lane_ = 0;
    instant last_tcp_receive_{};
    instant joined_at_;
    instant next_idle_check_ = never;
    standstill idle_send_;
    standstill idle_receive_;
    standstill stall_;
};

}  // namespace usersmc
