// The client of echo_server. Prints one JSON line when its connections are set up, waits for the end of its
// standard input, makes round trips on one of them, and prints another.
// usage: echo_client address=A port=N [wait=block|epoll] [size=64] [milliseconds=1000 | count=N] [rate=N]
//                    [others=N] [warm=N] [passes=N] [probes=1]
//
// Set-up makes `warm` round trips on each of 1 + `others` connections in turn, `passes` times over.
#include <sys/epoll.h>

#include <vector>

#include "base/sys.hpp"
#include "tests/native/program.hpp"

namespace {
using namespace testing;
namespace sys = usersmc::sys;

/// Feeds the server's probes through raw system calls, so that these connections are plain ones.
class prober {
public:
    explicit prober(const sockaddr_in& address) : address_{address} {}

    void tick(std::int64_t time) {
        if (time < due_) return;
        due_ = time + 1'000'000;
        if (fd_ >= 0) {
            stamp();
            sys::close(fd_);
            fd_ = -1;
        } else {
            dial();
            stamp();
        }
    }

    void ask_for_report() {
        dial();
        sys::close(fd_);
    }

private:
    void dial() {
        fd_ = static_cast<int>(sys::call(SYS_socket, AF_INET, SOCK_STREAM, 0));
        sys::set_option(fd_, IPPROTO_TCP, TCP_NODELAY, 1);
        errno = -static_cast<int>(sys::call(SYS_connect, fd_, &address_, sizeof address_));
        if (errno != 0) fail("connect");
    }
    void stamp() const {
        const std::int64_t time = now();
        sys::call(SYS_write, fd_, &time, sizeof time);
    }

    sockaddr_in address_;
    std::int64_t due_ = 0;
    int fd_ = -1;
};

class client {
public:
    explicit client(const arguments& given)
        : server_{ipv4(given.text("address", "127.0.0.1"), given.number("port", 7000))},
          set_{std::string_view{given.text("wait", "block")} == "epoll" ? epoll_create1(0) : -1},
          request_(given.number("size", 64), 'x'),
          reply_(request_.size()) {}

    int open() {
        const int fd = connect_to(server_);
        epoll_event event{.events = EPOLLIN};
        if (set_ >= 0) checked(epoll_ctl(set_, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
        return fd;
    }

    void round_trip(int fd) {
        ++request_.front();
        write_all(fd, request_.data(), request_.size());
        epoll_event event{};
        if (set_ >= 0) checked(epoll_wait(set_, &event, 1, -1), "epoll_wait");
        read_all(fd, reply_.data(), reply_.size());
        if (reply_ != request_) fail("the reply differs from the request");
    }

private:
    sockaddr_in server_;
    int set_;
    std::vector<char> request_, reply_;
};

double seconds_since(std::int64_t start) {
    return static_cast<double>(now() - start) / second;
}

int set_up(client& echoes, const arguments& given) {
    const std::int64_t start = now();
    std::vector<int> connections(given.number("others", 0) + 1, -1);
    for (long pass = given.number("passes", 1); pass > 0; --pass) {
        for (int& fd : connections) {
            if (fd < 0) fd = echoes.open();
            for (long trip = given.number("warm", 100); trip > 0; --trip) echoes.round_trip(fd);
        }
    }
    std::printf("{\"setup\": %.4f}\n", seconds_since(start));
    std::fflush(stdout);
    while (std::getchar() != EOF) continue;
    return connections.back();
}

}  // namespace

int main(int, char** argv) {
    const arguments given{argv};
    allow_many_descriptors();
    client echoes{given};
    const int fd = set_up(echoes, given);

    const bool probing = given.number("probes", 0) != 0;
    prober probes{ipv4(given.text("address", "127.0.0.1"), given.number("port", 7000) + 1)};
    const long rate = given.number("rate", 0);
    const long wanted = given.number("count", 0);
    const std::int64_t start = now();
    const std::int64_t end = start + given.number("milliseconds", 1000) * 1'000'000;
    long count = 0;
    for (; wanted != 0 ? count < wanted : count % 32 != 0 || now() < end; ++count) {
        if (rate != 0) {
            const std::int64_t due = start + count * second / rate;
            const timespec until{.tv_sec = due / second, .tv_nsec = due % second};
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr);
        }
        if (probing) probes.tick(now());
        echoes.round_trip(fd);
    }
    timespec cpu{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    std::printf("{\"count\": %ld, \"seconds\": %.6f, \"cpu\": %ld.%09ld}\n", count, seconds_since(start),
                cpu.tv_sec, cpu.tv_nsec);
    if (probing) probes.ask_for_report();
}
