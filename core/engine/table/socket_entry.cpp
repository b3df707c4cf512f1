#include "core/engine/table/socket_entry.hpp"

#include <new>

#include "base/free_list.hpp"

namespace usersmc {
namespace {

constinit free_list socket_pool{free_list::block_for<socket_entry>()};

}  // namespace

ref<socket_entry> socket_entry::create(int fd) noexcept {
    void* block = socket_pool.take();
    return ref<socket_entry>::adopt(block == nullptr ? nullptr : new (block) socket_entry{fd});
}

void socket_entry::destroy() noexcept {
    this->~socket_entry();
    socket_pool.give(this);
}

}  // namespace usersmc
