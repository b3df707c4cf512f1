#pragma once
#include <memory>

#include "core/socket/tcp_end.hpp"
#include "core/stream/rfc_stream.hpp"
#include "core/transport/path_watch.hpp"
#include "core/transport/smcr/link/smc_connection.hpp"
#include "core/transport/stream.hpp"

namespace usersmc {

/// A connection to a kernel's SMC-R. It has no way back to TCP, so it answers for the socket to the end, and
/// outlives it until the peer has read everything.
class af_smc_stream final : public stream, private link::connection_observer {
public:
    static constexpr kind own_kind = kind::af_smc;

    /// The rings with the latest news. What is done to them goes to the peer at the end of the expression.
    class access {
    public:
        access(af_smc_stream& lane, bool polls) noexcept;
        ~access();
        access(const access&) = delete;
        access& operator=(const access&) = delete;
        rfc_stream* operator->() const noexcept { return &lane_.rings_; }

    private:
        af_smc_stream& lane_;
    };

    af_smc_stream(std::shared_ptr<link::smc_connection> line, tcp_end& end) noexcept;
    ~af_smc_stream() override;

    /// When it is given to its connection, with what the program has sent so far.
    void begin(io_cursor early) noexcept;
    /// For what only this stream has: urgent data, and an error of its own. `polls` asks the device first.
    access rings(bool polls = false) noexcept { return {*this, polls}; }
    transfer send_urgent(io_cursor& from) noexcept { return send(from, true); }

    transfer send(io_cursor& from) noexcept override { return send(from, false); }
    transfer receive(io_cursor& into, bool peek) noexcept override;
    transfer room(std::size_t enough, std::size_t unit) noexcept override;
    readiness look(unsigned wanted, std::size_t at_least) noexcept override;
    void arm(unsigned wanted, bell_id bell, bool is_on) noexcept override;
    stream_status status(bool exact) noexcept override;
    void notify(notice news) noexcept override;
    directions shut_down(directions which) noexcept override;
    void leave(diag::take_back_cause cause, bool both) noexcept override;
    void close(diag::take_back_cause cause, bool is_last_holder) noexcept override;
    instant serve(instant now) noexcept override;

    /// A kernel drops unread bytes when a link group goes, so a process waits for its lingering streams
    /// before it ends. False if it gave up because their readers stood still.
    static bool wait_for_readers() noexcept;

private:
    void wake() noexcept override;
    void take_note() noexcept override { end_.request_service(); }

    transfer send(io_cursor& from, bool urgent) noexcept;
    void abort(diag::reason why) noexcept;
    /// The socket is not touched again.
    void linger() noexcept;

    std::shared_ptr<link::smc_connection> line_;
    tcp_end& end_;
    rfc_stream rings_;
    stream_state published_;
    path_watch path_;
    instant closed_at_ = never;
    std::size_t last_unread_ = 0;
    bool has_begun_ = false;
    // Read by `wake`, which runs under the link group's lock instead. It orders nothing.
    std::atomic<bool> wakes_control_thread_{false};
};

}  // namespace usersmc
