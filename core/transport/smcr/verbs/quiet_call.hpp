#pragma once
#include <pthread.h>

#include <cerrno>

namespace usersmc::verbs {

/// For libibverbs on a thread of the program: its read() and write() are cancellation points, and set errno.
class quiet_call {
public:
    quiet_call() noexcept : errno_{errno} { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation_); }
    ~quiet_call() {
        pthread_setcancelstate(cancellation_, nullptr);
        errno = errno_;
    }
    quiet_call(const quiet_call&) = delete;
    quiet_call& operator=(const quiet_call&) = delete;

private:
    int errno_;
    int cancellation_ = 0;
};

}  // namespace usersmc::verbs
