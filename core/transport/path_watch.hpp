#pragma once
#include "core/socket/kernel_socket.hpp"

namespace usersmc {

/// Keeps the TCP path under an open sending lane in use, so that conntrack and NAT remember it, and notices
/// when it has been cut. The lane is then given up, and TCP decides whether and when the stream goes on.
class path_watch {
public:
    /// At least once a second while the lane is open. False if the path has stopped answering.
    bool check(kernel_socket& socket, instant now) noexcept {
        open_since_ = std::min(open_since_, now);
        if (now - open_since_ < first_probe) return true;
        socket.probe_path(true);
        const duration silence = socket.silence();
        if (silence < std::exchange(last_silence_, silence)) socket.probe_again();
        is_in_doubt_ = now - open_since_ >= first_probe + answer_time &&
                       silence >= kernel_socket::probe_interval + answer_time;
        return !is_in_doubt_;
    }

    void lane_closed(kernel_socket& socket) noexcept {
        open_since_ = never;
        socket.probe_path(false);
    }

    /// Only TCP's own acknowledgement may open the next lane: the path may be cut in one direction alone.
    [[nodiscard]] bool is_in_doubt() const noexcept { return is_in_doubt_; }
    void acknowledged() noexcept { is_in_doubt_ = false; }

private:
    /// Most lanes close before this, and cost nothing.
    static constexpr duration first_probe = 1s;
    static constexpr duration answer_time = 2500ms;

    instant open_since_ = never;
    duration last_silence_{};
    bool is_in_doubt_ = false;
};

}  // namespace usersmc
