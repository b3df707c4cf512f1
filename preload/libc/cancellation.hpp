#pragma once
#include <pthread.h>

namespace usersmc {

/// For a call that is no cancellation point in libc, unlike the engine's waits.
template <class Call>
auto without_cancellation(Call call) {
    int before = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    const auto result = call();
    pthread_setcancelstate(before, nullptr);
    return result;
}

}  // namespace usersmc
