#pragma once
#include <memory>

#include "base/mutex.hpp"
#include "base/ref_counted.hpp"
#include "core/socket/ending.hpp"
#include "core/socket/fingerprint.hpp"
#include "core/socket/holders.hpp"
#include "core/socket/inband_state.hpp"
#include "core/socket/kernel_socket.hpp"
#include "core/socket/lane_history.hpp"
#include "core/socket/last_bytes.hpp"
#include "core/socket/path_watch.hpp"
#include "core/socket/readiness.hpp"
#include "core/socket/standstill.hpp"
#include "core/socket/upgrade_policy.hpp"
#include "core/socket/watchers.hpp"
#include "core/transport/channel.hpp"

namespace usersmc {

/// One of the program's TCP sockets: where each direction's bytes go, and when that changes.
///
/// Nothing here blocks. Every call needs the connection locked, unless it says otherwise.
class connection : public ref_counted, public channel_host {
public:
    enum class phase : std::uint8_t {
        unconnected,
        listening,
        connecting,
        dormant,   ///< On TCP, until it proves busy enough for another look.
        seeking,   ///< The control thread is looking for the peer, or talking to it.
        joined,    ///< In a link group; either direction may be on a lane.
        finished,  ///< On TCP for good, or closed.
    };

    void lock() noexcept { lock_.lock(); }
    bool try_lock() noexcept { return lock_.try_lock(); }
    void unlock() noexcept {
        involved_.store(!is_plain(), std::memory_order_relaxed);
        lock_.unlock();
    }
    /// The opposite of is_plain, as of the last unlock. Needs no lock, nor even a reference.
    [[nodiscard]] bool is_involved() const noexcept { return involved_.load(std::memory_order_relaxed); }

    [[nodiscard]] phase stage() const noexcept { return phase_; }
    [[nodiscard]] const flow& ends() const noexcept { return ends_; }
    kernel_socket& socket() noexcept { return socket_; }
    holders& sharers() noexcept { return holders_; }
    diag::connection_report& report() noexcept { return report_; }
    /// Null unless joined.
    [[nodiscard]] channel* lanes() const noexcept { return channel_.get(); }
    ending& fate() noexcept { return ending_; }
    fingerprint& identity() noexcept { return fingerprint_; }
    upgrade_policy& upgrade() noexcept { return upgrade_; }
    [[nodiscard]] const upgrade_policy& upgrade() const noexcept { return upgrade_; }
    inband_state& inband() noexcept { return inband_; }

    // Life (connection.cpp).
    void start_listening(net_cookie net, const endpoint& local) noexcept;
    void start_connecting() noexcept;
    void establish(const flow& ends, bool is_client) noexcept;
    /// Records the reason, also of a socket that connects later, and keeps it on TCP. Follow with `settle`.
    void pin(diag::reason why, std::string_view detail) noexcept;
    /// The reason for the pin, or none.
    [[nodiscard]] diag::reason pinned_for() const noexcept { return pinned_for_; }
    /// Starts to give up both lanes, and any negotiation. Follow with `settle`.
    void leave_lanes(diag::take_back_cause cause) noexcept;
    /// Whether every unread byte is on TCP, where anybody can read it.
    bool settle() noexcept;
    /// Stops waiting for `settle`, which may cost the connection if its fabric cannot leave things as they
    /// are.
    void stop_settling() noexcept;
    /// Before a read. If a fork stopped waiting for an RDMA writer, only the parent can drop the marker that
    /// is still to come, so a child that wants the stream resets it.
    void guard_against_marker() noexcept;
    /// Call it before the kernel's shutdown. Returns whether the receiving half of that is to be left out: it
    /// would refuse the bytes that the writer has yet to take back, so it is made once they have come.
    bool shut_down(bool receiving, bool sending) noexcept;
    /// Whether `close` can follow at once. If not, repeat this for a short while, unlocked in between.
    bool is_ready_to_close(diag::take_back_cause cause) noexcept;
    /// The process is about to close its last descriptor, or to end.
    void close(diag::take_back_cause cause) noexcept;
    /// Counts the child of the coming fork as a holder. Follow with `settle`.
    void share_with_child(holders::block* spare) noexcept;
    /// The last call before it, with the lock that is held across it.
    void before_fork() noexcept;
    void after_fork_in_parent() noexcept { childs_channel_.reset(); }
    /// Whether a child could do without the writer's take-back.
    [[nodiscard]] bool can_share_ring() const noexcept {
        return channel_ && mode_ == diag::mode::smcd && to_consume_ == 0 && pinned_for_ == diag::reason::none;
    }
    /// In a forked child, which has no part in its parent's link groups and records.
    void forget_parent() noexcept;
    /// Logs the connection's totals before an exec, which leaves no later chance.
    void suspend_report() noexcept;
    /// Starts a record for a connection that was inherited by fork, or outlived a failed exec.
    void resume_report() noexcept;

    // Negotiation (connection_negotiation.cpp).
    void postpone_upgrade_check() noexcept;
    /// Looks whether other holders have gone, and records it when a busy connection is kept off its lanes.
    bool recount_holders(instant now) noexcept;
    /// See upgrade_policy.
    void count_blind_watcher(int change) noexcept;
    [[nodiscard]] bool may_use_lanes() const noexcept;
    void start_seeking() noexcept;
    /// Control thread.
    void join(std::unique_ptr<channel> lanes, diag::mode mode, std::uint32_t link_group) noexcept;
    /// Stays on TCP until the next upgrade check; under SMC_STRICT, resets the connection.
    void decline(diag::reason why, std::string_view detail, std::uint32_t peer_code = 0) noexcept;
    /// Ends a search that found nobody, with nothing to record.
    void stop_seeking() noexcept;
    /// Whether a first send that waits may yet get a lane.
    [[nodiscard]] bool hopes_for_lane() const noexcept;
    [[nodiscard]] bool has_outlived_first_offer(instant now) const noexcept;
    /// Why it has none yet.
    [[nodiscard]] diag::reason hindrance() const noexcept;
    [[nodiscard]] bool has_switched() const noexcept { return has_switched_; }

    // Bytes (connection_io.cpp).
    transfer send(io_cursor& from) noexcept;
    transfer receive(io_cursor& into, bool peek) noexcept;
    /// See channel::send_fast. Where these move nothing, the two above know what to do.
    bool send_fast(io_cursor& from) noexcept;
    std::size_t receive_fast(io_cursor& into, int looks) noexcept;
    /// As `send`, but moves nothing: with `lane`, the count is how many bytes the next send will take. It may
    /// be too low once it reaches `enough`. Less than a `unit`, a page at most, counts as no room.
    transfer room_to_send(std::size_t enough, std::size_t unit) noexcept;
    /// Sends no more bytes than room_to_send has just given, whatever has become of the lane since.
    void send_surely(io_cursor& from) noexcept;
    /// One attempt on TCP, for a call that has already moved bytes and so cannot be handed to the kernel
    /// whole.
    transfer send_on_tcp(io_cursor& from) noexcept;
    transfer receive_on_tcp(io_cursor& into, bool peek) noexcept;
    /// Whether the next bytes should go through `send_tagged`, for the fingerprint's sake.
    [[nodiscard]] bool wants_tagged_send() noexcept;
    /// As send_on_tcp. It moves nothing, and says use_tcp, if the moment is wrong after all.
    transfer send_tagged(io_cursor& from) noexcept;
    /// Consumes bytes that a peek has shown, even if a take-back has them on their way again by now.
    void consume(const io_cursor& bytes) noexcept;
    /// Keeps the socket's error for the next call, when this one has bytes to report instead.
    void keep_error(int error) noexcept override;
    /// A call needs `count` bytes at once. Returns whether it has to wait for them in the kernel.
    bool needs_at_once(std::size_t count) noexcept;
    [[nodiscard]] std::size_t count_last_bytes() const noexcept { return last_bytes_.available(); }
    /// Takes the sending lane back, so that bytes which go straight to the socket keep their place.
    void close_sending(diag::take_back_cause cause) noexcept;
    /// Opens the sending lane if it can. Returns whether it is open.
    bool open_sending() noexcept;
    /// Bracket a call that goes to the kernel with the connection unlocked. `count` is what it moved.
    void enter_kernel(direction which) noexcept { ++in_kernel_[static_cast<std::size_t>(which)]; }
    void leave_kernel(direction which, std::size_t count, bool would_block) noexcept;
    /// Whether the end of the stream or error that the kernel has just reported is not the program's.
    bool masks_ending() noexcept;
    const wait_options& options() noexcept;
    void forget_options() noexcept { options_known_ = false; }
    /// What the program has asked for, in case the kernel cannot be asked.
    void expect_non_blocking(bool on) noexcept { options_.non_blocking = on; }
    [[nodiscard]] std::uint64_t moved_on_lane(direction which) const noexcept {
        return on_lane_[static_cast<std::size_t>(which)];
    }
    /// To within half a second: the time since bytes last left or arrived on a lane.
    duration lane_silence(direction which, instant now) noexcept;
    [[nodiscard]] std::uint64_t total_received() const noexcept { return received_; }
    /// As readiness::arrived, for a direction that is on TCP.
    std::uint64_t arrived_on_tcp() noexcept;
    /// Goes up whenever a send finds no room; an edge-triggered waiter is then owed an event.
    [[nodiscard]] std::uint32_t refused_sends() const noexcept { return refused_sends_; }
    /// Counts the reads that found no more. What a take-back then still brings is owed an edge.
    [[nodiscard]] std::uint32_t dry_reads() const noexcept { return dry_reads_; }
    /// A splice has delivered bytes that TCP has yet to repeat, and that would make a close a reset.
    [[nodiscard]] bool awaits_repeats() const noexcept { return to_consume_ > 0; }
    [[nodiscard]] bool has_shut_down_sending() const noexcept { return shut_send_; }

    // Readiness (connection_readiness.cpp).
    /// Whether the kernel alone answers for this socket, now and until the program's next call on it.
    [[nodiscard]] bool is_plain() const noexcept {
        return phase_ != phase::seeking && phase_ != phase::joined && !ending_.is_expected() &&
               !inband_.is_active() && to_consume_ == 0 && last_bytes_.available() == 0 &&
               !fingerprint_.may_loop();
    }
    /// Whether its fabric has to be polled for the lanes to show news; shared memory shows it by itself.
    [[nodiscard]] bool needs_polling() const noexcept {
        return channel_ ? mode_ != diag::mode::smcd : inband_.is_active();
    }
    /// Readable means at least `at_least` bytes; 0 stands for SO_RCVLOWAT.
    readiness look(unsigned wanted, std::size_t at_least = 0) noexcept;
    /// The kernel has reported these for the socket. Returns those that are not our own doing. Look again
    /// afterwards.
    unsigned saw(unsigned reported) noexcept;
    /// poll() on the socket, less our own doing.
    unsigned kernel_events(unsigned wanted) noexcept;
    void arm(unsigned wanted, bell_id bell) noexcept;
    void disarm(unsigned wanted, bell_id bell) noexcept;
    /// These two need no lock.
    watcher_list& watchers() noexcept { return watchers_; }
    void wake() noexcept override { watchers_.wake(); }

    // The control thread's part (connection_upkeep.cpp).
    /// Needs no lock.
    void request_service() noexcept override;
    /// Returns when to call again, or `never`.
    instant serve(instant now) noexcept;
    /// A channel that has been detached, for the control thread to destroy.
    std::unique_ptr<channel> take_retired() noexcept { return std::move(retired_); }
    /// Leaves the link group at once, because the control plane is being torn down.
    void abandon_lanes() noexcept;

protected:
    explicit connection(int fd) noexcept : socket_{fd} {}
    ~connection() = default;

private:
    friend class service_queue;
    friend class inband_state;

    /// The only place where the phase changes.
    void enter(phase next) noexcept;
    tcp_port& tcp() noexcept override { return socket_; }
    /// For the peer, every holder, and the program's next call.
    void reset() noexcept;
    bool confirm_order() noexcept override;
    void lost_order() noexcept override;
    bool sent_round_lane() noexcept;
    void reset_for_order(std::string_view where) noexcept;
    bool finish_consuming() noexcept;
    bool keep_last_bytes() noexcept;
    void finish_shutdown() noexcept;
    void passed_offer(std::size_t count) noexcept;
    instant check_hold_back(instant now) noexcept;
    transfer count_sent_on_tcp(long result, const io_cursor& bytes) noexcept;
    void check_sending_lane(instant now) noexcept;
    void took_back(diag::take_back_cause cause, std::size_t count) noexcept override;
    void count_sent_on_lane(std::size_t count, const io_cursor& bytes) noexcept;
    void count_received(const transfer& result, const io_cursor& bytes) noexcept;
    transfer receive_slowly(io_cursor& into, bool peek, transfer first) noexcept;
    transfer receive_last_bytes(io_cursor& into, bool peek) noexcept;
    transfer read_socket(io_cursor& into, bool peek) noexcept;
    void count_read_from_tcp(std::size_t count) noexcept;
    void follow_peer() noexcept;
    void follow_socket(unsigned kernel_events) noexcept;
    void leave_group(bool closing) noexcept;
    void offer_lane() noexcept;
    void lane_moved() noexcept;
    [[nodiscard]] bool has_inherited_lane() const noexcept { return channel_ && channel_->is_inherited(); }
    bool has_offer() noexcept;
    void note_switch() noexcept;
    void refuse_send() noexcept;
    void watch_for_stall() noexcept;
    void look_receiving(readiness& seen, unsigned wanted, std::size_t at_least) noexcept;
    void look_sending(readiness& seen, unsigned wanted) noexcept;
    instant check_tail(instant now) noexcept;
    instant check_stall(instant now) noexcept;
    instant check_idleness(instant now) noexcept;

    mutex lock_;
    std::atomic<bool> involved_{false};  // A hint for picking a path; that path takes the lock.
    phase phase_ = phase::unconnected;
    bool has_switched_ = false;
    bool shut_send_ = false;
    bool shut_receive_ = false;
    bool options_known_ = false;
    bool offer_due_ = false;
    bool offer_on_service_ = false;
    bool stalled_ = false;
    bool writer_is_late_ = false;
    bool reported_ = false;
    /// As of the last fork: the ring had bytes that a child cannot get.
    bool child_would_lose_bytes_ = false;
    bool reads_beyond_ring_ = false;
    /// While the kernel's SHUT_RD is put off: how many bytes had arrived at the program's.
    std::optional<std::uint64_t> arrived_at_shutdown_;
    std::unique_ptr<channel> channel_;
    upgrade_policy upgrade_;
    std::uint64_t received_ = 0;
    std::size_t to_consume_ = 0;
    std::array<std::uint64_t, 2> on_lane_{};
    diag::connection_report report_;
    ending ending_;
    inband_state inband_{*this};
    wait_options options_;

    kernel_socket socket_;
    flow ends_;
    holders holders_;
    fingerprint fingerprint_;
    path_watch path_;
    last_bytes last_bytes_;
    /// Never null while there is a channel.
    std::unique_ptr<lane_history> history_;
    std::unique_ptr<channel> retired_;
    /// Only during a fork.
    std::unique_ptr<channel> childs_channel_;
    diag::reason pinned_for_{};
    diag::mode mode_{};
    std::array<std::uint32_t, 2> in_kernel_{};
    std::uint32_t refused_sends_ = 0;
    std::uint32_t dry_reads_ = 0;

    std::array<standstill, 2> last_on_lane_;

    watcher_list watchers_;
    // True from the push onto the service queue until the control thread has taken the connection off.
    std::atomic<bool> queued_{false};
    connection* next_queued_ = nullptr;
};

}  // namespace usersmc
