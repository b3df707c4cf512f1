#include "preload/go/threads.hpp"

#include <pthread.h>

#include <csetjmp>
#include <memory>

#include "core/engine/entry.hpp"

namespace usersmc::go::threads {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local jmp_buf* way_out = nullptr;

void* run_gos_thread(void* parents) {
    registers at = *std::unique_ptr<registers>{static_cast<registers*>(parents)};
    at.call.number = 0;
    jmp_buf ended;
    way_out = &ended;
    if (_setjmp(ended) != 0) return nullptr;  // NOLINT(cert-err52-cpp)
    // Go moves to a stack of its own at once, which leaves us the rest of this one.
    constexpr std::size_t this_frame = 2048;
    usersmc_go_thread.own_stack = static_cast<char*>(__builtin_frame_address(0)) - this_frame;
    at.stack = at.call.b;
    usersmc_go_resume(&at);
}

int create(pthread_t& thread, void* (*body)(void*), void* argument) noexcept {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    const int error = pthread_create(&thread, &attributes, body, argument);
    pthread_attr_destroy(&attributes);
    return error;
}

}  // namespace

bool prepare() noexcept {
    pthread_t thread{};
    return create(
               thread, [](void* nothing) { return nothing; }, nullptr) == 0 &&
           pthread_join(thread, nullptr) == 0;
}

long start(const registers& at) noexcept {
    const entry stay;
    auto* const copy = new (std::nothrow) registers{at};
    pthread_t thread{};
    if (copy == nullptr || create(thread, run_gos_thread, copy) != 0) {
        delete copy;
        return -EAGAIN;
    }
    pthread_detach(thread);
    // Go only asks whether it has worked.
    return 1;
}

void end() noexcept {
    _longjmp(*way_out, 1);  // NOLINT(cert-err52-cpp)
}

void keep_thread_pointer(void* wanted) noexcept {
    // Go goes on to store this through the pointer, and expects to find it there.
    static_cast<long*>(wanted)[-1] = 0x123;
}

}  // namespace usersmc::go::threads
