// The library's own operator new. It never calls malloc, so it works in signal handlers, across fork, and
// inside an allocator that is still starting up. The export map keeps it from the program.
#include <array>
#include <bit>
#include <new>
#include <utility>

#include "base/free_list.hpp"
#include "base/sys.hpp"

namespace {
using usersmc::free_list;

/// Just below each allocation.
struct header {
    std::size_t block_size;
    std::size_t offset;
};

constexpr std::size_t smallest = 64;
constexpr std::size_t class_count = 12;  // Up to 128 KiB.

template <std::size_t... Index>
constexpr std::array<free_list, class_count> make_classes(std::index_sequence<Index...> /*unused*/) noexcept {
    return {free_list{smallest << Index}...};
}
constinit auto classes = make_classes(std::make_index_sequence<class_count>{});

std::size_t class_of(std::size_t block_size) noexcept {
    return static_cast<std::size_t>(std::bit_width((block_size - 1) / smallest));
}

void* allocate(std::size_t size, std::size_t alignment) noexcept {
    // Blocks are aligned to their size, up to a page.
    const std::size_t offset = std::max(alignment, sizeof(header));
    const std::size_t block_size = size + offset;
    if (block_size < size) return nullptr;
    const std::size_t index = class_of(block_size);
    void* block = index < class_count ? classes[index].take()
                                      : usersmc::mapping::anonymous(block_size).release().data();
    if (block == nullptr) return nullptr;
    std::byte* memory = static_cast<std::byte*>(block) + offset;
    reinterpret_cast<header*>(memory)[-1] = {block_size, offset};
    return memory;
}

void* allocate_or_throw(std::size_t size, std::size_t alignment) {
    if (void* memory = allocate(size, alignment)) return memory;
    throw std::bad_alloc{};
}

void deallocate(void* memory) noexcept {
    if (memory == nullptr) return;
    const header head = static_cast<header*>(memory)[-1];
    std::byte* block = static_cast<std::byte*>(memory) - head.offset;
    if (const std::size_t index = class_of(head.block_size); index < class_count) {
        classes[index].give(block);
    } else {
        usersmc::sys::call(SYS_munmap, block, head.block_size);
    }
}

}  // namespace

// libstdc++'s throwing array forms call these. Its nothrow forms would throw and catch, which allocates.
void* operator new(std::size_t size) {
    return allocate_or_throw(size, 0);
}
void* operator new(std::size_t size, std::align_val_t alignment) {
    return allocate_or_throw(size, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t size, const std::nothrow_t& /*unused*/) noexcept {
    return allocate(size, 0);
}
void* operator new[](std::size_t size, const std::nothrow_t& /*unused*/) noexcept {
    return allocate(size, 0);
}
void operator delete(void* memory) noexcept {
    deallocate(memory);
}
void operator delete(void* memory, std::size_t /*size*/) noexcept {
    deallocate(memory);
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
    deallocate(memory);
}
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
    deallocate(memory);
}
