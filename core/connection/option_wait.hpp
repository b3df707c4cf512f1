#pragma once
#include "core/socket/tcp_end.hpp"
#include "core/transport/stream.hpp"

namespace usersmc {

/// A socket that has sent the TCP option and is still connecting. Whatever arrives may be CLC, so nothing is
/// sent or received until the answer to the option is known.
class option_wait final : public stream {
public:
    static constexpr kind own_kind = kind::option_wait;
    explicit option_wait(tcp_end& end) noexcept : stream{own_kind}, end_{end} {}

    transfer send(io_cursor& from) noexcept override {
        return from.left() == 0 && !end_.outgoing.is_shut_down ? transfer{transfer::outcome::lane}
                                                               : room(1, 1);
    }
    transfer room(std::size_t /*enough*/, std::size_t /*unit*/) noexcept override {
        if (end_.outgoing.is_shut_down) return {transfer::outcome::failed, EPIPE};
        end_.refuse_send();
        return {transfer::outcome::would_block};
    }
    transfer receive(io_cursor& /*into*/, bool /*peek*/) noexcept override {
        return {end_.incoming.is_shut_down ? transfer::outcome::end : transfer::outcome::would_block};
    }
    readiness look(unsigned wanted, std::size_t /*at_least*/) noexcept override {
        return {.ready = end_.incoming.is_shut_down ? events::readable | POLLRDHUP : 0U,
                .trusted = events::writable | POLLWRBAND | events::broken,
                .ask = wanted & events::writable,
                .needs_kernel = true};
    }
    stream_status status(bool /*exact*/) noexcept override { return {.receiving = {lane_state::changing}}; }
    std::optional<instant> settle(purpose why, instant began) noexcept override {
        const bool waits = why == purpose::hand_over && end_.pinned_for != diag::reason::none &&
                           clock_now() < began + hand_over_limit;
        return waits ? std::optional{began + hand_over_limit} : std::nullopt;
    }
    void close(diag::take_back_cause /*cause*/, bool /*is_last_holder*/) noexcept override { is_over = true; }
    /// For a program that makes no call on its socket once it has connected.
    instant serve(instant now) noexcept override { return now + connect_check; }

private:
    static constexpr duration connect_check = 50ms;
    static constexpr duration hand_over_limit = 3s;
    tcp_end& end_;
};

}  // namespace usersmc
