#include <climits>

#include "preload/entry/making.hpp"
#include "preload/entry/waiting.hpp"
#include "preload/io/review.hpp"
#include "preload/io/route.hpp"
#include "preload/process/descriptors.hpp"
#include "preload/process/escape.hpp"
#include "preload/process/fork.hpp"
#include "preload/runtime/lifting.hpp"
#include "preload/runtime/real.hpp"
#include "preload/runtime/scratch.hpp"

using namespace usersmc;

namespace {

template <class Kernel>
int create_set(Kernel kernel) {
    if (!called_by_program()) return make_for_library(kernel);
    const unsigned epoch = descriptor_guard::epoch();
    const int made = make_descriptor(kernel);
    if (made < 0) return made;
    return inside([&] {
        const int fd = descriptors::lowest_free(made, epoch);
        forking::register_with_libc();
        descriptors::add_epoll_set(fd);
        return fd;
    });
}

long control(int set_fd, int operation, int fd, epoll_event* event) {
    const ref<epoll_set> set = look_up<epoll_set>(set_fd);
    const bool adds = operation == EPOLL_CTL_ADD;
    const bool is_valid =
        operation == EPOLL_CTL_DEL || ((adds || operation == EPOLL_CTL_MOD) && event != nullptr);
    if (set && is_valid) {
        const std::lock_guard guard{*set};
        if (const std::optional<long> result = set->control_recent(operation, fd, event)) return *result;
    }
    const ref<socket_entry> member = look_up<socket_entry>(fd);
    long result = 0;
    if (set && member && is_valid) {
        const std::lock_guard guard{*set};
        result = set->control(operation, *member, fd, event);
    } else {
        result = from_libc(real::epoll_ctl(set_fd, operation, fd, event));
        kernel_pace::stir();
    }
    if (result < 0 || !adds) return result;
    if (!set || !member) {
        escape::descriptor(fd, diag::reason::nested_epoll, "it is in an epoll set that we did not see made");
    } else if ((event->events & EPOLLEXCLUSIVE) != 0) {
        escape::socket(*member, diag::reason::nested_epoll, "EPOLLEXCLUSIVE");
    } else if (member->is_involved()) {
        review::joined_set(*member);
    }
    return result;
}

/// A set with no lane in it is left to the kernel, but may get one while the thread sleeps.
class kernel_wait {
public:
    explicit kernel_wait(ref<epoll_set> set) noexcept : set_{std::move(set)} { set_->count_sleeper(+1); }
    ~kernel_wait() { set_->count_sleeper(-1); }
    kernel_wait(const kernel_wait&) = delete;
    kernel_wait& operator=(const kernel_wait&) = delete;

private:
    ref<epoll_set> set_;
};

/// The most events that one wait returns. They still fit a block that the heap keeps.
constexpr int most_events = (128 * 1024 - 64) / sizeof(epoll_event);

/// `kernel(array, room)` is the program's call, as libc's. Our own events come out of the same set, so the
/// kernel is never given the program's array.
template <class Timeout, class Kernel>
int wait(int fd, epoll_event* events, int room, Timeout timeout, const sigset_t* mask, Kernel kernel) {
    // EFAULT comes only when there is an event, so the kernel has to know of them all.
    if (events == nullptr && glimpse<epoll_set>(fd) != nullptr && called_by_program()) {
        inside([&] { escape::descriptor(fd, diag::reason::nested_epoll, {}); });
    }
    const bool is_valid =
        events != nullptr && room > 0 && room <= INT_MAX / static_cast<int>(sizeof(epoll_event));
    ref<epoll_set> set = is_valid && called_by_program() ? look_up<epoll_set>(fd) : ref<epoll_set>{};
    if (!set || (set->has_escaped() && !set->has_ever_managed())) return kernel(events, room);
    const scratch<epoll_event, 64> storage{static_cast<std::size_t>(std::min(room, most_events))};
    epoll_event only{};
    const std::span<epoll_event> found = storage.items().empty() ? std::span{&only, 1} : storage.items();
    const auto deliver = [&](int count) {
        if (count > 0) std::copy_n(found.begin(), count, events);
        return count;
    };
    const instant deadline = deadline_of(timeout);
    int harvested = 0;
    if (!set->has_managed()) {
        const kernel_wait counted{ref{*set}};
        if (!set->has_managed()) {
            harvested = kernel(found.data(), static_cast<int>(found.size()));
            if (harvested <= 0 || !set->has_ever_managed()) return deliver(harvested);
        }
    }
    return wait_as_libc(mask, [&] {
        const ref<epoll_set> held = std::move(set);
        return deliver(
            static_cast<int>(held->wait(found, static_cast<std::size_t>(harvested), deadline, mask)));
    });
}

}  // namespace

USERSMC_EXPORT int epoll_create(int size) noexcept {
    return create_set([&] { return real::epoll_create(size); });
}

USERSMC_EXPORT int epoll_create1(int flags) noexcept {
    return create_set([&] { return real::epoll_create1(flags); });
}

USERSMC_EXPORT int epoll_ctl(int set, int operation, int fd, epoll_event* event) noexcept {
    if (table.find(fd) != nullptr && called_by_program()) {
        return to_libc_int(inside([&] { return control(set, operation, fd, event); }));
    }
    return static_cast<int>(
        io::pass_through(fd, direction::send, [&] { return real::epoll_ctl(set, operation, fd, event); }));
}

USERSMC_EXPORT int epoll_wait(int set, epoll_event* events, int room, int timeout) {
    return wait(set, events, room, timeout, nullptr,
                [&](epoll_event* into, int size) { return real::epoll_wait(set, into, size, timeout); });
}

USERSMC_EXPORT int epoll_pwait(int set, epoll_event* events, int room, int timeout, const sigset_t* mask) {
    return wait(set, events, room, timeout, mask, [&](epoll_event* into, int size) {
        return real::epoll_pwait(set, into, size, timeout, mask);
    });
}

USERSMC_EXPORT int epoll_pwait2(int set, epoll_event* events, int room, const timespec* timeout,
                                const sigset_t* mask) {
    const auto kernel = [&](epoll_event* into, int size) {
        return real::epoll_pwait2(set, into, size, timeout, mask);
    };
    return timeout != nullptr && !is_valid_timeout(*timeout) ? kernel(events, room)
                                                             : wait(set, events, room, timeout, mask, kernel);
}
