// An echo server for measurements that no packaged program makes.
// usage: echo_server port=N [wait=epoll|block] [probes=1] [work=MICROSECONDS] [answers=0]
//
// It computes for `work` after each read.
// wait=block serves one connection. With probes=1, the same epoll set holds a timer and a listener on the
// next port, whose clients send time stamps; once one of those hangs up without any, the delays are printed.
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "tests/native/program.hpp"

namespace {
using namespace testing;

std::int64_t work_nanoseconds = 0;
bool answers = true;

bool echo(int fd) {
    static std::array<char, 1 << 16> buffer;
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (work_nanoseconds > 0) {
        for (const std::int64_t end = now() + work_nanoseconds; now() < end;) continue;
    }
    if (count > 0 && answers) write_all(fd, buffer.data(), count);
    return count > 0;
}

void watch(int set, int fd) {
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    checked(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

/// Measures how late the descriptors that are not lanes are served.
class probes {
public:
    probes(int set, long port)
        : set_{set}, listener_{listen_on(ipv4("0.0.0.0", port))}, timer_{timerfd_create(CLOCK_MONOTONIC, 0)} {
        watch(set, listener_);
        watch(set, timer_);
        arm();
    }

    /// False if `fd` is not a probe's.
    bool serve(int fd) {
        if (fd == timer_) {
            if (!listener_delays_.empty()) timer_delays_.push_back(now() - due_);
            arm();
        } else if (fd == listener_) {
            const std::int64_t time = now();
            const int client = checked(accept(listener_, nullptr, nullptr), "accept");
            accepted_[client] = time;
            watch(set_, client);
        } else if (accepted_.contains(fd)) {
            read_stamp(fd);
        } else {
            return false;
        }
        return true;
    }

private:
    void arm() {
        due_ = now() + 1'000'000;
        const itimerspec once{.it_value = {.tv_sec = due_ / second, .tv_nsec = due_ % second}};
        checked(timerfd_settime(timer_, TFD_TIMER_ABSTIME, &once, nullptr), "timerfd_settime");
    }

    /// A client's first stamp is the time of its connect; the others are the time of their sending.
    void read_stamp(int fd) {
        const std::int64_t time = now();
        std::int64_t& accepted = accepted_[fd];
        std::int64_t stamp = 0;
        if (read(fd, &stamp, sizeof stamp) != sizeof stamp) {
            if (accepted != 0) report();
            accepted_.erase(fd);
            close(fd);
        } else if (accepted != 0) {
            listener_delays_.push_back(std::max<std::int64_t>(accepted - stamp, 0));
            accepted = 0;
        } else {
            socket_delays_.push_back(std::max<std::int64_t>(time - stamp, 0));
        }
    }

    static double p99(std::vector<std::int64_t>& delays) {
        std::sort(delays.begin(), delays.end());
        return static_cast<double>(delays.at(delays.size() * 99 / 100)) / 1e3;
    }

    [[noreturn]] void report() {
        std::printf("{\"timer\": %.1f, \"listener\": %.1f, \"socket\": %.1f}\n", p99(timer_delays_),
                    p99(listener_delays_), p99(socket_delays_));
        std::exit(0);
    }

    int set_;
    int listener_;
    int timer_;
    std::int64_t due_ = 0;
    std::map<int, std::int64_t> accepted_;
    std::vector<std::int64_t> timer_delays_, listener_delays_, socket_delays_;
};

}  // namespace

int main(int, char** argv) {
    const arguments given{argv};
    const long port = given.number("port", 7000);
    work_nanoseconds = given.number("work", 0) * 1000;
    answers = given.number("answers", 1) != 0;
    allow_many_descriptors();
    const int set = checked(epoll_create1(0), "epoll_create1");
    probes* const others = given.number("probes", 0) != 0 ? new probes{set, port + 1} : nullptr;
    const int listener = listen_on(ipv4("0.0.0.0", port));
    if (std::string_view{given.text("wait", "epoll")} == "block") {
        const int fd = checked(accept(listener, nullptr, nullptr), "accept");
        while (echo(fd)) continue;
        return 0;
    }
    watch(set, listener);
    for (std::array<epoll_event, 64> events{};;) {
        const int count = epoll_wait(set, events.data(), events.size(), -1);
        if (count < 0 && errno != EINTR) fail("epoll_wait");
        for (int index = 0; index < count; ++index) {
            const int fd = events[index].data.fd;
            if (fd == listener) {
                watch(set, checked(accept(listener, nullptr, nullptr), "accept"));
            } else if ((others == nullptr || !others->serve(fd)) && !echo(fd)) {
                close(fd);
            }
        }
    }
}
