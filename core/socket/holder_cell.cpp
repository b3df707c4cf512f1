#include "core/socket/holder_cell.hpp"

#include <algorithm>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"
#include "core/diag/process.hpp"

namespace usersmc {
namespace {

/// An exec that fails does so well within this time, and its process then holds the object again.
constexpr duration exec_grace = 100ms;

/// Also true of a process that its parent has yet to reap.
bool has_ended(int pid) noexcept {
    const descriptor_guard guard;
    const auto process = static_cast<int>(sys::call(SYS_pidfd_open, pid, 0));
    if (process < 0) return sys::call(SYS_kill, pid, 0) == -ESRCH;
    const bool is_over = sys::events_of(process, POLLIN) != 0;
    sys::close(process);
    return is_over;
}

template <class T, std::size_t Count>
bool replace_first(std::array<std::atomic<T>, Count>& words, T from, T to) noexcept {
    return std::ranges::any_of(words, [&](std::atomic<T>& each) {
        T expected = from;
        return each.load() == from && each.compare_exchange_strong(expected, to);
    });
}

}  // namespace

bool holder_cell::replace(int from, int to) noexcept {
    return replace_first(places, from, to);
}

void births::begin(std::uint32_t epoch) noexcept {
    if (!replace_first(pending, 0U, epoch)) unplaced.fetch_add(1);
    ever.fetch_add(1);
}

void births::end(std::uint32_t epoch) noexcept {
    if (!replace_first(pending, epoch, 0U)) unplaced.fetch_sub(1);
}

bool holder_watch::finds_others(std::optional<instant> now, bool still_holds) noexcept {
    if (children_ == nullptr) return true;
    const std::uint32_t forks = children_->ever.load();
    const auto may_inherit = [&](const std::atomic<std::uint32_t>& epoch) { return epoch.load() > made_at_; };
    return children_->unplaced.load() != 0 || std::ranges::any_of(children_->pending, may_inherit) ||
           finds_others_entered(now, still_holds) || children_->ever.load() != forks;
}

bool holder_watch::finds_others_entered(std::optional<instant> now, bool still_holds) noexcept {
    const bool is_exec_over = now && exec_seen_ < *now - exec_grace;
    bool some_exec = false;
    int count = cell_->unplaced.load() - (still_holds ? 1 : 0);
    for (std::atomic<int>& place : cell_->places) {
        int pid = place.load();
        if (pid == 0) continue;
        const bool is_own = std::abs(pid) == diag::process_id();
        some_exec = some_exec || (pid < 0 && !is_own);
        const bool is_gone = now && !is_own && ((pid < 0 && is_exec_over) || has_ended(std::abs(pid)));
        if (is_own ? still_holds : !is_gone || !place.compare_exchange_strong(pid, 0)) ++count;
    }
    if (now) exec_seen_ = !some_exec || is_exec_over ? never : std::min(exec_seen_, *now);
    return count > 0;
}

}  // namespace usersmc
