// syscall(): the numbers that concern us take the same paths as libc's wrappers, and the rest pass untouched.
#include "core/engine/dispatch.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/table/table.hpp"
#include "preload/libc/cancellation.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

// Null unless the program has libuv, which goes back to plain calls when io_uring is missing.
extern "C" [[gnu::weak, gnu::visibility("default")]] unsigned uv_version();

namespace {

auto libc_call(const system_call& call) noexcept {
    return call_of(real::syscall, call.number, call.a.value, call.b.value, call.c.value, call.d.value,
                   call.e.value, call.f.value);
}

long take_route(const system_call& call) {
    if (call.number == SYS_io_uring_setup && &uv_version != nullptr) return -ENOSYS;
    const auto kernel = [](const system_call& changed) { return libc_call(changed)(); };
    const std::optional<long> result = engine::dispatch(call, kernel);
    return result ? *result : kernel(call);
}

/// Whether its route may lead through a cancellation point of the engine's.
bool may_meet_cancellation(const system_call& call) noexcept {
    switch (call.number) {
#ifdef SYS_poll
        case SYS_poll:
        case SYS_select:
#endif
        case SYS_ppoll:
        case SYS_pselect6:
        case SYS_sendfile:
        case SYS_splice:
            return true;
        default:
            return table.find(call.a) != nullptr;
    }
}

}  // namespace

// Under another name, since libc declares it noexcept and an asynchronous cancellation unwinds through it.
USERSMC_EXPORT long usersmc_syscall(long number, ...) {
    va_list arguments;
    va_start(arguments, number);
    system_call call{number};
    for (system_call::word* each : {&call.a, &call.b, &call.c, &call.d, &call.e, &call.f})
        each->value = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_futex || !called_by_program())
        return real::syscall(number, call.a.value, call.b.value, call.c.value, call.d.value, call.e.value,
                             call.f.value);
    const auto route = [&] { return take_route(call); };
    return as_libc<long>([&] { return may_meet_cancellation(call) ? without_cancellation(route) : route(); });
}
USERSMC_ALIAS(syscall, usersmc_syscall);
