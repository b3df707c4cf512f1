#pragma once
#include <memory>

#include "base/clock.hpp"
#include "core/stream/rfc_stream.hpp"
#include "core/transport/channel.hpp"
#include "core/transport/smcr/link/demultiplexer.hpp"

namespace usersmc {

/// A connection to a kernel's SMC-R. It has no way back to TCP, so it answers for the socket to the end, and
/// outlives it until the peer has read everything. Calls are made under the connection's lock; it is
/// destroyed on the control thread.
class af_smc_stream final : private link::connection_observer {
public:
    /// The stream with the latest news. What is done to it goes to the peer at the end of the expression.
    class access {
    public:
        access(af_smc_stream& lane, bool polls) noexcept;
        ~access();
        access(const access&) = delete;
        access& operator=(const access&) = delete;
        rfc_stream* operator->() const noexcept { return &lane_.stream_; }

    private:
        af_smc_stream& lane_;
    };

    af_smc_stream(std::shared_ptr<link::smc_connection> line, channel_host& host) noexcept;
    ~af_smc_stream();
    af_smc_stream(const af_smc_stream&) = delete;
    af_smc_stream& operator=(const af_smc_stream&) = delete;

    /// `polls` asks the device first.
    access stream(bool polls = false) noexcept { return {*this, polls}; }
    /// Asks for a wake when one of these poll() events may have come.
    void arm(unsigned wanted) noexcept;
    /// Reads the options of the program's that bear on the stream.
    void follow_options(int socket) noexcept;

    /// The stream has been closed or aborted, and the socket is not to be touched again.
    void linger(instant now) noexcept;
    [[nodiscard]] bool is_lingering() const noexcept { return closed_at_ != never; }
    /// The control thread's turn. Returns when to call again, or `never` once it may be destroyed.
    instant serve(instant now) noexcept;

    /// A kernel drops unread bytes when a link group goes, so a process waits for its lingering lanes before
    /// it ends. False if it gave up because their readers stood still.
    static bool wait_for_readers() noexcept;
    static void forget_in_child() noexcept;

private:
    void wake() noexcept override;
    void take_note() noexcept override { host_.request_service(); }

    std::shared_ptr<link::smc_connection> line_;
    channel_host& host_;
    rfc_stream stream_;
    stream_state published_;
    instant closed_at_ = never;
    std::size_t last_unread_ = 0;
    // Read by `wake`, which runs under the link group's lock instead. It orders nothing.
    std::atomic<bool> wakes_control_thread_{false};
};

}  // namespace usersmc
