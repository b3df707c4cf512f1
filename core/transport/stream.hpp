#pragma once
#include <memory>
#include <optional>

#include "base/function_ref.hpp"
#include "core/control/bells.hpp"
#include "core/diag/reason.hpp"
#include "core/diag/vocabulary.hpp"
#include "core/socket/readiness.hpp"
#include "core/stream/io_cursor.hpp"
#include "core/stream/lane_view.hpp"
#include "core/transport/wait_hints.hpp"

namespace usersmc {

/// Something that has happened to a stream's socket or process.
struct notice {
    enum class kind : std::uint8_t {
        socket_event,        ///< The kernel has reported the poll() events in `value`, or 0 for "look".
        sent_on_tcp,         ///< `value` bytes, by a call that the stream left to TCP.
        received_on_tcp,     ///< The same.
        options_changed,     ///< One at the level SOL_SOCKET.
        needs_at_once,       ///< A call waits for `value` bytes without consuming any.
        wants_lane,          ///< A first send would rather wait than go on TCP.
        forked,              ///< This is the parent's first call since.
        is_being_inherited,  ///< In a new child, with the stream perhaps never to be used.
        inherited,           ///< This is the child's first call.
        peer_starts_over,    ///< It has asked to negotiate again.
        control_plane_ends,
    };
    kind what;
    std::size_t value = 0;
};

/// One or both directions of a connection.
struct directions {
    bool receiving = false;
    bool sending = false;
};

struct stream_status {
    /// Closed where the socket speaks for itself.
    receive_view receiving;
    send_view sending;
    /// Bytes that a send has accepted, and that neither the peer's memory nor the socket has.
    std::size_t undelivered = 0;
    /// What last kept a lane from opening.
    diag::reason obstacle = diag::reason::none;
    /// A reader that sees no bytes on TCP takes its first offer back, and makes no other.
    bool has_missed_offer = false;
    /// Either socket is yet to get bytes that its program has had.
    bool awaits_repeats = false;
    /// Only wait_hints::futex can tell of its next change.
    bool wakes_by_futex = false;
};

/// Whatever stands between a connection's program and its TCP socket: lanes on shared memory or RDMA, a
/// kernel's AF_SMC, or the negotiation that leads to them. This class itself is plain TCP.
///
/// Every call is made under the connection's lock. None blocks, throws or calls malloc, and none is made once
/// the stream `is_over`, but for `serve`.
class stream {
public:
    enum class kind : std::uint8_t { tcp, option_wait, clc, shared_memory, smcr, af_smc };
    enum class purpose : std::uint8_t { hand_over, fork, close };

    constexpr explicit stream(kind sort = kind::tcp) noexcept : what{sort} {}
    stream(const stream&) = delete;
    stream& operator=(const stream&) = delete;
    virtual ~stream() = default;

    /// These count what they move.
    virtual transfer send(io_cursor& /*from*/) noexcept { return {transfer::outcome::use_tcp}; }
    virtual transfer receive(io_cursor& /*into*/, bool /*peek*/) noexcept {
        return {transfer::outcome::use_tcp};
    }
    /// These two move a few bytes if that takes nothing but a copy, and otherwise none.
    virtual bool send_at_once(std::span<const std::byte> /*bytes*/) noexcept { return false; }
    virtual std::size_t receive_at_once(std::span<std::byte> /*room*/, std::size_t /*least*/) noexcept {
        return 0;
    }
    /// As `send`, but moves nothing: with `lane`, the count is how many bytes the next send will take. It may
    /// be too low once it reaches `enough`. Less than a `unit`, a page at most, counts as no room.
    virtual transfer room(std::size_t /*enough*/, std::size_t /*unit*/) noexcept {
        return {transfer::outcome::use_tcp};
    }

    /// Writes bytes at the start of its argument, without waiting, and returns how many.
    using filler = function_ref<std::size_t(std::span<std::byte>)>;
    /// After `room`: a send of bytes that are made in the ring itself. Returns 0 if they have to be copied.
    virtual std::size_t send_in_place(std::size_t /*most*/, filler /*fill*/) noexcept { return 0; }

    /// Readable means at least `at_least` bytes; 0 stands for SO_RCVLOWAT.
    virtual readiness look(unsigned wanted, std::size_t /*at_least*/) noexcept {
        return {.trusted = ~0U, .ask = wanted, .needs_kernel = true};
    }
    /// Spins for bytes, for at most that many `pauses`, if that is cheap. Returns whether any have come.
    virtual bool watch(int /*pauses*/) noexcept { return false; }
    /// Asks for one wake, by `bell` or through the connection's watchers, at the next change that concerns
    /// these poll() events; or stops asking. The caller looks again before it sleeps.
    virtual void arm(unsigned /*wanted*/, bell_id /*bell*/, bool /*is_on*/) noexcept {}
    /// The unread bytes of the sending lane may be too many unless `exact`.
    virtual stream_status status(bool /*exact*/) noexcept { return {}; }

    virtual void notify(notice /*news*/) noexcept {}
    /// Returns those of `which` that the kernel is not to shut down now.
    virtual directions shut_down(directions /*which*/) noexcept { return {}; }
    /// Starts to put the sending direction back on TCP, or `both`.
    virtual void leave(diag::take_back_cause /*cause*/, bool /*both*/) noexcept {}
    /// One step of a wait that `began` with `leave`, or precedes `close`. Returns when to call again if
    /// nothing happens, or nothing once the wait is over. Giving up may cost the connection.
    virtual std::optional<instant> settle(purpose /*why*/, instant /*began*/) noexcept {
        return std::nullopt;
    }
    /// The process is about to close its last descriptor, or to end. The stream is over afterwards.
    virtual void close(diag::take_back_cause /*cause*/, bool /*is_last_holder*/) noexcept {}
    /// The control thread's turn. Returns when to call again; if `never` and it is over, it is destroyed.
    virtual instant serve(instant /*now*/) noexcept { return never; }

    /// Whether its fabric has to be polled for it to show news. Such a stream cannot be inherited either.
    [[nodiscard]] bool needs_polling() const noexcept {
        return what != kind::tcp && what != kind::shared_memory;
    }

    const kind what;
    bool is_over = false;
    /// It is part of the control plane, so only the control thread destroys it, and no child does.
    bool is_served = false;
    /// Null unless on shared memory.
    wait_hints* hints = nullptr;
    /// The connection chains those that are over and still served.
    std::unique_ptr<stream> next_retired;
};

}  // namespace usersmc
