// The library has its own copy of the unwinder, since an image need not have libgcc_s.
#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <bit>
#include <span>

#include "preload/libc/real.hpp"

namespace {

/// libc's copy unwinds a cancelled thread, and calls on ours for our frames. Ours sets up its tables only
/// when it begins an unwinding itself.
[[gnu::constructor]] void prepare_unwinder() {
    _Unwind_Backtrace([](_Unwind_Context* /*frame*/, void* /*unused*/) { return _URC_END_OF_STACK; },
                      nullptr);
}

}  // namespace

#if __GLIBC_PREREQ(2, 35)
/// Neither musl nor an older glibc has it. The unwinder needs only the frame tables.
extern "C" int _dl_find_object(void* address, dl_find_object* result) noexcept {
    static constinit usersmc::real::function<decltype(&_dl_find_object)> libcs{"_dl_find_object"};
    if (const auto next = libcs.address()) return next(address, result);
    auto search = std::pair{reinterpret_cast<Elf64_Addr>(address), result};
    const auto examine = +[](dl_phdr_info* object, std::size_t /*size*/, void* pending) {
        const auto [code, found] = *static_cast<decltype(search)*>(pending);
        bool has_code = false;
        *found = {};
        for (const Elf64_Phdr& segment : std::span{object->dlpi_phdr, object->dlpi_phnum}) {
            const Elf64_Addr start = object->dlpi_addr + segment.p_vaddr;
            has_code = has_code || (segment.p_type == PT_LOAD && code - start < segment.p_memsz);
            if (segment.p_type == PT_GNU_EH_FRAME) found->dlfo_eh_frame = std::bit_cast<void*>(start);
        }
        return has_code ? 1 : 0;
    };
    return usersmc::real::dl_iterate_phdr(examine, &search) != 0 ? 0 : -1;
}
#endif
