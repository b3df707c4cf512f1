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
    /// The socket has ended where TCP's peer would have closed in good order.
    void end_cleanly() noexcept { active_ = true; }
    /// The socket has ended, and the stream is short of bytes or its `error` has been used up.
    void fail(int error) noexcept {
        active_ = has_failed_ = true;
        reset(error);
    }
    /// Whether the answers come from here.
    [[nodiscard]] bool is_active() const noexcept { return active_; }
    /// False while the connection would only be half closed.
    [[nodiscard]] bool is_reset() const noexcept { return reset_; }

    /// After the last byte.
    transfer receive() noexcept {
        if (has_failed_ && error_ != 0) return failure(take_error());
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
    bool active_ = false;
    bool has_failed_ = false;
    bool reset_ = false;
};

}  // namespace usersmc
