#include "core/transport/smcr/verbs/library.hpp"

#include <dlfcn.h>

#include <system_error>

#include "base/loader_gate.hpp"

namespace usersmc::verbs {
namespace {

constinit library calls;
constinit bool loaded = false;

}  // namespace

std::string load_library() {
    if (loader_gate::was_forced()) return "this process was forked while libibverbs was being loaded";
    if (loaded) return {};
    const loader_gate no_fork;
    void* handle = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) return std::string{"libibverbs cannot be loaded: "} + dlerror();
#define USERSMC_RESOLVE(name)                                                         \
    calls.name = reinterpret_cast<decltype(calls.name)>(dlsym(handle, "ibv_" #name)); \
    if (calls.name == nullptr) return "libibverbs is too old: it has no ibv_" #name;
    USERSMC_VERBS_CALLS(USERSMC_RESOLVE)
#undef USERSMC_RESOLVE
    loaded = true;
    return {};
}

const library& ibv() noexcept {
    return calls;
}

std::string failure_of(const char* what, int error) {
    return std::string{what} + ": " + std::generic_category().message(error);
}

}  // namespace usersmc::verbs
