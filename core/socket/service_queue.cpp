#include "core/socket/service_queue.hpp"

#include "core/control/bells.hpp"
#include "core/control/process_state.hpp"

namespace usersmc::service_queue {

void push(servable& wanting) noexcept {
    if (wanting.is_queued.exchange(true)) return;
    wanting.acquire();
    std::atomic<servable*>& arrivals = this_process->requests.arrivals;
    servable* next = arrivals.load();
    do {
        wanting.next_queued = next;
    } while (!arrivals.compare_exchange_weak(next, &wanting));
    if (next == nullptr) bells::ring(control_bell);
}

ref<servable> pop() noexcept {
    auto& [arrivals, batch] = this_process->requests;
    if (batch == nullptr) {
        for (servable* rest = arrivals.exchange(nullptr); rest != nullptr;) {
            servable* newest = std::exchange(rest, rest->next_queued);
            newest->next_queued = std::exchange(batch, newest);
        }
    }
    if (batch == nullptr) return {};
    servable* oldest = std::exchange(batch, batch->next_queued);
    oldest->is_queued.store(false);
    return ref<servable>::adopt(oldest);
}

}  // namespace usersmc::service_queue
