#pragma once
#include <mutex>

#include "core/engine/table/socket_entry.hpp"
#include "core/engine/table/table.hpp"

namespace usersmc {

/// Calls `visit(guard)` for each socket that this process has used. One that it has only inherited needs
/// nothing but its holders told.
template <class Visit>
void for_each_used_socket(Visit visit) noexcept {
    for (int fd = table.next(0); fd >= 0; fd = table.next(fd + 1)) {
        const socket_entry* seen = glimpse<socket_entry>(fd);
        const auto ours =
            seen == nullptr || seen->gate.is_untouched() ? ref<socket_entry>{} : look_up<socket_entry>(fd);
        if (!ours) continue;
        std::unique_lock guard{*ours};
        if (ours->socket.fd() == fd) visit(guard);
    }
}

}  // namespace usersmc
