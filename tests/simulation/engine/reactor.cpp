// The control thread's loop on the model kernel's ppoll, in place of Boost.Asio.
#include "core/control/reactor.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/sys.hpp"

namespace usersmc {

struct fd_watch::state {
    int fd;
    reactor::callback on_readable;
    reactor::callback on_writable;
    bool is_gone = false;
};

struct timer::state {
    reactor::callback on_expiry;
    instant deadline = never;
};

struct reactor::state {
    void run_deferred() {
        for (const callback& task : std::exchange(deferred, {})) task();
    }

    instant next_deadline() {
        std::erase_if(timers, [](const auto& each) { return each.use_count() == 1; });
        instant first = deferred.empty() ? never : instant{};
        for (const auto& each : timers) first = std::min(first, each->deadline);
        return first;
    }

    void serve_descriptors(instant deadline) {
        std::erase_if(watches, [](const auto& each) { return each->is_gone; });
        std::vector<pollfd> asked;
        for (const auto& each : watches)
            asked.push_back({each->fd, static_cast<short>(POLLIN | (each->on_writable ? POLLOUT : 0)), 0});
        const timespec limit = to_timespec(deadline - clock_now());
        sys::call(SYS_ppoll, asked.data(), asked.size(), deadline == never ? nullptr : &limit, nullptr, 0);
        for (std::size_t i = 0; i < asked.size() && !is_stopped; ++i) {
            const auto each = watches[i];
            if ((asked[i].revents & ~POLLOUT) != 0 && !each->is_gone) each->on_readable();
            if ((asked[i].revents & ~POLLIN) != 0 && !each->is_gone && each->on_writable)
                std::exchange(each->on_writable, {})();
        }
    }

    void serve_timers() {
        const instant now = clock_now();
        for (std::size_t i = 0; i < timers.size() && !is_stopped; ++i) {
            const auto each = timers[i];
            if (each->deadline > now) continue;
            each->deadline = never;
            each->on_expiry();
        }
    }

    std::vector<std::shared_ptr<fd_watch::state>> watches;
    std::vector<std::shared_ptr<timer::state>> timers;
    std::vector<callback> deferred;
    bool is_stopped = false;
};

reactor::reactor() : state_{std::make_unique<state>()} {}
reactor::~reactor() = default;

void reactor::run() {
    for (state_->is_stopped = false; !state_->is_stopped;) {
        state_->serve_descriptors(state_->next_deadline());
        state_->serve_timers();
        if (!state_->is_stopped) state_->run_deferred();
    }
}

void reactor::stop() {
    state_->is_stopped = true;
}

void reactor::defer(callback task) {
    state_->deferred.push_back(std::move(task));
}

fd_watch::fd_watch(reactor& loop, int fd, reactor::callback on_readable)
    : state_{std::make_shared<state>(state{fd, std::move(on_readable)})} {
    loop.backend().watches.push_back(state_);
}

fd_watch::~fd_watch() {
    state_->is_gone = true;
}

void fd_watch::when_writable(reactor::callback on_writable) {
    state_->on_writable = std::move(on_writable);
}

timer::timer(reactor& loop, reactor::callback on_expiry)
    : state_{std::make_shared<state>(state{std::move(on_expiry)})} {
    loop.backend().timers.push_back(state_);
}

timer::~timer() {
    state_->deadline = never;
}

void timer::expire_at(instant deadline) {
    state_->deadline = deadline;
}

instant timer::deadline() const noexcept {
    return state_->deadline;
}

}  // namespace usersmc
