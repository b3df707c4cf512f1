#include "preload/libc/real.hpp"

#include "preload/image/musl.hpp"
#include "preload/libc/symbol_table.hpp"

#pragma weak _r_debug

namespace usersmc::real {
namespace {

const link_map* own_object() noexcept {
    const link_map* object = (musl::is_running() ? *_dl_debug_addr : _r_debug).r_map;
    while (object != nullptr && object->l_ld != _DYNAMIC) object = object->l_next;
    return object;
}

const link_map* first_after_us() noexcept {
    const link_map* object = own_object();
    return object == nullptr ? nullptr : object->l_next;
}

/// No library comes or goes during a callback of dl_iterate_phdr.
template <class Work>
void with_libraries_held(Work work) noexcept {
    dl_iterate_phdr(
        +[](dl_phdr_info* /*first*/, std::size_t /*size*/, void* pending) {
            (*static_cast<Work*>(pending))();
            return 1;
        },
        &work);
}

}  // namespace

void* look_up(const char* name) noexcept {
    for (const link_map* object = first_after_us(); object != nullptr; object = object->l_next) {
        const symbol_table symbols{object->l_addr, object->l_ld};
        if (const Elf64_Sym* found = symbols.find(name)) return symbols.resolve(*found);
    }
    return nullptr;
}

void* look_up_anywhere(const char* name) noexcept {
    void* found = nullptr;
    with_libraries_held([&] { found = look_up(name); });
    return found;
}

const char* own_path() noexcept {
    const link_map* object = own_object();
    return object == nullptr ? "" : object->l_name;
}

void look_up_all() noexcept {
#define USERSMC_LOOK_UP(name) name.address();
    USERSMC_REAL_FUNCTIONS(USERSMC_LOOK_UP)
    with_libraries_held([] { USERSMC_NEWER_FUNCTIONS(USERSMC_LOOK_UP) });
#undef USERSMC_LOOK_UP
}

}  // namespace usersmc::real
