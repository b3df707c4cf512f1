#pragma once
#include <memory>
#include <optional>

#include "base/clock.hpp"
#include "core/socket/readiness.hpp"
#include "core/transport/channel.hpp"
#include "core/wire/signal.hpp"

namespace usersmc {

class connection;
class clc_phase;
class af_smc_stream;

/// A connection's part in the TCP option and what follows it: the CLC phase while its stream begins with CLC,
/// and the lane to a kernel peer. While it is active, it answers for the socket. Calls need the connection
/// locked.
class inband_state {
public:
    explicit inband_state(connection& ours) noexcept;
    ~inband_state();

    [[nodiscard]] bool is_active() const noexcept { return clc_ || lane_ || awaits_option_; }
    /// The peer was met by the option and shares no run directory with us, so a search there is in vain.
    [[nodiscard]] bool is_remote() const noexcept { return is_remote_; }
    /// It is, or may be about to be, on a lane that cannot go back to TCP.
    [[nodiscard]] bool has_no_way_back() const noexcept;
    [[nodiscard]] clc_phase* held() const noexcept { return clc_.get(); }
    /// Null once it has been closed.
    [[nodiscard]] af_smc_stream* lane() const noexcept;
    /// For a connection that goes on in the run directory.
    [[nodiscard]] const clc::meeting* meeting() const noexcept {
        return meeting_ && !is_remote_ ? &*meeting_ : nullptr;
    }
    void set_meeting(const clc::meeting& place) noexcept { meeting_ = place; }

    /// The socket has sent the option and is still connecting, so whatever arrives may be CLC.
    void await_option(bool awaits) noexcept;
    [[nodiscard]] bool awaits_option() const noexcept { return awaits_option_; }

    // The CLC phase (inband_clc.cpp).
    /// False if it has had to reset the connection.
    bool start_clc_phase(bool kernel_peer) noexcept;
    /// Reads what has arrived, and acts on the verdict unless that is the control thread's to do.
    void follow_clc() noexcept;
    void withdraw(diag::reason why, std::string_view detail) noexcept;
    void stay_on_tcp(diag::reason why, std::string_view detail, std::uint32_t peer_code = 0) noexcept;
    void reset(diag::reason why, std::string_view detail) noexcept;
    /// Control thread, on the verdict `lanes`.
    void join(std::unique_ptr<channel> lanes, std::uint32_t link_group) noexcept;
    void join(std::unique_ptr<af_smc_stream> lane, std::uint32_t link_group) noexcept;

    // The connection's calls of the same names (inband_state.cpp). Nothing means "as usual".
    std::optional<transfer> send(io_cursor& from, bool urgent = false) noexcept;
    std::optional<transfer> room_to_send() noexcept;
    std::optional<transfer> receive(io_cursor& into, bool peek) noexcept;
    std::optional<readiness> look(unsigned wanted, std::size_t at_least) noexcept;
    /// After the connection has noted it. False if the kernel's shutdown is ours to make, or to leave out.
    bool shut_down() noexcept;
    void pinned() noexcept;
    void leave_lanes(diag::take_back_cause cause) noexcept;
    bool settle() noexcept;
    void stop_settling() noexcept;
    bool is_ready_to_close() noexcept;
    void close(bool is_last_holder) noexcept;
    void forget_parent() noexcept;
    instant serve(instant now) noexcept;
    void abandon() noexcept;
    /// A call has failed with the connection's reset: logs why, if that is a fork.
    void explain_reset() noexcept;

private:
    bool release_early_bytes() noexcept;
    void end_clc_phase() noexcept;
    void abort_lane(diag::reason why) noexcept;
    void answer_as_reset() noexcept;

    connection& ours_;
    std::unique_ptr<clc_phase> clc_;
    std::unique_ptr<af_smc_stream> lane_;
    std::optional<clc::meeting> meeting_;
    bool is_remote_ = false;
    bool awaits_option_ = false;
    bool is_parents_ = false;
};

}  // namespace usersmc
