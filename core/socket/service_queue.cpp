#include "core/socket/service_queue.hpp"

namespace usersmc {
namespace {

// Newest first. The consumer takes the whole stack at once, so there is no ABA.
constinit std::atomic<connection*> arrivals{nullptr};
/// Oldest first.
constinit connection* batch = nullptr;

}  // namespace

void service_queue::push(connection& wanting) noexcept {
    if (wanting.queued_.exchange(true)) return;
    wanting.acquire();
    connection* next = arrivals.load();
    do {
        wanting.next_queued_ = next;
    } while (!arrivals.compare_exchange_weak(next, &wanting));
    if (next == nullptr) bells::ring(control_bell);
}

ref<connection> service_queue::pop() noexcept {
    if (batch == nullptr) {
        for (connection* rest = arrivals.exchange(nullptr); rest != nullptr;) {
            connection* newest = std::exchange(rest, rest->next_queued_);
            newest->next_queued_ = std::exchange(batch, newest);
        }
    }
    if (batch == nullptr) return {};
    connection* oldest = std::exchange(batch, batch->next_queued_);
    oldest->queued_.store(false);
    return ref<connection>::adopt(oldest);
}

void service_queue::forget_all() noexcept {
    arrivals.store(nullptr);
    batch = nullptr;
}

}  // namespace usersmc
