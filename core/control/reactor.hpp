#pragma once
#include <functional>
#include <memory>

#include "base/clock.hpp"

namespace usersmc {

/// The control plane's event loop, on Boost.Asio. Control thread only. Callbacks may destroy their own watch
/// or timer, and none runs after its watch or timer is gone.
class reactor {
public:
    using callback = std::function<void()>;
    struct state;

    /// Throws std::system_error when there are no descriptors for it.
    reactor();
    ~reactor();
    /// Runs callbacks until `stop`. May be called again, from another thread.
    void run();
    void stop();
    /// Runs `task` after the current callback.
    void defer(callback task);
    /// What watches and timers register with. Its type is complete only beside their code.
    [[nodiscard]] state& backend() noexcept { return *state_; }

private:
    std::unique_ptr<state> state_;
};

/// Calls back whenever a descriptor is readable or has hung up. It must outlive the watch.
class fd_watch {
public:
    struct state;
    fd_watch(reactor& loop, int fd, reactor::callback on_readable);
    ~fd_watch();
    /// Calls back once, when the descriptor is writable.
    void when_writable(reactor::callback on_writable);

private:
    std::shared_ptr<state> state_;
};

class timer {
public:
    struct state;
    timer(reactor& loop, reactor::callback on_expiry);
    ~timer();
    /// Replaces any earlier deadline; `never` cancels.
    void expire_at(instant deadline);
    /// `never` while it is not running.
    [[nodiscard]] instant deadline() const noexcept;

private:
    std::shared_ptr<state> state_;
};

}  // namespace usersmc
