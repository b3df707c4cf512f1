#pragma once
#include <functional>

#include "core/transport/smcr/link/connection_table.hpp"

namespace usersmc::link {

/// The sending half of a link group's data path: shares the links' send queues among the connections, and
/// moves connections when their link goes. Not thread-safe: it is reached through demultiplexer::lock.
class multiplexer {
public:
    struct link_status {
        /// Why the link has failed, or null.
        const char* failure = nullptr;
        bool drained = false;
        std::size_t connections = 0;
    };

    /// `kick` is the demultiplexer's.
    explicit multiplexer(std::function<void()> kick) noexcept : kick_{std::move(kick)} {}

    void plug(slot where, queue_pair& device) noexcept { links_[where].emplace(device); }
    /// Lets connections use the link.
    void activate(slot where) noexcept;
    /// From now on each link has at most this many messages under way.
    void limit_messages(std::size_t most) noexcept { most_messages_ = most; }
    void deactivate(slot where) noexcept { links_[where]->active = false; }
    /// Deactivates it, and has the control thread remove it. `cause` is a string constant.
    void fail(slot where, const char* cause) noexcept;
    /// The link is halted. Moves its connections to another or loses them. With `hold`, those that move post
    /// nothing until `resume`.
    void unplug(slot where, bool hold) noexcept;
    void resume() noexcept;
    [[nodiscard]] link_status status_of(slot where) const noexcept;

    post_result send_llc(slot where, std::span<const std::byte> message) noexcept;
    /// As completion_sink::on_sent.
    void on_sent(slot where, std::uint64_t id) noexcept;
    /// After a poll: serves the connections that found the link's queue full.
    void refill(slot where) noexcept;

    [[nodiscard]] connection_table& connections() noexcept { return connections_; }
    /// Posts the connection's work, as far as there is room. The rest follows when there is.
    void flush(connection_state& connection) noexcept;
    /// Acts on what the owner has left in its mailbox.
    void take_mail(connection_state& connection) noexcept;
    void want_grown(connection_state& connection, grown_sizes wanted) noexcept;
    /// Reports these `change` bits to its observer, and flushes.
    void on_change(connection_state& connection, unsigned changes) noexcept;
    void lose(connection_state& connection) noexcept;
    /// Its owner is done: tells the peer so, and kicks once the connection is finished.
    void release(connection_state& connection) noexcept;

private:
    struct link_sender {
        explicit link_sender(queue_pair& device) noexcept : queue{device} {}
        send_queue queue;
        const char* failure = nullptr;
        bool active = false;
        /// Some connection found the queue full.
        bool starved = false;
    };

    void flush_all() noexcept;
    void announce(connection_state& connection, unsigned changes) noexcept;

    std::function<void()> kick_;
    std::array<std::optional<link_sender>, slot_count> links_;
    connection_table connections_;
    std::size_t next_served_ = 0;
    std::size_t most_messages_ = queue_pair::most_depth;
};

}  // namespace usersmc::link
