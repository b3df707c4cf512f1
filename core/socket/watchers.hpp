#pragma once
#include <mutex>
#include <new>

#include "base/intrusive_list.hpp"
#include "base/mutex.hpp"

namespace usersmc {

/// Somebody in this process who waits for a connection.
class watcher : public list_hook<watcher> {
public:
    /// From any thread, under any lock.
    virtual void wake() noexcept = 0;

protected:
    ~watcher() = default;
};

/// Those of one connection. It has its own lock, which comes after every other.
class watcher_list {
public:
    void add(watcher& who) noexcept {
        const std::lock_guard guard{lock_};
        list_.push_back(who);
    }
    void remove(watcher& who) noexcept {
        const std::lock_guard guard{lock_};
        list_.erase(list_.iterator_to(who));
    }
    void wake() noexcept {
        const std::lock_guard guard{lock_};
        for (watcher& each : list_) each.wake();
    }
    /// A forked child has none of the waiting threads, one of which may have held the lock.
    void forget_parent() noexcept {
        lock_.reset();
        new (&list_) decltype(list_);
    }

private:
    mutex lock_;
    intrusive_list<watcher, watcher> list_;
};

}  // namespace usersmc
