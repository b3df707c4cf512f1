#include "core/engine/table/socket_entry.hpp"

#include <new>

#include "base/free_list.hpp"

namespace usersmc {
namespace {

constinit free_list socket_pool{free_list::block_for<socket_entry>()};

}  // namespace

ref<socket_entry> socket_entry::create(int fd) noexcept {
    void* block = socket_pool.take();
    if (block == nullptr) return {};
    auto* made = new (block) socket_entry{fd};
    made->gate.unlock();
    return ref<socket_entry>::adopt(made);
}

void socket_entry::destroy() noexcept {
    gate.retire();
    this->~socket_entry();
    socket_pool.give(this);
}

}  // namespace usersmc
