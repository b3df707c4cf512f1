#include "core/socket/holder_pool.hpp"

#include <memory>
#include <new>

#include "base/fork_gate.hpp"
#include "base/mapping.hpp"
#include "core/diag/process.hpp"

namespace usersmc::holder_pool {
namespace {

struct block {
    births children;
    std::array<holder_cell, 1020> cells;
};

/// The lists are private to the process, so that no child can steer it.
struct known_block {
    block* shared;
    known_block* next;
};
struct spare_cell {
    holder_watch watch;
    bool is_held;
    spare_cell* next = nullptr;
};

/// What a child starts without.
struct own_cells {
    block* filling = nullptr;
    std::size_t used = 0;
    /// Free ones join at the front, and those that are still held at the back.
    spare_cell* first = nullptr;
    spare_cell* last = nullptr;
};

constinit mutex pool_lock;
constinit known_block* blocks = nullptr;
constinit own_cells cells;
constinit std::uint32_t fork_epoch = 0;
constinit holder_cell stand_in{};

void keep(spare_cell& spare) noexcept {
    const std::lock_guard guard{pool_lock};
    const bool is_alone = cells.first == nullptr;
    spare.next = spare.is_held ? nullptr : cells.first;
    (spare.is_held && !is_alone ? cells.last->next : cells.first) = &spare;
    if (spare.is_held || is_alone) cells.last = &spare;
}

std::optional<holder_watch> reuse() noexcept {
    std::unique_lock guard{pool_lock};
    if (cells.first == nullptr) return std::nullopt;
    std::unique_ptr<spare_cell> spare{std::exchange(cells.first, cells.first->next)};
    guard.unlock();
    if (!spare->is_held || !spare->watch.finds_others(clock_now())) return spare->watch;
    keep(*spare.release());
    return std::nullopt;
}

holder_watch make() noexcept {
    const std::lock_guard guard{pool_lock};
    if (cells.filling == nullptr || cells.used == cells.filling->cells.size()) {
        mapping memory = mapping::shared_with_children(sizeof(block));
        auto* added = memory ? new (std::nothrow) known_block{memory.as<block>(), blocks} : nullptr;
        if (added == nullptr) return {stand_in, nullptr, 0};
        memory.release();
        blocks = added;
        cells.filling = added->shared;
        cells.used = 0;
    }
    return {cells.filling->cells[cells.used++], &cells.filling->children, 0};
}

void end_births() noexcept {
    for (const known_block* each = blocks; each != nullptr; each = each->next)
        each->shared->children.end(fork_epoch);
}

}  // namespace

holder_watch take() noexcept {
    // Read first: a fork that begins later may find the object.
    const std::uint32_t now = fork_gate::settled_epoch();
    const std::optional<holder_watch> reused = reuse();
    const holder_watch found = reused ? *reused : make();
    holder_cell& cell = found.cell();
    cell.escaped.store(diag::reason::none, std::memory_order_relaxed);
    cell.marks.store(0, std::memory_order_relaxed);
    cell.places.front().store(diag::process_id(), std::memory_order_relaxed);
    return {cell, found.children(), now};
}

void give_back(const holder_watch& used, bool is_held) noexcept {
    if (used.children() == nullptr || fork_gate::is_inherited(used.made_at())) return;
    if (auto* spare = new (std::nothrow) spare_cell{used, is_held}) keep(*spare);
}

void before_fork() noexcept {
    pool_lock.lock();
    fork_epoch = fork_gate::epoch();
    for (const known_block* each = blocks; each != nullptr; each = each->next)
        each->shared->children.begin(fork_epoch);
}

void after_fork_in_parent(bool failed) noexcept {
    if (failed) end_births();
    pool_lock.unlock();
}

void after_fork_in_child() noexcept {
    end_births();
    cells = {};
    pool_lock.reset();
}

}  // namespace usersmc::holder_pool
