#pragma once
#include <functional>

#include "core/engine/wait/epoll_set.hpp"

namespace usersmc {

/// Calls `visit(set)` with each epoll set that holds `member` locked in turn. The member must be unlocked,
/// because a set's lock comes first.
template <class Visit>
void for_each_set(socket_entry& member, Visit visit) noexcept {
    for (const epoll_set* last = nullptr;;) {
        ref<epoll_set> next;
        {
            const std::lock_guard guard{member};
            for (membership& each : member.memberships) {
                const std::less<const epoll_set*> before;
                if (before(last, &each.set) && (!next || before(&each.set, next.get()))) next = ref{each.set};
            }
        }
        if (!next) return;
        last = next.get();
        const std::lock_guard guard{*next};
        visit(*next);
    }
}

}  // namespace usersmc
