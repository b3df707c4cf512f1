#include "preload/image/musl.hpp"

#include <pthread.h>

#include <csetjmp>

#include "core/engine/entry.hpp"
#include "core/engine/process/escape.hpp"
#include "preload/libc/real.hpp"

namespace usersmc::musl {
namespace {

/// A record of pthread_cleanup_push.
struct clean_up {
    void (*run)(void*);
    void* argument;
    clean_up* next;
};

constinit real::function<void (*)(clean_up*, void (*)(void*), void*)> push_clean_up{"_pthread_cleanup_push"};
constinit real::function<void (*)(clean_up*, int)> pop_clean_up{"_pthread_cleanup_pop"};
[[gnu::tls_model("initial-exec")]] constinit thread_local bool was_cancelled = false;

/// Writes only where there is something to clear, since a constant may be read-only.
void clear_upper_half(const std::size_t& length) noexcept {
    if (length > UINT32_MAX) const_cast<std::size_t&>(length) &= UINT32_MAX;
}

}  // namespace

void clear_padding(const msghdr& message, bool has_control_messages) noexcept {
    clear_upper_half(message.msg_iovlen);
    clear_upper_half(message.msg_controllen);
    if (!has_control_messages || message.msg_control == nullptr) return;
    for (std::size_t at = 0; at + sizeof(cmsghdr) <= message.msg_controllen;) {
        const auto& part =
            *reinterpret_cast<const cmsghdr*>(static_cast<const char*>(message.msg_control) + at);
        clear_upper_half(part.cmsg_len);
        if (part.cmsg_len < sizeof part) return;
        at += CMSG_ALIGN(part.cmsg_len);
    }
}

long sleep(long number, long a, long b, long c, long d, long e, long f) noexcept {
    jmp_buf resume;
    // musl has taken the record off and disabled cancellation by then, and has done nothing else.
    if (_setjmp(resume) != 0) {  // NOLINT(cert-err52-cpp)
        was_cancelled = true;
        own_thread.signals.interrupted = true;
        return -EINTR;
    }
    clean_up record{};
    push_clean_up(
        &record, +[](void* place) { _longjmp(*static_cast<jmp_buf*>(place), 1); },
        &resume);  // NOLINT(cert-err52-cpp)
    int type = 0;
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
    const long result = sys::raw(number, a, b, c, d, e, f);
    pthread_setcanceltype(type, nullptr);
    pop_clean_up(&record, 0);
    return result;
}

void end_if_cancelled() {
    if (std::exchange(was_cancelled, false)) pthread_exit(PTHREAD_CANCELED);
}

}  // namespace usersmc::musl

/// A process ends with its last thread, and musl would count ours.
USERSMC_EXPORT void pthread_exit(void* result) {
    using namespace usersmc;
    if (musl::is_running() && called_by_program() && escape::ban() == diag::reason::none &&
        sys::call(SYS_gettid) == sys::getpid())
        inside([] {
            escape::everything(diag::reason::no_control_thread,
                               "under musl it cannot outlive the main thread");
        });
    real::pthread_exit(result);
    __builtin_unreachable();
}
