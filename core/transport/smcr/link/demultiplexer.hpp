#pragma once
#include <mutex>
#include <utility>
#include <vector>

#include "core/transport/smcr/link/group_lock.hpp"
#include "core/transport/smcr/link/smc_connection.hpp"

namespace usersmc::link {

/// The receiving half of a link group's data path: routes completions to connections, and keeps LLC messages
/// for the control thread. Its lock covers the multiplexer and the connections too, and is never held for
/// long.
class demultiplexer {
public:
    /// An LLC message, not yet checked.
    struct llc_message {
        slot from = 0;
        std::size_t size = 0;
        std::unique_ptr<std::byte[]> bytes;
    };
    struct link_status : multiplexer::link_status {
        bool heard = false;
    };
    struct breaches {
        unsigned count = 0;
        cdc::message last;
    };
    /// Holds the lock while it lives.
    class locked_multiplexer {
    public:
        locked_multiplexer(group_lock& lock, multiplexer& mux) noexcept : hold_{lock}, mux_{mux} {}
        multiplexer* operator->() const noexcept { return &mux_; }

    private:
        std::lock_guard<group_lock> hold_;
        multiplexer& mux_;
    };

    /// `kick` has the control thread call link_group::advance soon. It is called from any thread.
    explicit demultiplexer(std::function<void()> kick) : kick_{std::move(kick)}, mux_{kick_} {}

    /// Every other method takes the lock itself.
    [[nodiscard]] locked_multiplexer lock() noexcept { return {lock_, mux_}; }
    /// See group_lock::call_for.
    void call_for(connection_state& connection) noexcept { lock_.call_for(connection); }
    /// From a waiting thread of the program. Does nothing while another thread is at it.
    void poll() noexcept;
    /// Waits for its turn to poll, and returns what the connection has heard by then.
    [[nodiscard]] peer_news poll_for(const connection_state& connection) noexcept;
    /// A thread is about to sleep, so completions must raise interrupts.
    void expect_sleep() noexcept;
    /// Polls, and asks for interrupts unless the program is polling a busy group with no thread `asleep`.
    /// Then it returns true, and has to be called again within about a millisecond.
    bool tend(bool interrupted, bool asleep) noexcept;

    // The rest is the control thread's.
    void plug(slot where, queue_pair& device) noexcept;
    /// Halts the link and takes its last completions; then as multiplexer::unplug.
    void unplug(slot where, bool hold) noexcept;
    /// Clears `heard`.
    link_status check(slot where) noexcept;
    std::vector<llc_message> take_llc_messages();
    /// The connections that were lost to a bad CDC message since the last call.
    breaches take_breaches() noexcept;

private:
    class collector;
    struct link_receiver {
        queue_pair* device = nullptr;
        bool heard = false;
        bool draining = false;
    };

    void drain() noexcept;
    void drain(slot where) noexcept;
    void listen() noexcept;
    void on_message(slot from, std::span<const std::byte> bytes) noexcept;
    void on_cdc(slot from, const cdc::message& message, std::span<const std::byte> carried) noexcept;
    void on_llc(slot from, std::span<const std::byte> bytes) noexcept;

    std::function<void()> kick_;
    multiplexer mux_;
    group_lock lock_{mux_};
    std::array<link_receiver, slot_count> links_;
    std::array<llc_message, 64> llc_inbox_;
    std::size_t llc_count_ = 0;
    breaches breaches_;
    bool listening_ = false;
    /// Since the last `tend`.
    bool program_polled_ = false;
    bool had_traffic_ = false;
};

}  // namespace usersmc::link
