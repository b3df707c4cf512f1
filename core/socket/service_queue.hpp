#pragma once
#include <atomic>

#include "base/ref_counted.hpp"

namespace usersmc {

/// Something that can ask for the control thread's attention.
class servable : public ref_counted {
public:
    // True from the push onto the queue until the control thread has taken it off.
    std::atomic<bool> is_queued{false};
    servable* next_queued = nullptr;

protected:
    ~servable() = default;
};

/// Lock-free, so it can be fed under any lock.
namespace service_queue {

/// Rings the control bell if the queue was empty.
void push(servable& wanting) noexcept;
/// The oldest request, or nothing. One thread at a time.
ref<servable> pop() noexcept;

}  // namespace service_queue
}  // namespace usersmc
