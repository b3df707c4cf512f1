#include "core/engine/wait/epoll_set.hpp"

#include <new>

#include "base/free_list.hpp"
#include "base/random.hpp"
#include "base/sys.hpp"
#include "core/engine/table/table.hpp"

namespace usersmc {
namespace {

constinit free_list set_pool{free_list::block_for<epoll_set>()};

void count_blind(registration& known, int change) noexcept {
    const std::lock_guard guard{*known.socket};
    known.socket->count_blind_watcher(change);
}

/// The kernel never reports a lane to a kernel peer, so it stays managed even in a set that a fork has
/// shared.
bool has_no_way_back(socket_entry& member) noexcept {
    const std::lock_guard guard{member};
    return member.inband().has_no_way_back();
}

bool asks_exclusively(int operation, const epoll_event* event) noexcept {
    return operation != EPOLL_CTL_DEL && (event->events & EPOLLEXCLUSIVE) != 0;
}

}  // namespace

ref<epoll_set> epoll_set::create(int fd) noexcept {
    void* block = set_pool.take();
    return ref<epoll_set>::adopt(block == nullptr ? nullptr : new (block) epoll_set{fd});
}

void epoll_set::destroy() noexcept {
    this->~epoll_set();
    set_pool.give(this);
}

registration* epoll_set::find(socket_entry& member, int fd) noexcept {
    const std::lock_guard guard{member};
    for (membership& each : member.memberships) {
        if (&each.set == this && each.fd == fd) return static_cast<registration*>(&each);
    }
    return nullptr;
}

long epoll_set::tell_kernel(int operation, int fd, epoll_event event) const noexcept {
    kernel_pace::stir();
    return sys::call(SYS_epoll_ctl, fd_, operation, fd, &event);
}

long epoll_set::control(int operation, socket_entry& member, int fd, const epoll_event* event) noexcept {
    registration* known = find(member, fd);
    const bool is_exclusive = asks_exclusively(operation, event);
    if (known != nullptr && known->is_managed) {
        recent(fd) = known;
        if (!is_exclusive) return control_managed(operation, *known, event);
        // The kernel refuses both, and has the right errno.
        if (operation == EPOLL_CTL_MOD || known->is_listed) return tell_kernel(operation, fd, *event);
        hand_back(*known);
        known = find(member, fd);
    }
    const bool is_parked = known != nullptr && known->is_parked;
    if (is_parked && is_exclusive) return -EINVAL;
    if (is_parked && operation == EPOLL_CTL_ADD) return -EEXIST;
    if (operation == EPOLL_CTL_DEL) {
        if (known != nullptr) remove(*known);
        const long result = tell_kernel(operation, fd, {});
        return is_parked ? 0 : result;
    }
    if ((known == nullptr) != (operation == EPOLL_CTL_ADD)) return tell_kernel(operation, fd, *event);
    if (known == nullptr) {
        known = new (std::nothrow) registration{*this, member, fd};
        if (known == nullptr) return -ENOMEM;
        members_.push_back(*known);
        const std::lock_guard guard{member};
        member.memberships.push_back(*known);
        member.count_blind_watcher(+1);
    }
    // A one-shot's state is known only now, so this is also the chance to take over one that may join later.
    const bool is_wanted = member.is_involved() || ((event->events & EPOLLONESHOT) != 0 && known->is_wanted);
    const bool manages = is_wanted && !is_exclusive && can_manage(member);
    const auto change = [&](int how) {
        return manages ? take_over(*known, how) : tell_kernel(how, fd, *event);
    };
    long result = change(operation);
    // A relative that shares the set may have put a parked one back already.
    if (result == -ENOENT && is_parked) result = change(EPOLL_CTL_ADD);
    if (result == 0) known->set_interest(*event);
    if (result < 0 && operation == EPOLL_CTL_ADD) remove(*known);
    return result;
}

std::optional<long> epoll_set::control_recent(int operation, int fd, const epoll_event* event) noexcept {
    registration* known = recent(fd);
    const bool is_same = known != nullptr && known->fd == fd && table.find(fd) == known->socket.get();
    if (!is_same || asks_exclusively(operation, event)) return std::nullopt;
    return control_managed(operation, *known, event);
}

long epoll_set::control_managed(int operation, registration& known, const epoll_event* event) noexcept {
    if (known.is_listed == (operation == EPOLL_CTL_ADD)) return known.is_listed ? -EEXIST : -ENOENT;
    if (operation == EPOLL_CTL_DEL) {
        known.is_listed = false;
        return 0;
    }
    known.set_interest(*event);
    make_hot(known);
    ring_for_sleepers();
    return 0;
}

diag::reason epoll_set::obstacle() const noexcept {
    return has_escaped() ? escaped_.load() : holders_.escape_reason();
}

bool epoll_set::can_manage(socket_entry& member) noexcept {
    if (has_escaped() || (holders_.is_shared() && !holders_.review(clock_now()) && !has_no_way_back(member)))
        return false;
    if (bell_.load() != futex_bell) return true;
    const std::optional<bell_id> bell = bells::acquire();
    if (!bell) return false;
    if (!has_ever_managed()) tag_.store((random_word() >> 34 | std::uint64_t{2} << 30) << 32);
    // Never silenced: each ring is a new edge.
    if (tell_kernel(EPOLL_CTL_ADD, bells::descriptor(*bell),
                    {EPOLLIN | EPOLLET, {.u64 = tagged(bell_number)}}) < 0) {
        bells::release(*bell);
        return false;
    }
    bell_.store(*bell);
    return true;
}

long epoll_set::take_over(registration& known, int operation) noexcept {
    const long result =
        tell_kernel(operation, known.fd, {registration::kernel_interest, {.u64 = tagged(known.fd)}});
    if (result < 0) return result;
    known.is_managed = true;
    known.forget_kernel_events();
    managed_.fetch_add(1);
    known.socket->watchers().add(known);
    count_blind(known, -1);
    make_hot(known);
    ring_for_sleepers();
    return 0;
}

void epoll_set::manage(socket_entry& member) noexcept {
    for (int after = -1;;) {
        registration* next = nullptr;
        {
            const std::lock_guard guard{member};
            for (membership& each : member.memberships) {
                const bool is_next =
                    &each.set == this && each.fd > after && (next == nullptr || each.fd < next->fd);
                if (is_next) next = static_cast<registration*>(&each);
            }
        }
        if (next == nullptr) return;
        after = next->fd;
        next->is_wanted = true;
        const bool can_change = (next->interest.events & (EPOLLONESHOT | EPOLLEXCLUSIVE)) == 0;
        if (!next->is_managed && can_change && can_manage(member) && take_over(*next, EPOLL_CTL_MOD) == 0) {
            next->set_interest(next->interest);
        }
    }
}

void epoll_set::stop_managing(registration& known) noexcept {
    known.is_managed = false;
    if (recent(known.fd) == &known) recent(known.fd) = nullptr;
    managed_.fetch_sub(1);
    known.socket->watchers().remove(known);
    take_pending();
    if (known.list_hook<hot_tag>::is_linked()) hot_.erase(hot_.iterator_to(known));
    count_blind(known, +1);
}

void epoll_set::hand_back(registration& known) noexcept {
    stop_managing(known);
    known.is_parked = known.is_spent;
    tell_kernel(known.is_listed && !known.is_parked ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, known.fd,
                known.interest);
    if (!known.is_listed) remove(known);
}

/// The kernel alone is cheaper, and loses nothing of a level trigger.
void epoll_set::hand_back_if_plain(registration& known) noexcept {
    std::unique_lock guard{*known.socket};
    if (!known.socket->is_plain()) return;
    // Keeps a search from starting meanwhile.
    known.socket->count_blind_watcher(+1);
    guard.unlock();
    const ref<socket_entry> member{*known.socket};
    hand_back(known);
    guard.lock();
    member->count_blind_watcher(-1);
    guard.unlock();
}

void epoll_set::remove(registration& known) noexcept {
    if (known.is_managed) stop_managing(known);
    members_.erase(members_.iterator_to(known));
    {
        const std::lock_guard guard{*known.socket};
        known.socket->memberships.erase(known.socket->memberships.iterator_to(known));
        known.socket->count_blind_watcher(-1);
    }
    delete &known;
}

void epoll_set::go_raw(diag::reason why) noexcept {
    if (why != diag::reason::none) {
        escaped_ = why;
        holders_.mark_escaped(why);
    }
    for (auto at = members_.begin(); at != members_.end() && has_managed();) {
        registration& each = *at++;
        if (each.is_managed && (why != diag::reason::none || !has_no_way_back(*each.socket))) hand_back(each);
    }
    if (!has_managed()) drop_bell();
}

ref<socket_entry> epoll_set::blinded_socket() noexcept {
    for (registration& each : members_) {
        const std::lock_guard guard{*each.socket};
        if (!each.socket->is_plain() && each.socket->pinned_for() == diag::reason::none)
            return ref{*each.socket};
    }
    return {};
}

void epoll_set::drop_bell() noexcept {
    const bell_id bell = bell_.exchange(futex_bell);
    if (bell == futex_bell) return;
    tell_kernel(EPOLL_CTL_DEL, bells::descriptor(bell), {});
    bells::release(bell);
}

void epoll_set::forget(socket_entry& member, int fd, bool lives_on) noexcept {
    registration* known = find(member, fd);
    if (known != nullptr && known->is_managed && lives_on) {
        hand_back(*known);
        known = find(member, fd);
    }
    if (known != nullptr) remove(*known);
}

void epoll_set::close() noexcept {
    // A thread that still waits in the kernel's set must not be given our events.
    if (sleepers_.load() > 0) go_raw(diag::reason::nested_epoll);
    while (!members_.empty()) remove(members_.front());
    drop_bell();
    holders_.leave();
}

void epoll_set::forget_parent() noexcept {
    sleepers_.store(0);
    bell_.store(futex_bell);
    for (registration& each : members_) {
        if (!each.is_managed) continue;
        // Its socket has forgotten its watchers.
        new (static_cast<list_hook<watcher>*>(&each)) list_hook<watcher>;
        each.socket->watchers().add(each);
    }
}

}  // namespace usersmc
