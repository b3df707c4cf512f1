#pragma once
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "base/clock.hpp"
#include "core/control/bells.hpp"
#include "core/diag/connection_report.hpp"
#include "core/stream/send_stamp.hpp"
#include "core/stream/tcp_port.hpp"
#include "core/stream/transfer.hpp"
#include "core/transport/peer_hint.hpp"

namespace usersmc {

/// The connection, as its channel sees it.
class channel_host {
public:
    /// The program's socket. Only inside a call from the connection.
    virtual tcp_port& tcp() noexcept = 0;
    /// Before a take-back: false if bytes have gone on TCP since the lane opened, by a route that we cannot
    /// see. The channel then aborts the socket. Only inside a call from the connection, as is the next.
    virtual bool confirm_order() noexcept { return true; }
    /// The same has happened at the peer, and the channel has aborted the socket.
    virtual void lost_order() noexcept {}
    /// The socket's error, which the channel has used up, is to follow the lane's last bytes.
    virtual void keep_error(int /*error*/) noexcept {}
    /// A sending lane has closed and `count` unread bytes went on TCP. Only inside a call from the
    /// connection.
    virtual void took_back(diag::take_back_cause cause, std::size_t count) noexcept = 0;
    /// Something may have changed: wakes this process's waiters. From any thread, under any lock.
    virtual void wake() noexcept = 0;
    /// Has the control thread call channel::serve soon. From any thread, under any lock.
    virtual void request_service() noexcept = 0;

protected:
    ~channel_host() = default;
};

enum class direction : std::uint8_t { receive, send };

/// One connection's two lanes in a link group: the interface of every fabric.
///
/// Every call is made under the connection's lock, on a thread of the program or the control thread. None may
/// block, throw or call malloc. The channel is destroyed on the control thread, after `detach`. A forked
/// child never touches its copy.
class channel {
public:
    struct receive_view {
        lane_state state = lane_state::closed;
        /// Bytes that `receive` would return. While `changing`, this has to ask the socket.
        std::size_t available = 0;
        /// Nothing follows `available`, though the socket does not show a clean end.
        bool ended = false;
        /// The errno that follows `available`, though the socket does not show it.
        int error = 0;
        /// Of the oldest unread bytes on the lane, if the fabric carries stamps.
        send_stamp stamp;
    };
    struct send_view {
        lane_state state = lane_state::closed;
        /// While open: the bytes that the peer has not read, and how many there may be.
        std::size_t unread = 0;
        std::size_t capacity = 0;
    };
    enum class peer_state : std::uint8_t {
        present,
        /// Its end left the channel in good order; another process may hold the socket now.
        left,
        /// Its process ended with no chance to take back. If its sending lane was open, the socket gets a
        /// reset.
        died,
    };

    channel() = default;
    channel(const channel&) = delete;
    channel& operator=(const channel&) = delete;
    virtual ~channel() = default;

    /// Returns lane, would_block, use_tcp (having taken back, if the reader asked) or failed.
    virtual transfer send(io_cursor& from) noexcept = 0;
    virtual void stamp_next_send(send_stamp /*stamp*/) noexcept {}
    /// Accepts the reader's offer. The caller has seen every byte on TCP arrive, with no thread sending
    /// there.
    virtual bool open_sending() noexcept = 0;
    /// The writer has an offer, and waits for TCP's delayed acknowledgement before it can accept.
    virtual void ask_for_acknowledgement() noexcept {}
    /// Whether the reader has answered that in TCP's stead, for the `unsent` bytes that the socket has.
    virtual bool reader_has_received(std::size_t /*unsent*/) noexcept { return false; }
    /// Closes the sending lane, if open, with its unread bytes sent on TCP.
    virtual void take_back(diag::take_back_cause cause) noexcept = 0;
    /// The same, except that bytes which the socket refuses may be kept as a tail. Repeat it while there is
    /// one.
    virtual void start_take_back(diag::take_back_cause cause) noexcept { take_back(cause); }
    [[nodiscard]] virtual bool has_tail() const noexcept { return false; }
    /// Takes back first if the reader asked. `unread` may be too high unless `exact`.
    virtual send_view look_sending(bool exact) noexcept = 0;

    /// Never returns use_tcp unless the receiving state is `closed`.
    virtual transfer receive(io_cursor& into, bool peek) noexcept = 0;
    /// Offers the writer a lane, if a buffer is at hand. The state is `closed` and no thread waits in the
    /// kernel on the socket.
    virtual bool offer() noexcept = 0;
    /// Asks the writer to take back. Bytes can still be received until the state is `closed`.
    virtual void withdraw() noexcept = 0;
    /// One step towards a socket that anybody may read, after `withdraw`. True when it is one, with every
    /// unread byte on TCP. The caller repeats this for a while and then calls `detach` regardless.
    virtual bool settle() noexcept = 0;
    /// After `withdraw`: whether the writer has nothing left to send on TCP for this lane.
    virtual bool is_settled() noexcept { return settle(); }
    /// Like `settle`, for a socket that is about to be closed: false while the writer may still send it bytes
    /// that the program has read already, which would draw a reset.
    virtual bool ready_to_close() noexcept { return true; }
    virtual receive_view look_receiving() noexcept = 0;
    /// Whether the ring holds bytes that the socket will never have, so that only this channel can deliver
    /// them.
    virtual bool holds_only_copy() noexcept { return false; }
    /// Just before a fork, after `withdraw`: a channel with which the child can read what the writer has yet
    /// to take back. Null if there is nothing, or the fabric cannot.
    virtual std::unique_ptr<channel> make_for_child() noexcept { return nullptr; }
    /// Whether such a child may read the ring too.
    [[nodiscard]] virtual bool has_other_readers() const noexcept { return is_inherited(); }
    /// Whether this is the child's. It belongs to no control thread, and later children may use their copies
    /// of it.
    [[nodiscard]] virtual bool is_inherited() const noexcept { return false; }
    /// A shortcut that spares the socket a question: whatever is readable now is readable on the socket.
    virtual bool is_merely_offered() noexcept { return false; }

    /// Shortcuts for a lane with nothing else to attend to; a fabric need not have them. This one sends all
    /// of `from`, or nothing.
    virtual bool send_fast(io_cursor& /*from*/) noexcept { return false; }
    /// Returns 0 unless the lane has bytes, or gets some while it is looked at `looks` more times.
    virtual std::size_t receive_fast(io_cursor& /*into*/, int /*looks*/) noexcept { return 0; }

    /// The socket has shown the kernel an event (bytes, FIN or an error) while a lane was open.
    virtual void tcp_stirred() noexcept {}
    /// The control thread's turn: after request_service, and about twice a second while a lane is not closed.
    virtual void serve() noexcept {}
    [[nodiscard]] virtual peer_state peer() noexcept = 0;
    /// The program's own SO_LINGER would reset the connection on close.
    virtual void set_aborts_on_close(bool /*aborts*/) noexcept {}
    /// How far this end has read TCP's bytes: set when the sending lane opens, and moved on with each read.
    virtual void set_tcp_position(std::uint64_t /*position*/) noexcept {}
    virtual void advance_tcp_position(std::size_t /*count*/) noexcept {}
    /// The peer's, if the fabric knows. It moves while the peer reads what came before the lane.
    [[nodiscard]] virtual std::uint64_t peers_tcp_position() noexcept { return UINT64_MAX; }
    /// For a peer that died: whether plain TCP would have sent a reset as well.
    [[nodiscard]] virtual bool peer_would_have_reset() noexcept { return true; }
    /// What last kept a lane from opening, for the record of a connection that never had one.
    virtual diag::reason obstacle() noexcept { return diag::reason::none; }
    /// The last call, after take_back and withdraw. `closing` says that the socket is closed next; otherwise
    /// others will read it, and the channel must reset it if they would see anything but the program's
    /// stream. The host is never used again once this returns.
    virtual void detach(bool closing) noexcept = 0;

    /// Asks for one wake at the next change in `which` direction, by ringing `bell` or by
    /// channel_host::wake. The caller looks again before it sleeps.
    virtual void arm(direction which, bell_id bell) noexcept = 0;
    virtual void disarm(direction /*which*/, bell_id /*bell*/) noexcept {}
    /// A word in memory that the peer bumps and wakes for `futex_bell`, or null if there is none.
    virtual std::atomic<std::uint32_t>* futex_word() noexcept { return nullptr; }
    /// How long this channel has spent waking a sleeping peer since the last call; zero if it has not.
    virtual duration take_waking_time() noexcept { return {}; }
    /// Tells the peer where and how we wait.
    virtual peer_hint trade_hints(int /*cpu*/, bool /*leads_trial*/) noexcept { return {}; }
};

}  // namespace usersmc
