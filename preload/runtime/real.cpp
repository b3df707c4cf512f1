#include "preload/runtime/real.hpp"

#include <dlfcn.h>

namespace usersmc::real {

void* look_up(const char* name) noexcept {
    return dlsym(RTLD_NEXT, name);
}

void look_up_all() noexcept {
#define USERSMC_LOOK_UP(name) name.address();
    USERSMC_REAL_FUNCTIONS(USERSMC_LOOK_UP)
#undef USERSMC_LOOK_UP
}

}  // namespace usersmc::real
