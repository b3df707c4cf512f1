#include "core/engine/wait/epoll_set.hpp"

#include <new>

#include "base/free_list.hpp"
#include "base/immortal.hpp"
#include "base/random.hpp"
#include "base/sys.hpp"
#include "core/connection/prospects.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/vfork.hpp"

namespace usersmc {
namespace {

constinit free_list set_pool{free_list::block_for<epoll_set>()};

constinit mutex all_sets_lock;
constinit immortal<std::optional<intrusive_list<epoll_set, tracked>>> known_sets;

intrusive_list<epoll_set, tracked>& all_sets() noexcept {
    return *known_sets ? **known_sets : known_sets->emplace();
}

void count_blind(registration& known, int change) noexcept {
    const std::lock_guard guard{*known.socket};
    prospects::count_blind_watcher(*known.socket, change);
}

/// Whether the kernel alone would give wrong events, so that it stays managed even in a set that a fork has
/// shared. A lane that is about to close counts only if it `must_be_closed`.
bool is_beyond_kernel(socket_entry& member, bool must_be_closed) noexcept {
    if (prospects::has_no_way_back(member)) return true;
    if (member.current_stream().hints == nullptr) return member.fate.is_active();
    const stream_status now = member.lanes()->status(false);
    return member.fate.is_active() || now.awaits_repeats || now.receiving.available > 0 ||
           (must_be_closed && now.receiving.state != lane_state::closed);
}

bool must_stay_managed(registration& known, bool must_be_closed) noexcept {
    const std::lock_guard guard{*known.socket};
    return !known.socket->sharers.has_mark(known.mark) && is_beyond_kernel(*known.socket, must_be_closed);
}

/// A vfork child may have closed its copy of the descriptor, or put something else in its place.
bool is_in_reach(socket_entry& member) noexcept {
    return !vfork_child::is_running() || endpoint::local_of(member.socket.fd()) == member.ends.local;
}

bool asks_exclusively(int operation, const epoll_event* event) noexcept {
    return operation != EPOLL_CTL_DEL && (event->events & EPOLLEXCLUSIVE) != 0;
}

}  // namespace

ref<epoll_set> epoll_set::create(int fd) noexcept {
    void* block = set_pool.take();
    if (block == nullptr) return {};
    const std::lock_guard guard{all_sets_lock};
    auto* made = new (block) epoll_set{fd};
    made->seen_epoch_ = fork_gate::epoch();
    all_sets().push_back(*made);
    made->unlock();
    return ref<epoll_set>::adopt(made);
}

void epoll_set::destroy() noexcept {
    const std::lock_guard guard{all_sets_lock};
    all_sets().erase(all_sets().iterator_to(*this));
    lock_.lock();
    this->~epoll_set();
    set_pool.give(this);
}

bool epoll_set::try_lock() noexcept {
    if (!lock_.try_lock()) return false;
    const bool is_current = seen_epoch_ == fork_gate::epoch();
    if (!is_current) lock_.unlock();
    return is_current;
}

void epoll_set::lock_all() noexcept {
    all_sets_lock.lock();
    for (epoll_set& each : all_sets()) each.lock_.lock();
}

void epoll_set::unlock_all_in_parent() noexcept {
    for (epoll_set& each : all_sets()) each.lock_.unlock();
    all_sets_lock.unlock();
}

void epoll_set::unlock_all_in_child(bool same_pid_namespace) noexcept {
    for (epoll_set& each : all_sets()) {
        each.ready.forget_parent();
        each.drop_unlisted_members();
        each.holders_.enter_child(same_pid_namespace);
        each.lock_.reset();
    }
    all_sets_lock.reset();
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
    if (is_unused_inheritance_) put_right();
    registration* known = find(member, fd);
    if (known != nullptr && known->is_leaving &&
        (operation == EPOLL_CTL_DEL || !must_stay_managed(*known, false))) {
        // Parked, it is never the kernel's to report, which could show a waiter a reset of our making.
        if (operation == EPOLL_CTL_DEL && !member.sharers.has_mark(known->mark)) known->is_spent = true;
        hand_back(*known);
        known = find(member, fd);
    }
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
        known->mark = holders::first_free_mark +
                      member.registrations++ % (holders::mark_count - holders::first_free_mark);
        prospects::count_blind_watcher(member, +1);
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
    if (!is_same || known->is_leaving || is_unused_inheritance_ || asks_exclusively(operation, event))
        return std::nullopt;
    return control_managed(operation, *known, event);
}

long epoll_set::control_managed(int operation, registration& known, const epoll_event* event) noexcept {
    if (known.is_listed == (operation == EPOLL_CTL_ADD)) return known.is_listed ? -EEXIST : -ENOENT;
    if (operation == EPOLL_CTL_DEL) {
        known.is_listed = false;
        return 0;
    }
    known.set_interest(*event);
    ready.make_hot(known);
    ready.ring_for_sleepers();
    return 0;
}

diag::reason epoll_set::obstacle() const noexcept {
    return has_escaped() ? escaped_.load() : holders_.escape_reason();
}

bool epoll_set::can_manage(socket_entry& member) noexcept {
    if (has_escaped()) return false;
    if (holders_.is_shared() && !holders_.review(clock_now())) {
        const std::lock_guard guard{member};
        if (!is_beyond_kernel(member, false)) return false;
    }
    if (ready.bell.load() != futex_bell) return true;
    const std::optional<bell_id> bell = bells::acquire();
    if (!bell) return false;
    if (!has_ever_managed()) tag_.store((random_word() >> 34 | std::uint64_t{2} << 30) << 32);
    // Never silenced: each ring is a new edge.
    if (tell_kernel(EPOLL_CTL_ADD, bells::descriptor(*bell),
                    {EPOLLIN | EPOLLET, {.u64 = tagged(bell_number)}}) < 0) {
        bells::release(*bell);
        return false;
    }
    ready.bell.store(*bell);
    return true;
}

long epoll_set::take_over(registration& known, int operation) noexcept {
    const long result =
        tell_kernel(operation, known.fd, {registration::kernel_interest, {.u64 = tagged(known.fd)}});
    if (result < 0) return result;
    known.is_managed = true;
    known.forget_kernel_events();
    managed_.fetch_add(1);
    known.socket->watchers.add(known);
    known.socket->sharers.set_mark(known.mark, false);
    if (holders_.is_shared()) start_leaving(known);
    count_blind(known, -1);
    ready.make_hot(known);
    ready.ring_for_sleepers();
    return 0;
}

void epoll_set::manage(socket_entry& member) noexcept {
    if (is_unused_inheritance_) put_right();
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
        // The program may never wait on this set again.
        if (next->is_leaving && !(next->is_listed && must_stay_managed(*next, true))) {
            hand_back(*next);
            next = find(member, after);
            if (next == nullptr) continue;
        }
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
    known.socket->watchers.remove(known);
    ready.remove(known);
    const std::lock_guard guard{*known.socket};
    prospects::count_blind_watcher(*known.socket, +1);
    if (!std::exchange(known.is_leaving, false)) return;
    --leaving_;
    --known.socket->lane_bars;
}

void epoll_set::hand_back(registration& known) noexcept {
    stop_managing(known);
    known.is_parked = known.is_spent;
    {
        // A relative that did so first may have changed the kernel's since.
        const std::lock_guard guard{*known.socket};
        const holders& sharers = known.socket->sharers;
        const holders_lock alone{kernel_socket{known.fd}, sharers.is_shared() && holders_.is_shared()};
        if (!sharers.has_mark(known.mark))
            tell_kernel(known.is_listed && !known.is_parked ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, known.fd,
                        known.interest);
        sharers.set_mark(known.mark, true);
    }
    if (!known.is_listed) remove(known);
}

void epoll_set::hand_back_if_plain(registration& known) noexcept {
    std::unique_lock guard{*known.socket};
    if (!known.socket->is_plain()) return;
    // Keeps a search from starting meanwhile.
    const ref<socket_entry> member{*known.socket};
    ++member->lane_bars;
    guard.unlock();
    hand_back(known);
    guard.lock();
    --member->lane_bars;
    guard.unlock();
}

void epoll_set::remove(registration& known) noexcept {
    if (known.is_managed) stop_managing(known);
    members_.erase(members_.iterator_to(known));
    {
        const std::lock_guard guard{*known.socket};
        known.socket->memberships.erase(known.socket->memberships.iterator_to(known));
        prospects::count_blind_watcher(*known.socket, -1);
    }
    delete &known;
}

duration epoll_set::time_since_boot() noexcept {
    timespec time{};
    clock_gettime(CLOCK_BOOTTIME, &time);
    return from_timespec(time);
}

void epoll_set::reclaim() noexcept {
    escaped_ = diag::reason::none;
    holders_.reclaim();
    holders_.set_mark(holders::put_right, false);
}

void epoll_set::go_raw(diag::reason why, bool is_loan) noexcept {
    // A spawn lends the set before there is a child to be found.
    constexpr duration time_to_spawn = 100ms;
    next_search = std::max(next_search, clock_now() + time_to_spawn);
    if (is_unused_inheritance_) put_right();
    if (!is_loan || !is_lost()) escaped_ = why;
    holders_.mark_escaped(why, is_loan);
    for (auto at = members_.begin(); at != members_.end() && managed_count() > 0;) {
        registration& each = *at++;
        const epoll_event same{registration::kernel_interest, {.u64 = tagged(each.fd)}};
        if (each.is_managed &&
            (!vfork_child::is_running() ||
             (is_in_reach(*each.socket) && tell_kernel(EPOLL_CTL_MOD, each.fd, same) == 0)))
            hand_back(each);
    }
    if (managed_count() == 0) drop_bell();
}

ref<socket_entry> epoll_set::blinded_socket() noexcept {
    for (registration& each : members_) {
        const std::lock_guard guard{*each.socket};
        if (!each.is_managed && !each.socket->is_plain() && each.socket->pinned_for == diag::reason::none &&
            is_in_reach(*each.socket))
            return ref{*each.socket};
    }
    return {};
}

void epoll_set::drop_bell() noexcept {
    const bell_id bell = ready.bell.exchange(futex_bell);
    if (bell == futex_bell) return;
    tell_kernel(EPOLL_CTL_DEL, bells::descriptor(bell), {});
    bells::release(bell);
}

void epoll_set::forget(socket_entry& member, int fd, keeper kept_by) noexcept {
    if (kept_by == keeper::ourselves && is_unused_inheritance_) put_right();
    registration* known = find(member, fd);
    // Relatives may still need it managed, and give it back themselves.
    const bool is_left_to_others = known != nullptr && (known->is_leaving || is_unused_inheritance_);
    if (known != nullptr && known->is_managed &&
        (kept_by == keeper::ourselves || (kept_by == keeper::others && !is_left_to_others))) {
        hand_back(*known);
        known = find(member, fd);
    }
    if (known != nullptr) remove(*known);
}

void epoll_set::close() noexcept {
    // A thread that still waits in the kernel's set must not be given our events.
    if (ready.has_sleepers()) go_raw(diag::reason::nested_epoll);
    while (!members_.empty()) remove(members_.front());
    drop_bell();
    holders_.leave();
}

/// Another thread was closing their sockets, whose memory is in no known state.
void epoll_set::drop_unlisted_members() noexcept {
    for (auto at = members_.begin(); at != members_.end();) {
        registration& each = *at++;
        if (table.find(each.fd) == each.socket.get()) continue;
        if (each.is_managed) managed_.fetch_sub(1);
        ready.remove(each);
        members_.erase(members_.iterator_to(each));
        if (find_alias(*each.socket) >= 0)
            each.socket->memberships.erase(each.socket->memberships.iterator_to(each));
    }
}

void epoll_set::forget_parent() noexcept {
    for (registration& each : members_) {
        each.is_pending.store(false);
        if (!each.is_managed) continue;
        const std::lock_guard guard{*each.socket};
        // Its socket has forgotten its watchers.
        new (static_cast<list_hook<watcher>*>(&each)) list_hook<watcher>;
        each.socket->watchers.add(each);
    }
}

void epoll_set::follow_fork() noexcept {
    const bool is_child = fork_gate::is_inherited(std::exchange(seen_epoch_, fork_gate::epoch()));
    holders_.follow_fork();
    if (is_child) forget_parent();
    is_unused_inheritance_ = is_unused_inheritance_ || is_child;
    if (!is_unused_inheritance_ && (holders_.is_shared() || holders_.has_mark(holders::put_right)))
        put_right();
}

/// Relatives cannot agree on what is in user space, so the first to use a shared set gives that to the
/// kernel.
void epoll_set::put_right() noexcept {
    is_unused_inheritance_ = false;
    holders_.set_mark(holders::put_right, holders_.is_shared());
    for (registration& each : members_) {
        if (each.is_managed) start_leaving(each);
    }
    hand_back_closed();
}

void epoll_set::start_leaving(registration& known) noexcept {
    // A relative may have taken the kernel's edge.
    known.forget_kernel_events();
    ready.make_hot(known);
    if (std::exchange(known.is_leaving, true)) return;
    ++leaving_;
    const std::lock_guard guard{*known.socket};
    ++known.socket->lane_bars;
    if (known.socket->is_connected() && !known.socket->is<state::finished>())
        known.socket->upgrade.check_soon();
    if (known.socket->is<state::seeking>()) known.socket->on(event::came_to_rest{});
    if (known.socket->current_stream().hints != nullptr)
        known.socket->lanes()->leave(diag::take_back_cause::fork, true);
}

void epoll_set::hand_back_closed() noexcept {
    for (auto at = ready.hot().begin(); at != ready.hot().end();) {
        registration& each = *at++;
        if (each.is_leaving && !(each.is_listed && must_stay_managed(each, true))) hand_back(each);
    }
    if (managed_count() == 0) drop_bell();
}

}  // namespace usersmc
