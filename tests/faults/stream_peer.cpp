// One end of the fault runner's connections. Each line of standard input orders one checked stream:
//     TRIAL WAIT FORKS WRITE_MICROSECONDS SIGNAL SIGNAL_MICROSECONDS IMPATIENT WARM
// usage: stream_peer side=0|1 address=A ledger=PATH     (side 0 listens)
#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>
#include <optional>
#include <random>
#include <thread>

#include "tests/native/kernel_view.hpp"
#include "tests/native/program.hpp"

namespace {
using namespace testing;

/// In a shared file, so that it outlives a killed process. The store to `finished` publishes the rest.
struct account {
    std::atomic<std::int64_t> started, finished, sent, received, read_error, write_error, on_tcp;
};

enum wait_kind { by_threads, by_poll, by_epoll };

struct order {
    long trial, wait, forks, write_for, signal, signal_after, impatient, warm;
};

constexpr std::size_t period = 65'521;
constexpr std::size_t largest_call = 1 << 18;
std::array<char, period + largest_call> text;
std::array<char, largest_call> inbox;

class stream {
public:
    stream(int fd, const order& given, account& mine)
        : fd_{fd},
          given_{given},
          mine_{mine},
          stop_at_{now() + given.write_for * 1000},
          random_(given.trial + 1) {}

    void run() {
        if (given_.wait == by_threads) {
            std::thread reader{[this] {
                while (read_some(0)) continue;
            }};
            while (write_some(0)) continue;
            return reader.join();
        }
        const int set = given_.wait == by_epoll ? checked(epoll_create1(0), "epoll_create1") : -1;
        epoll_event event{};
        if (set >= 0) checked(epoll_ctl(set, EPOLL_CTL_ADD, fd_, &event), "epoll_ctl");
        for (bool reading = true, writing = true; reading || writing;) {
            const int ready = wait(set, (reading ? POLLIN : 0) | (writing ? POLLOUT : 0));
            if (reading && (ready & ~POLLOUT) != 0) reading = read_some(MSG_DONTWAIT);
            if (writing && (ready & ~POLLIN) != 0) writing = write_some(MSG_DONTWAIT);
        }
        if (set >= 0) close(set);
    }

private:
    [[nodiscard]] int wait(int set, int events) const {
        pollfd entry{fd_, static_cast<short>(events), 0};
        if (set < 0) return poll(&entry, 1, -1) > 0 ? entry.revents : 0;
        epoll_event event{.events = static_cast<std::uint32_t>(events)};
        checked(epoll_ctl(set, EPOLL_CTL_MOD, fd_, &event), "epoll_ctl");
        return epoll_wait(set, &event, 1, -1) > 0 ? static_cast<int>(event.events) : 0;
    }

    /// Each trial's streams start at their own place in the text.
    [[nodiscard]] const char* text_at(std::int64_t position) const {
        return text.data() + (position + given_.trial * 7919) % period;
    }

    bool write_some(int flags) {
        if (now() >= stop_at_) {
            if (shutdown(fd_, SHUT_WR) < 0) mine_.write_error = errno;
            return false;
        }
        if (given_.forks != 0 && random_() % 64 == 0) {
            if (checked(fork(), "fork") == 0) _exit(0);
            ::wait(nullptr);
        }
        const std::size_t size = 1 + random_() % (largest_call >> random_() % 16);
        const ssize_t count = send(fd_, text_at(mine_.sent), size, flags | MSG_NOSIGNAL);
        if (count > 0) mine_.sent += count;
        if (count < 0 && errno != EAGAIN && errno != EINTR) mine_.write_error = errno;
        return mine_.write_error == 0;
    }

    bool read_some(int flags) {
        const ssize_t count = recv(fd_, inbox.data(), inbox.size(), flags);
        if (count > 0 && std::memcmp(inbox.data(), text_at(mine_.received), count) != 0) fail("wrong bytes");
        if (count > 0) mine_.received += count;
        if (count < 0 && errno != EAGAIN && errno != EINTR) mine_.read_error = errno;
        return count != 0 && mine_.read_error == 0;
    }

    int fd_;
    const order& given_;
    account& mine_;
    std::int64_t stop_at_;
    std::minstd_rand random_;
};

/// The kernel sends the signal, wherever this process then is. It is over when the object is.
class scheduled_signal {
public:
    explicit scheduled_signal(const order& given) {
        if (given.signal == 0) return;
        sigevent event{};
        event.sigev_notify = SIGEV_SIGNAL;
        event.sigev_signo = static_cast<int>(given.signal);
        checked(timer_create(CLOCK_MONOTONIC, &event, &timer_.emplace()), "timer_create");
        const itimerspec once{.it_value = {.tv_sec = 0, .tv_nsec = given.signal_after * 1000}};
        checked(timer_settime(*timer_, 0, &once, nullptr), "timer_settime");
    }
    ~scheduled_signal() {
        if (!timer_) return;
        for (itimerspec left{}; timer_gettime(*timer_, &left) == 0 && left.it_value.tv_nsec != 0;)
            usleep(200);
        timer_delete(*timer_);
    }

private:
    std::optional<timer_t> timer_;
};

/// Gives up on a silent peer after two seconds.
void be_impatient(int fd) {
    enable(fd, SOL_SOCKET, SO_KEEPALIVE);
    for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT}) enable(fd, IPPROTO_TCP, option);
    const int milliseconds = 2000;
    checked(setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds), "setsockopt");
}

/// Round trips until one bypasses TCP, or for a third of a second. Returns an errno.
int warm_up(int fd, bool leads) {
    const std::int64_t limit = now() + second / 3;
    for (bool is_last = false;;) {
        char word = is_last ? 'e' : 'p';
        errno = ECONNRESET;
        const std::uint64_t before = kernel_byte_count(fd);
        if (leads && send(fd, &word, 1, MSG_NOSIGNAL) != 1) return errno;
        if (recv(fd, &word, 1, 0) != 1) return errno;
        if (!leads && send(fd, &word, 1, MSG_NOSIGNAL) != 1) return errno;
        if (word == 'e') return 0;
        is_last = kernel_byte_count(fd) == before || now() > limit;
    }
}

void obey(const order& given, int listener, const sockaddr_in& address, account& mine) {
    const int fd = checked(
        listener >= 0 ? accept(listener, nullptr, nullptr) : socket(AF_INET, SOCK_STREAM, 0), "socket");
    if (listener < 0 && connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
        mine.read_error = errno;
    }
    if (given.warm != 0 && mine.read_error == 0) mine.read_error = warm_up(fd, listener < 0);
    const scheduled_signal fault{given};
    if (given.impatient != 0) be_impatient(fd);
    mine.started = given.trial;
    if (mine.read_error == 0) stream{fd, given, mine}.run();
    // What still waits in the queue counts too: the peer may receive it after we have finished.
    int unsent = 0;
    usersmc::sys::call(SYS_ioctl, fd, SIOCOUTQNSD, &unsent);
    mine.on_tcp = unsent + static_cast<std::int64_t>(kernel_byte_count(fd));
    checked(close(fd), "close");
}

}  // namespace

int main(int, char** argv) {
    const arguments given{argv};
    const long side = given.number("side", 0);
    const sockaddr_in address = ipv4(given.text("address", "127.0.0.1"), 7000);
    std::minstd_rand random;
    for (std::size_t index = 0; index < text.size(); ++index) {
        text[index] = index < period ? static_cast<char>(random() >> 8) : text[index - period];
    }
    const int file = checked(open(given.text("ledger", ""), O_RDWR), "the ledger");
    void* const ledger = mmap(nullptr, 2 * sizeof(account), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (ledger == MAP_FAILED) fail("mmap");
    account& mine = static_cast<account*>(ledger)[side];
    const int listener = side == 0 ? listen_on(ipv4("0.0.0.0", 7000)) : -1;
    write_all(1, "ready\n", 6);
    for (order next{};
         std::scanf("%ld %ld %ld %ld %ld %ld %ld %ld", &next.trial, &next.wait, &next.forks, &next.write_for,
                    &next.signal, &next.signal_after, &next.impatient, &next.warm) == 8;) {
        obey(next, listener, address, mine);
        mine.finished = next.trial;
    }
}
