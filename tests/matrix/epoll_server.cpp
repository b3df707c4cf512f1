// A threaded HTTP server that uses epoll in the ways that real ones do, and exits at any event it is not
// owed. usage: matrix_epoll_server port=N objects=DIR
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <csignal>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "tests/matrix/http_session.hpp"

namespace {
using namespace testing;

/// An epoll set and the threads that wait on it. The accepting thread adds connections while they wait.
class event_loop {
public:
    enum style {
        edges,      // One thread; each connection is registered once, for both directions.
        one_shots,  // Several threads; each event is followed by EPOLL_CTL_MOD.
        edge_one_shots,
        added_anew,  // Several threads; a connection is out of the set while it is served.
        styles
    };

    static std::shared_ptr<event_loop> start(style chosen) {
        auto loop = std::make_shared<event_loop>(chosen);
        for (int count = chosen == edges ? 1 : 3; count > 0; --count) {
            std::thread{[loop] { loop->run(); }}.detach();
        }
        return loop;
    }

    explicit event_loop(style chosen) : style_{chosen} { control(EPOLL_CTL_ADD, end_, EPOLLIN, end_token); }
    event_loop(const event_loop&) = delete;
    ~event_loop() {
        close(set_);
        close(end_);
    }

    void add(std::unique_ptr<http_session> session) {
        const int fd = session->fd();
        std::unique_lock lock{mutex_};
        const std::uint64_t token = ++last_token_;
        armed_[token] = std::move(session);
        ++sessions_;
        lock.unlock();
        control(EPOLL_CTL_ADD, fd, interest(http_session::input), token);
    }

    /// It gets no more connections, and ends with the last that it has.
    void retire() {
        const std::lock_guard lock{mutex_};
        retired_ = true;
        end_if_done();
    }

private:
    static constexpr std::uint64_t end_token = 0x5e55'1000'0000'0000;
    static constexpr epoll_event untouched{0xa5a5'a5a5, {.u64 = 0xa5a5'a5a5'a5a5'a5a5}};

    [[noreturn]] static void refuse(const char* what, const epoll_event& event) {
        std::fprintf(stderr, "foreign event: %s, events %#x, data %#llx\n", what, event.events,
                     static_cast<unsigned long long>(event.data.u64));
        _exit(1);
    }

    void run() {
        while (true) {
            std::array<epoll_event, 8> events;
            events.fill(untouched);
            const int count = epoll_wait(set_, events.data(), events.size(), -1);
            if (count < 0 && errno == EINTR) continue;
            if (count <= 0) fail("epoll_wait");
            for (int index = 0; index < std::ssize(events); ++index) {
                const epoll_event event = events[index];
                if (index >= count) {
                    if (std::memcmp(&event, &untouched, sizeof event) != 0) refuse("past the count", event);
                } else if (event.data.u64 == end_token) {
                    return;
                } else {
                    serve(event);
                }
            }
        }
    }

    void serve(const epoll_event& event) {
        const std::uint64_t token = event.data.u64;
        std::unique_lock lock{mutex_};
        auto entry = armed_.extract(token);
        lock.unlock();
        if (!entry) refuse("not registered, or a spent one-shot", event);
        const int fd = entry.mapped()->fd();
        if (style_ == added_anew) control(EPOLL_CTL_DEL, fd, 0, token);
        const http_session::need need = entry.mapped()->advance();
        if (need == http_session::nothing) {
            entry.mapped().reset();
            lock.lock();
            --sessions_;
            return end_if_done();
        }
        lock.lock();
        armed_.insert(std::move(entry));
        lock.unlock();
        if (style_ == edges) return;
        control(style_ == added_anew ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, interest(need), token);
    }

    [[nodiscard]] unsigned interest(http_session::need need) const {
        if (style_ == edges) return EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;
        const unsigned direction = need == http_session::input ? EPOLLIN : EPOLLOUT;
        return direction | EPOLLONESHOT | (style_ == edge_one_shots ? unsigned{EPOLLET} : 0);
    }

    void control(int operation, int fd, unsigned events, std::uint64_t token) const {
        epoll_event event{events, {.u64 = token}};
        checked(epoll_ctl(set_, operation, fd, &event), "epoll_ctl");
    }

    void end_if_done() const {
        if (retired_ && sessions_ == 0) checked(eventfd_write(end_, 1), "eventfd_write");
    }

    const style style_;
    const int set_ = checked(epoll_create1(0), "epoll_create1");
    const int end_ = checked(eventfd(0, 0), "eventfd");
    std::mutex mutex_;
    /// The sessions that may have an event. A thread takes one out while it serves it.
    std::map<std::uint64_t, std::unique_ptr<http_session>> armed_;
    std::uint64_t last_token_ = end_token;
    long sessions_ = 0;
    bool retired_ = false;
};

}  // namespace

int main(int, char** argv) {
    std::signal(SIGPIPE, SIG_IGN);
    allow_many_descriptors();
    const arguments words{argv};
    const std::vector<object> objects = map_objects(words.text("objects", "."));
    const int listener = listen_on(ipv4("0.0.0.0", words.number("port", 80)));
    // Loops come and go, since a set's first lane is a moment of its own.
    for (unsigned number = 0;; ++number) {
        const auto loop = event_loop::start(static_cast<event_loop::style>(number % event_loop::styles));
        for (unsigned turn = 0; turn <= number % 7; ++turn) {
            const int fd = checked(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK), "accept4");
            loop->add(std::make_unique<http_session>(fd, objects, number + turn));
        }
        loop->retire();
    }
}
