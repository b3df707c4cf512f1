#pragma once
#include <functional>
#include <utility>
#include <vector>

#include "base/mutex.hpp"
#include "core/transport/smcr/link/cdc_session.hpp"

namespace usersmc::link {

/// Two links, and a third while an asymmetric one is being replaced.
inline constexpr std::size_t slot_count = 3;
using slot = std::size_t;

class demultiplexer;

/// Hears of a connection's changes: on any thread, under the group's lock, so it must not call the
/// connection.
class connection_observer {
public:
    /// A change that `smc_connection::arm` asked for.
    virtual void wake() noexcept = 0;
    /// The peer's flags or lane note changed, or the connection is lost.
    virtual void take_note() noexcept = 0;

protected:
    ~connection_observer() = default;
};

/// One connection's way through a link group, whichever link carries it. The owner fills the send ring and
/// empties the receive ring, and says so with `tell`. Any thread may call; nothing blocks or allocates.
class smc_connection {
public:
    smc_connection(demultiplexer& demux, std::uint32_t token, std::span<std::byte> send_ring,
                   std::span<std::byte> receive_ring) noexcept;

    [[nodiscard]] std::uint32_t token() const noexcept { return session_.token(); }
    /// Byte n of a direction lives at n modulo its ring's size.
    [[nodiscard]] std::span<std::byte> send_ring() const noexcept { return send_ring_; }
    [[nodiscard]] std::span<std::byte> receive_ring() const noexcept { return receive_ring_; }
    [[nodiscard]] std::size_t peer_ring_size() const noexcept { return session_.peer_size(); }

    /// As of the last poll of the group.
    [[nodiscard]] peer_news news() noexcept;
    /// Polls the group first.
    [[nodiscard]] peer_news fresh_news() noexcept;
    /// Sends what has changed, now or merged with what follows. `done_writing` and `closed` wait for the
    /// data.
    void tell(const stream_state& mine) noexcept;
    void request_consumer_cursor() noexcept;
    [[nodiscard]] traffic_counts counts() noexcept;

    /// Null ends the calls, once this returns.
    void observe(connection_observer* observer) noexcept;
    /// Asks for one wake at the next of these `change` bits, or at a `notable` one.
    void arm(unsigned changes) noexcept;

private:
    friend class demultiplexer;
    demultiplexer& demux_;
    std::span<std::byte> send_ring_;
    std::span<std::byte> receive_ring_;
    cdc_session session_;
    std::array<route, slot_count> routes_{};
    slot slot_ = 0;
    connection_observer* observer_ = nullptr;
    unsigned armed_ = 0;
    bool released_ = false;
    /// It has moved to another link, and posts nothing yet.
    bool held_ = false;
};

/// A link group's data path: routes completions to connections, moves them when a link fails, and keeps LLC
/// messages for the control thread. One lock covers it and its connections, and is never held for long.
class demultiplexer {
public:
    /// An LLC message, not yet checked.
    struct llc_message {
        slot from = 0;
        std::size_t size = 0;
        std::unique_ptr<std::byte[]> bytes;
    };
    struct link_status {
        /// Why the link has failed, or null.
        const char* failure = nullptr;
        bool heard = false;
        bool drained = false;
        std::size_t connections = 0;
    };
    struct connection_status {
        slot on = 0;
        bool bound = false;
        bool finished = false;
        bool lost = false;
    };
    static constexpr std::size_t most_connections = 512;

    /// `kick` has the control thread call link_group::advance soon. It is called from any thread.
    explicit demultiplexer(std::function<void()> kick) noexcept : kick_{std::move(kick)} {}

    /// From a waiting thread of the program. Does nothing while another thread is at it.
    void poll() noexcept;
    /// A thread is about to sleep, so completions must interrupt the control thread.
    void expect_sleep() noexcept;

    // The rest is the control thread's.
    /// Polls, and asks for interrupts unless the program is polling a busy group with no thread `asleep`.
    /// Then it returns true, and has to be called again within about a millisecond.
    bool tend(bool interrupted, bool asleep) noexcept;

    void plug(slot where, queue_pair& device) noexcept;
    /// Lets connections use the link.
    void activate(slot where) noexcept;
    /// Stops the link, and moves its connections to another or loses them. With `hold`, those that move post
    /// nothing until `resume`.
    void unplug(slot where, bool hold) noexcept;
    void resume() noexcept;
    /// Clears `heard`.
    link_status check(slot where) noexcept;
    post_result send_llc(slot where, std::span<const std::byte> message) noexcept;
    std::vector<llc_message> take_llc_messages();
    struct breaches {
        unsigned count = 0;
        cdc::message last;
    };
    /// The connections that were lost to a bad CDC message since the last call.
    breaches take_breaches() noexcept;

    /// A token that no connection has, made of `random` bits; 0 if there is none.
    [[nodiscard]] std::uint32_t free_token(std::uint32_t random) const noexcept;
    void add(smc_connection& line, slot where) noexcept;
    void set_routes(smc_connection& line, const std::array<route, slot_count>& routes) noexcept;
    void bind(smc_connection& line, std::uint32_t peer_token, std::size_t peer_size) noexcept;
    /// Its owner is done: tells the peer so, and kicks once the connection is finished.
    void release(smc_connection& line) noexcept;
    void remove(smc_connection& line) noexcept;
    connection_status check(smc_connection& line) noexcept;

private:
    friend class smc_connection;
    class collector;
    struct path {
        explicit path(queue_pair& pair) noexcept : device{pair}, queue{pair} {}
        queue_pair& device;
        send_queue queue;
        const char* failure = nullptr;
        bool active = false;
        bool heard = false;
        bool draining = false;
        /// Some connection found the queue full.
        bool starved = false;
    };

    [[nodiscard]] smc_connection* find(std::uint32_t token) const noexcept;
    void drain() noexcept;
    void drain(slot where) noexcept;
    void listen() noexcept;
    void on_cdc(const cdc::message& message) noexcept;
    void on_llc(slot from, std::span<const std::byte> bytes) noexcept;
    void flush(smc_connection& line) noexcept;
    void flush_all() noexcept;
    void announce(smc_connection& line, unsigned changes) noexcept;
    void lose(smc_connection& line) noexcept;
    void fail(slot where, const char* cause) noexcept;
    void evacuate(slot where, bool hold) noexcept;

    std::function<void()> kick_;
    mutex lock_;
    std::array<std::optional<path>, slot_count> paths_;
    /// Indexed by a token's low bits.
    std::array<smc_connection*, most_connections> connections_{};
    std::size_t next_served_ = 0;
    std::array<llc_message, 64> llc_inbox_;
    std::size_t llc_count_ = 0;
    breaches breaches_;
    bool listening_ = false;
    /// Since the last `tend`.
    bool program_polled_ = false;
    bool had_traffic_ = false;
};

}  // namespace usersmc::link
