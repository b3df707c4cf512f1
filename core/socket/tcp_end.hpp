#pragma once
#include <array>
#include <memory>
#include <optional>

#include "core/diag/connection_report.hpp"
#include "core/diag/off_switch.hpp"
#include "core/socket/call_port.hpp"
#include "core/socket/ending.hpp"
#include "core/socket/fingerprint.hpp"
#include "core/socket/holders.hpp"
#include "core/socket/kernel_socket.hpp"
#include "core/socket/service_queue.hpp"
#include "core/socket/standstill.hpp"
#include "core/socket/upgrade_policy.hpp"
#include "core/socket/watchers.hpp"
#include "core/wire/signal.hpp"

namespace usersmc {

/// What one direction of a connection has seen.
struct direction_account {
    std::uint64_t on_lane = 0;
    /// Sends that found no room, or reads that found no more. An edge-triggered waiter is then owed an event.
    std::uint32_t refusals = 0;
    /// Calls that have gone to the kernel with the connection unlocked.
    std::uint32_t in_kernel = 0;
    standstill last_on_lane;
    bool is_shut_down = false;
    /// Wraps. What the kernel said of the socket before a lane closed says nothing of it afterwards.
    std::uint8_t closed_lanes = 0;
};

/// This end of a TCP connection: what outlasts the connection's states, and what each of them works on. All
/// of it needs the connection locked, unless it says otherwise.
class tcp_end : public servable {
public:
    /// Why the socket stays on TCP, or none. That is for good, unless it `is_lent`.
    diag::reason pinned_for{};
    bool has_joined = false;
    bool has_switched = false;
    /// This process has given it to a child, which may be the one to use it.
    bool has_forked = false;
    /// Only a parent can drop the marker that a late RDMA writer is still to send.
    bool expects_marker = false;
    /// Bytes that made the socket readable may have been ours, and dropped since.
    bool drops_bytes = false;
    /// It was on a stream that a child cannot inherit.
    bool was_left_with_parent = false;
    /// The peer was met by the TCP option and shares no run directory with us, so a search there is in vain.
    bool is_remote = false;
    bool is_reported = false;

    /// How many things keep lanes from opening for the moment, with nothing to record.
    std::uint8_t lane_bars = 0;
    ending fate;
    upgrade_policy upgrade;
    std::uint64_t total_received = 0;
    direction_account incoming;
    direction_account outgoing;
    diag::connection_report report;
    kernel_socket socket;
    holders sharers;
    /// Needs no lock.
    watcher_list watchers;
    flow ends;
    fingerprint identity;
    /// For a connection that was met by the option and goes on in the run directory.
    std::unique_ptr<const clc::meeting> rendezvous_token;
    /// Once the peer has introduced itself in band.
    std::unique_ptr<remote_peer> remote;

    direction_account& account(direction which) noexcept {
        return which == direction::send ? outgoing : incoming;
    }
    /// Pinned only until this process is the only holder again, and sees every use.
    [[nodiscard]] bool is_lent() const noexcept {
        return pinned_for != diag::reason::none && !sharers.is_lost();
    }
    [[nodiscard]] bool may_recall() const noexcept { return is_remote && remote && remote->may_recall; }
    /// Whether no blocker keeps a lane from opening.
    [[nodiscard]] bool may_use_lanes() const noexcept;
    /// The same, and smc_switch does not either. That leaves a connection in its link group.
    [[nodiscard]] bool may_open_lane() const noexcept {
        return may_use_lanes() && !diag::off_switch::is_off();
    }
    const wait_options& options() noexcept {
        if (!options_.is_known || sharers.is_shared() || pinned_for != diag::reason::none) read_options();
        return options_;
    }
    /// `non_blocking` is what the program has asked for, in case the kernel cannot be asked.
    void forget_options(std::optional<bool> non_blocking = std::nullopt) noexcept;

    /// These two need no lock. The second has the control thread serve the connection soon.
    void wake() noexcept { watchers.wake(); }
    void request_service() noexcept { service_queue::push(*this); }

    /// For bytes that have moved, and start at `bytes`.
    void count_sent(const transfer& moved, const io_cursor& bytes) noexcept {
        upgrade.count_call(moved.count);
        if (moved.result == transfer::outcome::lane) {
            outgoing.on_lane += moved.count;
            report.sent_on_lane(moved.count);
        } else {
            report.sent_on_tcp(moved.count);
        }
        report.capture_sent(bytes, moved.count);
    }
    void count_received(const transfer& moved, const io_cursor& bytes) noexcept {
        const std::size_t from_tcp = moved.result == transfer::outcome::tcp ? moved.count : moved.from_tcp;
        total_received += moved.count;
        upgrade.count_call(moved.count);
        if (from_tcp > 0) report.received_on_tcp(from_tcp);
        if (from_tcp < moved.count) {
            note_switch();
            incoming.on_lane += moved.count - from_tcp;
            report.received_on_lane(moved.count - from_tcp);
        }
        report.capture_received(bytes, moved.count);
    }
    void note_switch() noexcept {
        if (!has_switched) report.switched();
        has_switched = true;
    }
    void refuse_send() noexcept {
        ++outgoing.refusals;
        wake();
    }
    /// To within half a second: the time since bytes last left or arrived on a lane that has `unread` now.
    duration lane_silence(direction which, std::size_t unread, instant now) noexcept;

    /// Starts a record for a connection that was inherited by fork, or outlived a failed exec.
    void resume_report(bool is_on_lanes) noexcept;
    /// Ends the record. A holder that has hardly used the socket leaves its outcome for another to count.
    void end_report(bool is_last_holder) noexcept;
    /// Logs its totals before an exec, which leaves no later chance.
    void suspend_report() noexcept;

    /// Records why there is no lane. Under SMC_STRICT it resets the connection.
    void decline(diag::reason why, std::string_view detail, std::uint32_t peer_code = 0) noexcept;
    /// The same for good, where the TCP option has shown the peer.
    void decline_remote(diag::reason why, std::string_view detail, std::uint32_t peer_code = 0) noexcept;
    /// What to record for a stream that has to end because lanes are being left for `cause`.
    [[nodiscard]] diag::reason reason_to_leave(diag::take_back_cause cause) const noexcept;
    /// For the peer, every holder, and the program's next call.
    void reset() noexcept;
    void log_reset(std::string_view why, std::string_view detail) const noexcept;

protected:
    explicit tcp_end(int fd) noexcept : socket{fd} {}
    ~tcp_end() = default;

private:
    void read_options() noexcept;

    wait_options options_;
};

}  // namespace usersmc
