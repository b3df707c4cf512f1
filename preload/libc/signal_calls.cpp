#include "preload/libc/real.hpp"
#include "preload/libc/signals.hpp"

using namespace usersmc;

USERSMC_EXPORT int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
    return signals::set_action(number, action, old);
}
USERSMC_ALIAS(__sigaction, sigaction);

USERSMC_EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
    return signals::adopt(number, real::signal(number, handler));
}
USERSMC_ALIAS(bsd_signal, signal);
USERSMC_ALIAS(ssignal, signal);

USERSMC_EXPORT sighandler_t sysv_signal(int number, sighandler_t handler) noexcept {
    return signals::adopt(number, real::sysv_signal(number, handler));
}
USERSMC_ALIAS(__sysv_signal, sysv_signal);

USERSMC_EXPORT sighandler_t sigset(int number, sighandler_t handler) noexcept {
    return signals::adopt(number, real::sigset(number, handler));
}
