#pragma once
#include "base/fork_gate.hpp"
#include "core/connection/transitions.hpp"

namespace usersmc {

/// One of the program's TCP sockets: a lock, what all its states share, and the state that it is in.
///
/// Nothing here blocks. Every call needs the connection locked, unless it says otherwise.
class connection : public tcp_end {
public:
    /// Lets a caller use the stream for one expression, after which the state follows it.
    class stream_access;
    enum class involvement : std::uint8_t { none, some, needs_polling };

    /// Also takes in any fork since the last time.
    [[gnu::always_inline]] void lock() noexcept {
        if (const gated_mutex::news news = gate.lock(); news != gated_mutex::news::none) [[unlikely]]
            on(event::forked{news == gated_mutex::news::inherited});
    }
    bool try_lock() noexcept { return gate.try_lock(); }
    void unlock() noexcept;

    /// The only place where the state changes.
    void on(event::any happened) noexcept;
    template <class State>
    [[nodiscard]] bool is() const noexcept {
        return std::holds_alternative<State>(state_);
    }
    [[nodiscard]] bool is_connected() const noexcept { return usersmc::is_connected(state_); }
    /// Whether the kernel alone answers for this socket, now and until the program's next call on it.
    [[nodiscard]] bool is_plain() const noexcept;
    /// As of the last unlock. Needs no lock, nor even a reference.
    [[nodiscard]] involvement involved() const noexcept { return involved_.load(std::memory_order_relaxed); }
    /// Stored before any connection's first `needs_polling`, and never cleared. It spares a fork one search.
    static inline constinit std::atomic<bool> has_had_polled_stream{false};

    /// Plain TCP in a state that has no stream. The second is for what cannot end a stream.
    stream_access lanes() noexcept;
    [[nodiscard]] stream& current_stream() const noexcept { return *stream_; }
    /// The stream, if it is a `Stream`.
    template <class Stream>
    Stream* as() noexcept;

    /// As the stream's, but for a socket that has ended in our way.
    transfer send(io_cursor& from) noexcept;
    transfer receive(io_cursor& into, bool peek) noexcept;
    /// `reported` is what the kernel has just said of the socket, if the caller is going to use that.
    readiness look(unsigned wanted, std::size_t at_least, unsigned reported) noexcept;

    /// The control thread's turn. Returns when to call again, and gives it the `spent` streams to destroy.
    instant serve(instant now, std::unique_ptr<stream>& spent) noexcept;
    /// Streams that are over, but belong to the control plane.
    std::unique_ptr<stream> retired;
    /// For a fork; others use `lock`.
    gated_mutex gate;

protected:
    explicit connection(int fd) noexcept;
    ~connection() = default;

private:
    transfer send_after_end(io_cursor& from) noexcept;
    transfer receive_without_stream(io_cursor& into, bool peek, transfer first) noexcept;

    std::atomic<involvement> involved_{};  // A hint for picking a path; that path takes the lock.
    /// The state's, or plain TCP.
    stream* stream_;
    state::any state_;
};

class connection::stream_access {
public:
    explicit stream_access(connection& owner) noexcept : owner_{owner} {}
    [[gnu::always_inline]] ~stream_access() {
        if (owner_.stream_->is_over) [[unlikely]]
            owner_.on(event::came_to_rest{});
    }
    stream_access(const stream_access&) = delete;
    stream_access& operator=(const stream_access&) = delete;
    stream* operator->() const noexcept { return owner_.stream_; }

private:
    connection& owner_;
};

inline connection::stream_access connection::lanes() noexcept {
    return stream_access{*this};
}

template <class Stream>
Stream* connection::as() noexcept {
    if (stream_->is_over) on(event::came_to_rest{});
    return stream_->what == Stream::own_kind ? static_cast<Stream*>(stream_) : nullptr;
}

[[gnu::always_inline]] inline bool connection::is_plain() const noexcept {
    return stream_->what == stream::kind::tcp && !is<state::seeking>() && !fate.is_active() &&
           !identity.may_loop();
}

[[gnu::always_inline]] inline void connection::unlock() noexcept {
    if (stream_->is_over) [[unlikely]]
        on(event::came_to_rest{});
    involved_.store(stream_->needs_polling() ? involvement::needs_polling
                    : is_plain()             ? involvement::none
                                             : involvement::some,
                    std::memory_order_relaxed);
    gate.unlock();
}

inline transfer connection::send(io_cursor& from) noexcept {
    const transfer put = lanes()->send(from);
    return put.result == transfer::outcome::use_tcp && fate.is_active() ? send_after_end(from) : put;
}

inline transfer connection::receive(io_cursor& into, bool peek) noexcept {
    transfer got = lanes()->receive(into, peek);
    if (!got.has_moved()) got = receive_without_stream(into, peek, got);
    if (got.has_moved() ? !peek && into.left() > 0 : got.result == transfer::outcome::would_block)
        ++incoming.refusals;
    return got;
}

}  // namespace usersmc
