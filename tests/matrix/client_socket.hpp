#pragma once
#include <poll.h>
#include <sys/epoll.h>

#include <array>
#include <span>

#include "tests/native/program.hpp"

namespace testing {

/// A connection that waits in one of four ways. No wait has a time limit, which would hide a lost wake-up.
class client_socket {
public:
    enum way { blocking, by_poll, by_level, by_edge };
    static constexpr std::array way_names{"blocking calls", "poll", "level-triggered epoll",
                                          "edge-triggered epoll"};

    client_socket(const sockaddr_in& server, way waits) : fd_{connect_to(server)}, waits_{waits} {
        if (waits != by_level && waits != by_edge) return;
        set_ = checked(epoll_create1(0), "epoll_create1");
        watch(EPOLL_CTL_ADD, waits == by_edge ? EPOLLIN | EPOLLOUT | EPOLLET : EPOLLIN);
    }
    client_socket(const client_socket&) = delete;
    ~client_socket() {
        close(fd_);
        if (set_ >= 0) close(set_);
    }

    ssize_t send_some(std::string_view bytes) {
        return retry(POLLOUT, [&](int flags) { return send(fd_, bytes.data(), bytes.size(), flags); });
    }
    ssize_t receive_some(std::span<char> room) {
        return retry(POLLIN, [&](int flags) { return recv(fd_, room.data(), room.size(), flags); });
    }
    void finish_sending() const { shutdown(fd_, SHUT_WR); }
    void reset_at_close() const {
        const linger at_once{1, 0};
        checked(setsockopt(fd_, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), "SO_LINGER");
    }

private:
    ssize_t retry(short events, auto call) {
        while (true) {
            const ssize_t count = call(waits_ == blocking ? 0 : MSG_DONTWAIT);
            if (count >= 0 || errno != EAGAIN || waits_ == blocking) return count;
            await(events);
        }
    }

    void await(short events) {
        if (waits_ == by_poll) {
            pollfd entry{fd_, events, 0};
            checked(poll(&entry, 1, -1), "poll");
            return;
        }
        if (waits_ == by_level && watched_ != static_cast<unsigned>(events)) watch(EPOLL_CTL_MOD, events);
        epoll_event event{};
        // SIGCONT interrupts epoll_wait, though it has no handler.
        while (epoll_wait(set_, &event, 1, -1) < 0) {
            if (errno != EINTR) fail("epoll_wait");
        }
        if (event.data.ptr != this) fail("foreign event");
    }

    void watch(int operation, unsigned events) {
        epoll_event event{events, {.ptr = this}};
        checked(epoll_ctl(set_, operation, fd_, &event), "epoll_ctl");
        watched_ = events;
    }

    int fd_;
    way waits_;
    int set_ = -1;
    unsigned watched_ = 0;
};

}  // namespace testing
