// At both ends of each new connection, one thread makes round trips while another looks for errors on the
// socket. Each end prints, for each way of looking, on how many connections it saw one.
//
// rounds=N   connections for each way
// lanes=1    the round trips should reach a lane; the client counts those that did
// stamps=1   the program asks for transmit timestamps, so that there is something to see
#include <linux/net_tstamp.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <thread>

#include "tests/pairing/pairing.hpp"

namespace pairing {
namespace {

enum class looking : std::uint8_t { poll, level, edge, error_queue };

struct way {
    const char* name;
    looking how;
    /// A sleeper is woken for an error. A spinner can also meet one that is gone again by then.
    int timeout;
};

constexpr std::array<way, 7> ways{{{"poll", looking::poll, -1},
                                   {"poll, spinning", looking::poll, 0},
                                   {"level", looking::level, -1},
                                   {"level, spinning", looking::level, 0},
                                   {"edge", looking::edge, -1},
                                   {"edge, spinning", looking::edge, 0},
                                   {"error queue", looking::error_queue, 0}}};

class watcher {
public:
    watcher(int fd, const way& chosen) : fd_{fd}, way_{chosen} {
        if (way_.how == looking::level || way_.how == looking::edge) {
            epoll_event event{.events = way_.how == looking::edge ? EPOLLIN | EPOLLOUT | EPOLLET : 0U};
            checked(epoll_ctl(set_, EPOLL_CTL_ADD, fd_, &event), "epoll_ctl");
            event.events = EPOLLIN;
            checked(epoll_ctl(set_, EPOLL_CTL_ADD, stop_, &event), "epoll_ctl");
        }
        thread_ = std::thread{[this] { watch(); }};
        has_begun_.wait(false);
    }

    /// Returns whether it saw an error.
    bool finish() {
        must_stop_ = true;
        checked(eventfd_write(stop_, 1), "eventfd_write");
        thread_.join();
        for (const int fd : {set_, stop_}) close(fd);
        return saw_error_;
    }

private:
    void watch() {
        has_begun_ = true;
        has_begun_.notify_one();
        for (bool is_last = false; !is_last && !saw_error_; sched_yield()) {
            is_last = must_stop_;
            saw_error_ = look();
        }
    }

    [[nodiscard]] bool look() const {
        if (way_.how == looking::error_queue) {
            msghdr message{};
            return recvmsg(fd_, &message, MSG_ERRQUEUE | MSG_DONTWAIT) >= 0 || errno != EAGAIN;
        }
        if (way_.how == looking::poll) {
            std::array<pollfd, 2> entries{{{fd_, 0, 0}, {stop_, POLLIN, 0}}};
            checked(poll(entries.data(), entries.size(), way_.timeout), "poll");
            return (entries[0].revents & POLLERR) != 0;
        }
        std::array<epoll_event, 2> events{};
        checked(epoll_wait(set_, events.data(), events.size(), way_.timeout), "epoll_wait");
        return ((events[0].events | events[1].events) & EPOLLERR) != 0;
    }

    int fd_;
    const way& way_;
    int set_ = checked(epoll_create1(0), "epoll_create1");
    int stop_ = checked(eventfd(0, 0), "eventfd");
    // Each is set once. The join publishes `saw_error_`.
    std::atomic<bool> has_begun_{false};
    std::atomic<bool> must_stop_{false};
    bool saw_error_ = false;
    std::thread thread_;
};

void ask_for_stamps(int fd) {
    const int flags = SOF_TIMESTAMPING_TX_SCHED | SOF_TIMESTAMPING_SOFTWARE;
    checked(setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPING, &flags, sizeof flags), "SO_TIMESTAMPING");
}

}  // namespace

void watched(const arguments& given, bool is_client) {
    const int listener = is_client ? -1 : server_of(given).listener();
    for (const way& each : ways) {
        int errors = 0;
        int lanes = 0;
        for (long round = given.number("rounds", 1); round > 0; --round) {
            const int fd = is_client ? server_of(given).connection() : accept_from(listener);
            if (given.number("stamps", 0) != 0) ask_for_stamps(fd);
            watcher other_thread{fd, each};
            if (is_client) {
                lanes += ping(fd, given.number("lanes", 0) != 0);
            } else {
                pong(fd);
            }
            errors += other_thread.finish();
            close(fd);
        }
        std::printf("{\"way\": \"%s\", \"errors\": %d, \"lanes\": %d}\n", each.name, errors, lanes);
    }
}

}  // namespace pairing
