#pragma once
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "base/clock.hpp"
#include "core/engine/front_end.hpp"

/// The calls that wait for readiness. A `mask` may be null, and so may a `timeout`, for no limit.
namespace usersmc::calls {

/// poll's and epoll_wait's form of a time limit.
class milliseconds {
public:
    explicit milliseconds(int count) noexcept
        : time_{to_timespec(std::chrono::milliseconds{count})}, is_endless_{count < 0} {}
    [[nodiscard]] const timespec* timeout() const noexcept { return is_endless_ ? nullptr : &time_; }

private:
    timespec time_;
    bool is_endless_;
};

long poll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask, kernel_call kernel);
/// `kernel(count)` is given the count that the program's own descriptors need.
long select(int count, fd_set* read, fd_set* write, fd_set* except, const timespec* timeout,
            const sigset_t* mask, function_ref<long(int)> kernel);
/// The older form, which writes back the time that is left.
long select(int count, fd_set* read, fd_set* write, fd_set* except, timeval* timeout,
            function_ref<long(int)> kernel);

long epoll_create(kernel_call kernel);
long epoll_control(int set, int operation, int fd, const epoll_event* event, kernel_call kernel);
/// Our own events come out of the same set, so `kernel(array, room)` is not given the program's array.
long epoll_wait(int set, epoll_event* events, int room, const timespec* timeout, const sigset_t* mask,
                function_ref<long(epoll_event*, int)> kernel);

}  // namespace usersmc::calls
