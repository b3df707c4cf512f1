#pragma once
#include "base/fd_map.hpp"
#include "core/engine/table/socket_entry.hpp"

namespace usersmc {

/// The program's descriptors that we follow. Each entry owns one reference.
inline constinit fd_map<tracked> table;

/// The object behind `fd`, without a reference: it may be dead by now, though its memory is still a T's.
template <class T>
[[gnu::always_inline]] inline T* glimpse(int fd) noexcept {
    tracked* found = table.find(fd);
    return found != nullptr && found->what == T::own_kind ? static_cast<T*>(found) : nullptr;
}

template <class T>
[[gnu::always_inline]] inline ref<T> look_up(int fd) noexcept {
    while (T* found = glimpse<T>(fd)) {
        if (!found->try_acquire()) continue;
        auto held = ref<T>::adopt(found);
        if (table.find(fd) == found) return held;
    }
    return {};
}

/// The object behind `fd` with its lock, or null if that would take a wait. The lock stands in for a
/// reference, which would cost two more atomic operations: whoever takes an entry out of the table locks the
/// object before letting go of it, and an object that is dead or not yet whole is locked.
template <class T>
[[gnu::always_inline]] inline T* try_lock_at(int fd) noexcept {
    T* found = glimpse<T>(fd);
    if (found == nullptr || !found->try_lock()) return nullptr;
    if (table.find(fd) == found) [[likely]]
        return found;
    found->unlock();
    return nullptr;
}

/// Calls `visit(fd, object)` for each descriptor of a T.
template <class T, class Visit>
void for_each_descriptor(Visit visit) {
    for (int fd = table.next(0); fd >= 0; fd = table.next(fd + 1)) {
        if (const ref<T> found = look_up<T>(fd)) visit(fd, *found);
    }
}

/// A descriptor of `object`, other than `spared`, or -1.
inline int find_alias(const tracked& object, int spared = -1) noexcept {
    int fd = table.next(0);
    while (fd >= 0 && (table.find(fd) != &object || fd == spared)) fd = table.next(fd + 1);
    return fd;
}

}  // namespace usersmc
