// The engine's operator new. Its memory is the simulated process's, so a fork copies it. A freed block is
// overwritten, so that a later use of it shows.
#include <sys/mman.h>

#include <bit>
#include <cstring>
#include <new>
#include <utility>

#include "base/sys.hpp"

namespace {

/// Before each allocation, and as long as the largest alignment.
struct alignas(64) block_header {
    block_header* next_free;
    std::size_t size;
};

constexpr std::size_t slab_size = 16384;
constexpr int freed_pattern = 0xdb;

/// By the logarithm of their size. No other thread runs between two system calls, so none needs a lock.
constinit block_header* free_blocks[64]{};
constinit std::byte* slab = nullptr;
constinit std::size_t left_in_slab = 0;

std::byte* map_pages(std::size_t size) noexcept {
    return std::bit_cast<std::byte*>(
        usersmc::sys::call(SYS_mmap, nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

void* new_block(std::size_t size) noexcept {
    if (size >= slab_size) return map_pages(size);
    if (left_in_slab < size) {
        slab = map_pages(slab_size);
        left_in_slab = slab_size;
    }
    left_in_slab -= size;
    return std::exchange(slab, slab + size);
}

void* allocate(std::size_t size) noexcept {
    const std::size_t whole = std::bit_ceil(size + sizeof(block_header));
    block_header*& first = free_blocks[std::countr_zero(whole)];
    void* block = first != nullptr ? std::exchange(first, first->next_free) : new_block(whole);
    return new (block) block_header{nullptr, size} + 1;
}

void deallocate(void* memory) noexcept {
    if (memory == nullptr) return;
    block_header* block = static_cast<block_header*>(memory) - 1;
    std::memset(memory, freed_pattern, block->size);
    block->next_free =
        std::exchange(free_blocks[std::countr_zero(std::bit_ceil(block->size + sizeof *block))], block);
}

}  // namespace

// The other forms in libstdc++ call these.
void* operator new(std::size_t size) {
    return allocate(size);
}
void* operator new(std::size_t size, std::align_val_t /*alignment*/) {
    return allocate(size);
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
