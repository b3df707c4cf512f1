#include "core/socket/holders.hpp"

#include <poll.h>

#include <climits>
#include <new>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"

namespace usersmc {
namespace {

constexpr int vacant = 0;
constexpr int unborn = INT_MIN;
/// An exec that fails does so well within this time, and its process then holds the object again.
constexpr duration exec_grace = 100ms;

/// Also true of a process that its parent has yet to reap.
bool has_ended(int pid) noexcept {
    const descriptor_guard guard;
    const auto process = static_cast<int>(sys::call(SYS_pidfd_open, pid, 0));
    if (process < 0) return sys::call(SYS_kill, pid, 0) == -ESRCH;
    pollfd ended{process, POLLIN, 0};
    timespec now{};
    const long count = sys::call(SYS_ppoll, &ended, 1, &now, nullptr, 0);
    sys::close(process);
    return count > 0;
}

}  // namespace

struct holders::cell {
    // Raised before a holder exists and lowered after it has let go, so it is never too low. For a holder
    // with a slot, whoever vacates the slot lowers it.
    std::atomic<int> count;
    std::atomic<diag::reason> escaped;  // Set once, before its holder leaves.
    // The holders' process ids, to notice one that was killed; negated while it execs.
    std::array<std::atomic<int>, 14> slots;
};

ref<holders::block> holders::block::create(std::size_t cells) noexcept {
    auto made = ref<block>::adopt(new (std::nothrow) block);
    if (made) made->memory_ = mapping::shared_with_children(cells * sizeof(cell));
    return made && made->memory_ ? std::move(made) : ref<block>{};
}

diag::reason holders::escape_reason() const noexcept {
    return cell_ == nullptr ? diag::reason::none : cell_->escaped.load();
}

void holders::vacate(int slot, int occupant) noexcept {
    if (cell_->slots[static_cast<std::size_t>(slot)].compare_exchange_strong(occupant, vacant)) {
        cell_->count.fetch_sub(1);
    }
}

bool holders::review(instant now) noexcept {
    if (cell_ == nullptr || uncounted_) return !uncounted_;
    bool some_exec = false;
    for (int slot = 0; slot < std::ssize(cell_->slots) && cell_->count.load() > 1; ++slot) {
        const int pid = cell_->slots[static_cast<std::size_t>(slot)].load();
        if (slot == own_slot_ || pid == vacant || pid == unborn) continue;
        some_exec = some_exec || pid < 0;
        const bool has_execed = pid < 0 && exec_seen_ < now - exec_grace;
        if (has_execed || has_ended(std::abs(pid))) vacate(slot, pid);
    }
    exec_seen_ = !some_exec || exec_seen_ < now - exec_grace ? never : std::min(exec_seen_, now);
    if (cell_->count.load() > 1 || escape_reason() != diag::reason::none) return false;
    *this = {};
    return true;
}

void holders::expect_child(block* spare) noexcept {
    if (!is_shared() && spare != nullptr &&
        (spare->used_ + 1) * sizeof(cell) <= spare->memory_.bytes().size()) {
        block_ = ref{*spare};
        cell_ = spare->memory_.as<cell>() + spare->used_++;
        cell_->count.store(1);
        cell_->slots[0].store(sys::getpid());
        own_slot_ = 0;
    }
    uncounted_ = cell_ == nullptr;
    child_slot_ = no_slot;
    if (uncounted_) return;
    cell_->count.fetch_add(1);
    for (std::size_t slot = 0; slot < cell_->slots.size() && child_slot_ == no_slot; ++slot) {
        int expected = vacant;
        if (cell_->slots[slot].compare_exchange_strong(expected, unborn))
            child_slot_ = static_cast<std::int8_t>(slot);
    }
}

void holders::fork_failed() noexcept {
    if (cell_ == nullptr) return;
    if (child_slot_ == no_slot) {
        cell_->count.fetch_sub(1);
    } else {
        vacate(child_slot_, unborn);
    }
}

void holders::become_child(int pid, bool same_pid_namespace) noexcept {
    if (cell_ == nullptr) return;
    if (!same_pid_namespace) mark_escaped(diag::reason::forked);
    own_slot_ = child_slot_;
    if (own_slot_ != no_slot) cell_->slots[static_cast<std::size_t>(own_slot_)].store(pid);
}

void holders::mark_escaped(diag::reason why) noexcept {
    auto expected = diag::reason::none;
    if (cell_ != nullptr) cell_->escaped.compare_exchange_strong(expected, why);
}

void holders::begin_exec() noexcept {
    if (cell_ != nullptr && own_slot_ != no_slot)
        cell_->slots[static_cast<std::size_t>(own_slot_)].store(-sys::getpid());
}

void holders::exec_failed() noexcept {
    if (cell_ == nullptr || own_slot_ == no_slot) return;
    int expected = -sys::getpid();
    if (cell_->slots[static_cast<std::size_t>(own_slot_)].compare_exchange_strong(expected, -expected))
        return;
    own_slot_ = no_slot;
    cell_->count.fetch_add(1);
}

void holders::leave() noexcept {
    if (cell_ == nullptr) return;
    if (own_slot_ == no_slot) {
        cell_->count.fetch_sub(1);
    } else {
        vacate(own_slot_, sys::getpid());
    }
    *this = {};
    uncounted_ = true;
}

}  // namespace usersmc
