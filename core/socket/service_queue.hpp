#pragma once
#include "core/socket/connection.hpp"

namespace usersmc {

/// The connections that want the control thread's attention. Lock-free, so it can be fed under any lock.
class service_queue {
public:
    /// Rings the control bell if the queue was empty.
    static void push(connection& wanting) noexcept;
    /// The oldest request, or nothing. One thread at a time.
    static ref<connection> pop() noexcept;
    /// In a forked child, whose connections ask again if they need to.
    static void forget_all() noexcept;
};

}  // namespace usersmc
