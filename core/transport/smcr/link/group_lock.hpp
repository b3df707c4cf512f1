#pragma once
#include <atomic>

#include "base/mutex.hpp"
#include "core/transport/smcr/link/multiplexer.hpp"

namespace usersmc::link {

/// The lock over a link group's data path. A connection with something to send never waits for it: it leaves
/// word, and whoever holds the lock sends for it.
class group_lock {
public:
    explicit group_lock(multiplexer& mux) noexcept : mux_{mux} {}

    void lock() noexcept {
        held_.lock();
        serve_callers();
    }
    bool try_lock() noexcept {
        if (!held_.try_lock()) return false;
        serve_callers();
        return true;
    }
    void unlock() noexcept {
        do {
            held_.unlock();
            std::atomic_thread_fence(std::memory_order_seq_cst);
        } while (callers_.load() != nullptr && try_lock());
    }

    /// Has multiplexer::take_mail called for it, now or by the lock's holder. Once for each time that
    /// mailbox::has_mail is set.
    void call_for(connection_state& connection) noexcept {
        connection.next_caller = callers_.load();
        while (!callers_.compare_exchange_weak(connection.next_caller, &connection)) continue;
        if (try_lock()) unlock();
    }

private:
    void serve_callers() noexcept {
        if (callers_.load() == nullptr) return;
        for (connection_state* next = callers_.exchange(nullptr); next != nullptr;)
            mux_.take_mail(*std::exchange(next, next->next_caller));
    }

    multiplexer& mux_;
    mutex held_;
    // A caller joins the list and then tries the lock; a holder unlocks and then reads the list. So one of
    // them serves the caller. The list is taken whole, so there is no ABA.
    std::atomic<connection_state*> callers_{nullptr};
};

}  // namespace usersmc::link
