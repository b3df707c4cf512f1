#include "core/transport/shm/sealed_memory.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <bit>

#include "base/sys.hpp"

namespace usersmc::shm {

sealed_memory sealed_memory::create(const char* name, std::size_t size, access who) noexcept {
    sealed_memory made;
    made.fd =
        hidden_fd::open([&] { return sys::call(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
    if (!made.fd || sys::call(SYS_ftruncate, made.fd.get(), size) < 0) return made;
    mapping memory = mapping::of_file(made.fd.get(), size);
    memory.hide_from_children();
    memory.keep_out_of_core_dumps();
    const int seals =
        F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL | (who == access::peers_read ? F_SEAL_FUTURE_WRITE : 0);
    if (sys::call(SYS_fcntl, made.fd.get(), F_ADD_SEALS, seals) == 0) made.memory = std::move(memory);
    return made;
}

mapping map_sealed(int fd, std::size_t size, bool writable) noexcept {
    const long seals = sys::call(SYS_fcntl, fd, F_GET_SEALS);
    struct stat file {};
    struct statfs system {};
    // Huge pages can run out at any fault.
    const bool sound = seals > 0 && (seals & F_SEAL_SHRINK) != 0 && sys::call(SYS_fstat, fd, &file) == 0 &&
                       static_cast<std::size_t>(file.st_size) >= size &&
                       sys::call(SYS_fstatfs, fd, &system) == 0 && system.f_type == TMPFS_MAGIC;
    if (!sound) return {};
    mapping memory = mapping::of_file(fd, size, writable);
    memory.hide_from_children();
    memory.keep_out_of_core_dumps();
    return memory;
}

bool populate(std::span<std::byte> bytes) noexcept {
    const auto start = std::bit_cast<std::uintptr_t>(bytes.data());
    const std::uintptr_t slack = start % static_cast<std::uintptr_t>(getpagesize());
    return sys::call(SYS_madvise, start - slack, bytes.size() + slack, MADV_POPULATE_WRITE) == 0;
}

void discard(std::span<std::byte> bytes) noexcept {
    // The kernel would round a part of a page up, into the next ring.
    if (bytes.size() % static_cast<std::size_t>(getpagesize()) != 0) return;
    sys::call(SYS_madvise, bytes.data(), bytes.size(), MADV_REMOVE);
}

}  // namespace usersmc::shm
