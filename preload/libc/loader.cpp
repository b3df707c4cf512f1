// The loader's calls, by which a program can come by functions that are not ours.
#include <dlfcn.h>

#include "preload/libc/jump.hpp"
#include "preload/libc/real.hpp"
#include "preload/routes/async_io.hpp"
#include "preload/routes/loaded_object.hpp"
#include "preload/routes/newer_calls.hpp"
#include "preload/routes/redirection.hpp"
#include "preload/routes/runtimes.hpp"

using namespace usersmc;

namespace {

bool follows_loader() noexcept {
    return called_by_program() && escape::ban() != diag::reason::seccomp;
}

void before_loading(int flags) {
    if (!follows_loader()) return;
    inside([&] {
        newer_calls::hide_missing();
        if ((flags & RTLD_DEEPBIND) != 0) redirection::before_deep_binding();
    });
}

void* give_stand_in(void* /*handle*/, const char* name) noexcept {
    return async_io::stand_in_for(name);
}

/// `search()` makes the program's search on our own behalf. Returns whether it is to get a stand-in.
template <class Search>
bool before_looking_up(const void* handle, const char* name, bool skips_us, const void* caller,
                       Search search) {
    const bool is_one_library = handle != RTLD_DEFAULT && handle != RTLD_NEXT;
    if (name == nullptr || !follows_loader() || (!is_one_library && !runtimes::are_started())) return false;
    inside(newer_calls::hide_missing);
    if (is_one_library) {
        if (const void* found = search()) inside([&] { redirection::before_handing_out(found, caller); });
    } else if (skips_us) {
        inside([&] { redirection::before_search(name, caller); });
    }
    // With RTLD_NEXT it is a wrapper that asks, and the stand-in would call that wrapper again.
    const void* const set_up =
        handle != RTLD_NEXT && async_io::stand_in_for(name) != nullptr ? search() : nullptr;
    if (set_up == nullptr) return false;
    if (set_up == real::look_up_anywhere(name)) return true;
    async_io::found("the program has two libraries for asynchronous I/O");
    return false;
}

template <class Function>
void* code_of(Function* function) noexcept {
    return reinterpret_cast<void*>(function);
}

}  // namespace

// Where these search depends on who calls them: RUNPATH, $ORIGIN, RTLD_NEXT.

USERSMC_BEFORE_JUMP void* usersmc_before_dlopen(const char* /*file*/, int flags) {
    before_loading(flags);
    return code_of(real::dlopen.address());
}
USERSMC_JUMP(dlopen);

USERSMC_BEFORE_JUMP void* usersmc_before_dlmopen(Lmid_t space, const char* /*file*/, int flags) {
    if (space == LM_ID_BASE) {
        before_loading(flags);
    } else if (follows_loader()) {
        inside([] { escape::everything(diag::reason::escaped_libc, "dlmopen loads a second libc"); });
    }
    return code_of(real::dlmopen.address());
}
USERSMC_JUMP(dlmopen);

USERSMC_BEFORE_JUMP void* usersmc_before_dlsym(void* handle, const char* name, long /*unused*/,
                                               const void* caller) {
    const auto search = [&] { return real::dlsym(handle, name); };
    return before_looking_up(handle, name, handle == RTLD_NEXT, caller, search)
               ? code_of(give_stand_in)
               : code_of(real::dlsym.address());
}
USERSMC_JUMP(dlsym);

USERSMC_BEFORE_JUMP void* usersmc_before_dlvsym(void* handle, const char* name, const char* version,
                                                const void* caller) {
    const auto search = [&] { return real::dlvsym(handle, name, version); };
    // Our entry points have no version, so this never finds them, and the stand-ins need no help.
    const bool is_global =
        handle == RTLD_DEFAULT && name != nullptr && async_io::stand_in_for(name) != nullptr;
    return !is_global && before_looking_up(handle, name, true, caller, search)
               ? code_of(give_stand_in)
               : code_of(real::dlvsym.address());
}
USERSMC_JUMP(dlvsym);

/// AddressSanitizer's shared runtime ends the program unless it finds itself to be the first library. We pass
/// every call on to it, so we step aside for that look.
USERSMC_EXPORT int dl_iterate_phdr(int (*visit)(dl_phdr_info*, size_t, void*), void* context) {
    if (runtimes::are_started() || !runtimes::is_address_sanitizer(code_of(visit)))
        return real::dl_iterate_phdr(visit, context);
    auto call = std::pair{visit, context};
    return real::dl_iterate_phdr(
        +[](dl_phdr_info* info, size_t size, void* pending) {
            const auto [their_visit, their_context] = *static_cast<decltype(call)*>(pending);
            return loaded_object{*info}.contains(_DYNAMIC) ? 0 : their_visit(info, size, their_context);
        },
        &call);
}
