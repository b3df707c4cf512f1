#include "base/mapping.hpp"

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <bit>
#include <cstdint>

#include "base/sys.hpp"

namespace usersmc {

mapping::mapping(std::size_t size, int protection, int flags, int fd) noexcept {
    const long address = sys::call(SYS_mmap, nullptr, size, protection, flags, fd, 0);
    if (address > 0) bytes_ = {std::bit_cast<std::byte*>(address), size};
}

mapping mapping::anonymous(std::size_t size) noexcept {
    mapping made{size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1};
    made.keep_out_of_core_dumps();
    return made;
}

mapping mapping::shared_with_children(std::size_t size) noexcept {
    return {size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1};
}

mapping mapping::of_file(int fd, std::size_t size, bool writable) noexcept {
    return {size, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, fd};
}

mapping mapping::of_segment(int id, std::size_t size, bool writable) noexcept {
    mapping made;
    const long address = sys::call(SYS_shmat, id, nullptr, writable ? 0 : SHM_RDONLY);
    if (address > 0) made.bytes_ = {std::bit_cast<std::byte*>(address), size};
    return made;
}

void mapping::unmap(std::span<std::byte> part) noexcept {
    const auto page = static_cast<std::uintptr_t>(getpagesize());
    const auto start = std::bit_cast<std::uintptr_t>(part.data());
    const std::uintptr_t first = (start + page - 1) / page * page;
    const std::uintptr_t end = (start + part.size()) / page * page;
    if (first < end) sys::call(SYS_munmap, first, end - first);
}

mapping::~mapping() {
    if (!bytes_.empty()) sys::call(SYS_munmap, bytes_.data(), bytes_.size());
}

void mapping::hide_from_children() const noexcept {
    if (!bytes_.empty()) sys::call(SYS_madvise, bytes_.data(), bytes_.size(), MADV_DONTFORK);
}

void mapping::show_to_children() const noexcept {
    if (!bytes_.empty()) sys::call(SYS_madvise, bytes_.data(), bytes_.size(), MADV_DOFORK);
}

void mapping::keep_out_of_core_dumps() const noexcept {
    if (!bytes_.empty()) sys::call(SYS_madvise, bytes_.data(), bytes_.size(), MADV_DONTDUMP);
}

}  // namespace usersmc
