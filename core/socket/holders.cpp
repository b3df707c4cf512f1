#include "core/socket/holders.hpp"

#include <algorithm>

#include "core/diag/process.hpp"
#include "core/socket/holder_pool.hpp"

namespace usersmc {

holders::holders() noexcept : others_{holder_pool::take()} {}

holders::~holders() {
    leave();
    holder_pool::give_back(others_, is_shared_);
}

void holders::follow_fork() noexcept {
    // In this order, since a holder marks an escape and then leaves.
    is_shared_ =
        others_.finds_others(std::nullopt, !has_left_.load()) || escape_reason() != diag::reason::none;
}

bool holders::review(instant now) noexcept {
    if (is_shared_)
        is_shared_ = escape_reason() != diag::reason::none || others_.finds_others(now, !has_left_.load()) ||
                     escape_reason() != diag::reason::none;
    return !is_shared_;
}

bool holders::may_reclaim(instant now) noexcept {
    // The loss is asked for again, since a holder marks one and then leaves.
    return !is_lost() && !has_left_.load() && !others_.finds_others(now, true) && !is_lost();
}

void holders::reclaim() noexcept {
    others_.cell().escaped.store(diag::reason::none);
    is_shared_ = false;
}

void holders::come_back() const noexcept {
    if (has_left_.exchange(false)) enter();
}

void holders::mark_escaped(diag::reason why, bool is_loan) const noexcept {
    if (!is_loan) set_mark(lost, true);
    auto expected = diag::reason::none;
    others_.cell().escaped.compare_exchange_strong(expected, why);
}

void holders::set_mark(unsigned number, bool value) const noexcept {
    if (has_mark(number) == value) return;
    std::atomic<std::uint32_t>& marks = others_.cell().marks;
    value ? marks.fetch_or(1U << number) : marks.fetch_and(~(1U << number));
}

void holders::enter() const noexcept {
    if (!others_.cell().replace(0, diag::process_id())) others_.cell().unplaced.fetch_add(1);
}

void holders::enter_child(bool same_pid_namespace) const noexcept {
    if (has_left_.load()) return;
    if (!same_pid_namespace) mark_escaped(diag::reason::forked);
    enter();
}

void holders::begin_exec() const noexcept {
    others_.cell().replace(diag::process_id(), -diag::process_id());
}

void holders::exec_failed() const noexcept {
    holder_cell& cell = others_.cell();
    const int pid = diag::process_id();
    const auto is_own = [&](const std::atomic<int>& place) { return place.load() == pid; };
    if (has_left_.load() || cell.replace(-pid, pid) || std::ranges::any_of(cell.places, is_own) ||
        cell.unplaced.load() > 0) {
        return;
    }
    was_given_up_.store(true);
    enter();
}

void holders::leave() const noexcept {
    if (has_left_.exchange(true)) return;
    holder_cell& cell = others_.cell();
    const int pid = diag::process_id();
    if (!cell.replace(pid, 0) && !cell.replace(-pid, 0) && cell.unplaced.load() > 0)
        cell.unplaced.fetch_sub(1);
}

}  // namespace usersmc
