#pragma once
#include <poll.h>

#include <cerrno>
#include <utility>

#include "core/stream/transfer.hpp"

namespace usersmc {

/// What TCP would say once the peer is gone, for the cases where our socket says something else: the reset
/// that a killed writer's hidden SO_LINGER sends stands for a FIN, and the FIN of a killed reader whose ring
/// held unread bytes stands for a reset.
class ending {
public:
    enum class kind : std::uint8_t { none, fin, reset };

    /// The socket will end, or has.
    void expect(kind how) noexcept {
        if (kind_ == kind::none) kind_ = how;
    }
    /// The socket has ended, and the stream is short of bytes or its `error` has been used up.
    void fail(int error) noexcept {
        kind_ = kind::reset;
        active_ = true;
        reset(error);
    }
    [[nodiscard]] bool is_expected() const noexcept { return kind_ != kind::none; }
    /// The socket has ended: from now on the answers come from here.
    void begin() noexcept {
        active_ = true;
        if (kind_ == kind::reset) reset(ECONNRESET);
    }
    [[nodiscard]] bool is_active() const noexcept { return active_; }
    /// False while the connection would only be half closed.
    [[nodiscard]] bool is_reset() const noexcept { return reset_; }

    /// After the last byte.
    transfer receive() noexcept {
        if (kind_ == kind::reset && error_ != 0) return failure(take_error());
        return {transfer::outcome::end};
    }

    /// The first send to a closed peer succeeds, and brings the reset.
    transfer send(std::size_t count, bool shut_down) noexcept {
        if (!reset_ && !shut_down) {
            if (count > 0) reset(EPIPE);
            return {transfer::outcome::tcp, count};
        }
        return failure(error_ != 0 ? take_error() : EPIPE);
    }

    int take_error() noexcept { return std::exchange(error_, 0); }

    [[nodiscard]] unsigned events(bool shut_down) const noexcept {
        return POLLIN | POLLRDNORM | POLLRDHUP | POLLOUT | POLLWRNORM | (reset_ || shut_down ? POLLHUP : 0) |
               (error_ != 0 ? POLLERR : 0);
    }

private:
    static transfer failure(int error) noexcept {
        return {transfer::outcome::failed, static_cast<std::size_t>(error)};
    }
    void reset(int error) noexcept {
        reset_ = true;
        error_ = error;
    }

    int error_ = 0;
    kind kind_ = kind::none;
    bool active_ = false;
    bool reset_ = false;
};

}  // namespace usersmc
