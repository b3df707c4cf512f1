#include "core/engine/wait/poll_wait.hpp"

#include "core/connection/on_tcp.hpp"
#include "core/engine/scratch.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/wait/alarm.hpp"
#include "core/engine/wait/kernel_pace.hpp"
#include "core/engine/wait/sleep.hpp"
#include "core/engine/wait/waiter.hpp"
#include "core/negotiate/control_thread.hpp"

namespace usersmc {
namespace {

constexpr int looks_per_clock_reading = 4;

/// One connection in a wait.
struct polled final : alarm {
    [[nodiscard]] unsigned events(unsigned kernel) const noexcept {
        return seen.with_kernel(kernel) & (wanted | events::broken);
    }

    ref<socket_entry> socket;
    std::size_t index = 0;
    unsigned wanted = 0;
    int fd = -1;
    readiness seen;
    unsigned ready_when_asked = 0;
};

/// Sets the alarms of a wait's connections for as long as it lives.
class alarm_clock {
public:
    alarm_clock(std::span<polled> ours, bool may_use_futex) noexcept : ours_{ours} {
        if (may_use_futex && set_futex(ours.front())) return;
        bell_ = bells::acquire();
        if (!bell_) return;
        for (polled& each : ours) {
            const std::lock_guard guard{*each.socket};
            each.set(*each.socket, each.wanted, *bell_, nullptr);
        }
    }
    ~alarm_clock() {
        if (word_ == nullptr && !bell_) return;
        for (polled& each : ours_) {
            each.socket->watchers.remove(each);
            if (!bell_) continue;
            const std::lock_guard guard{*each.socket};
            each.socket->current_stream().arm(each.wanted, *bell_, false);
        }
        if (bell_) bells::release(*bell_);
    }
    alarm_clock(const alarm_clock&) = delete;
    alarm_clock& operator=(const alarm_clock&) = delete;

    [[nodiscard]] bool uses_futex() const noexcept { return word_ != nullptr; }
    long sleep_on_futex(instant deadline) const { return sleep::on_futex(*word_, seen_, deadline); }
    [[nodiscard]] std::optional<bell_id> bell() const noexcept { return bell_; }

private:
    bool set_futex(polled& only) noexcept {
        const std::lock_guard guard{*only.socket};
        wait_hints* hints = only.socket->current_stream().hints;
        if (hints == nullptr) return false;
        word_ = &hints->futex;
        seen_ = word_->load();
        only.set(*only.socket, only.wanted, futex_bell, word_);
        return true;
    }

    std::span<polled> ours_;
    std::atomic<std::uint32_t>* word_ = nullptr;
    std::uint32_t seen_ = 0;
    std::optional<bell_id> bell_;
};

/// A waiter's sources for an array of descriptors.
class poll_sources {
public:
    /// `kernel` is a copy of the caller's array, with one more entry for a bell. Its `revents` get the
    /// answer.
    poll_sources(std::span<polled> ours, std::span<pollfd> kernel, std::uint64_t identity,
                 std::size_t at_least) noexcept
        : ours_{ours}, kernel_{kernel}, identity_{identity}, at_least_{at_least} {}

    finding look(waiter& wait) {
        look_at_lanes(wait);
        for (int i = 1; wait.is_spinning() && i < looks_per_clock_reading && ready_ == 0; ++i) {
            sys::relax();
            look_at_lanes(wait);
        }
        long result = 0;
        // A sleep asks the kernel anyway.
        const bool is_timed_out = ready_ == 0 && wait.is_late();
        if (!std::exchange(has_just_asked_, false) && has_kernel_part() &&
            (is_timed_out ||
             ((ready_ > 0 || wait.is_spinning()) && own_thread.pace.is_due(wait.now(), identity())))) {
            result = ask_kernel(wait, is_timed_out ? wait.mask : nullptr);
        }
        if (result >= 0 && follows_ != 0) result = look_for_earlier_events(wait);
        return {result < 0 ? result : combine(), on_lane_, ready_ > 0};
    }

    long sleep(waiter& wait) {
        const alarm_clock alarms{ours_, ours_.size() == 1 && !has_kernel_part() && wait.mask == nullptr};
        look_at_lanes(wait);
        if (ready_ > 0 || (alarms.uses_futex() && has_kernel_part())) return 0;
        if (alarms.uses_futex()) {
            if (alarms.sleep_on_futex(wait.deadline) != -EINTR) return 0;
            look_at_lanes(wait);
            return ready_ == 0 ? -EINTR : 0;
        }
        prepare_kernel_set();
        long result = -EINVAL;
        if (const std::optional<bell_id> bell = alarms.bell()) {
            kernel_.back() = {bells::descriptor(*bell), POLLIN, 0};
            result = sleep::in_poll(kernel_, wait.deadline, wait.mask);
            if (result > 0 && kernel_.back().revents != 0) {
                bells::silence(*bell);
                --result;
            }
        }
        // poll also refuses more entries than the open-file limit, and the bell may be the one too many.
        if (result == -EINVAL)
            result =
                sleep::in_poll(callers(), std::min(wait.deadline, clock_now() + deaf_interval), wait.mask);
        own_thread.pace.asked(clock_now(), result != 0, identity());
        has_just_asked_ = true;
        return result;
    }

private:
    [[nodiscard]] std::span<pollfd> callers() const noexcept { return kernel_.first(kernel_.size() - 1); }
    [[nodiscard]] bool has_kernel_part() const noexcept {
        return needs_kernel_ > 0 || callers().size() > ours_.size();
    }
    [[nodiscard]] std::uint64_t identity() const noexcept { return identity_ + needs_kernel_; }

    void look_at_lanes(waiter& wait) noexcept {
        if (polls_fabrics_) control_thread::poll_fabrics(false);
        ready_ = needs_kernel_ = 0;
        on_lane_ = false;
        follows_ = 0;
        for (polled& each : ours_) {
            socket_entry& socket = *each.socket;
            const std::lock_guard guard{socket};
            short& reported = kernel_[each.index].revents;
            if (reported != 0)
                reported = static_cast<short>(on_tcp::saw(socket, static_cast<unsigned short>(reported)));
            each.seen = socket.look(each.wanted, at_least_, static_cast<unsigned short>(reported));
            each.fd = each.seen.hides_socket ? -1 : socket.socket.fd();
            ready_ += each.events(0) != 0 ? 1 : 0;
            needs_kernel_ += each.seen.needs_kernel ? 1 : 0;
            if (callers().size() > 1) follows_ |= each.seen.stamp.follows();
            on_lane_ = on_lane_ || each.seen.on_lane;
            if (each.seen.on_lane) wait.consider(socket);
            polls_fabrics_ = polls_fabrics_ || socket.current_stream().needs_polling();
        }
    }

    void prepare_kernel_set() noexcept {
        for (polled& each : ours_) {
            kernel_[each.index] = {each.fd, static_cast<short>(each.seen.ask), 0};
            each.ready_when_asked = each.seen.ready;
        }
        own_thread.pace.asking();
    }

    long ask_kernel(waiter& wait, const sigset_t* mask) noexcept {
        const long result = ask_kernel_once(wait, mask);
        // A lane may have closed meanwhile, and left its bytes or its shutdown to a socket that was not asked
        // about them, or too early.
        const bool is_outdated = std::ranges::any_of(ours_, [&](const polled& each) {
            const unsigned unasked = each.seen.ask & ~static_cast<unsigned short>(kernel_[each.index].events);
            return (unasked | (each.ready_when_asked & ~each.seen.ready)) != 0;
        });
        return result >= 0 && is_outdated ? ask_kernel_once(wait, nullptr) : result;
    }

    long ask_kernel_once(waiter& wait, const sigset_t* mask) noexcept {
        prepare_kernel_set();
        timespec none{};
        long result =
            sys::call(SYS_ppoll, kernel_.data(), callers().size(), &none, mask, sys::signal_set_size);
        if (result == -EINTR && ready_ > 0) result = 0;
        own_thread.pace.asked(wait.now(), result != 0, identity());
        // An event on one of our sockets may be a lane's doing.
        if (result >= 0) look_at_lanes(wait);
        return result;
    }

    /// What a peer sent elsewhere before the bytes that were found may have come after we had looked there.
    long look_for_earlier_events(waiter& wait) noexcept {
        if (has_kernel_part() && (follows_ & send_stamp::after_kernel) != 0) return ask_kernel(wait, nullptr);
        if (ready_ < ours_.size()) look_at_lanes(wait);
        return 0;
    }

    long combine() noexcept {
        for (const polled& each : ours_) {
            short& revents = kernel_[each.index].revents;
            revents = static_cast<short>(each.events(static_cast<unsigned short>(revents)));
        }
        return std::ranges::count_if(callers(), [](const pollfd& each) { return each.revents != 0; });
    }

    std::span<polled> ours_;
    std::span<pollfd> kernel_;
    std::uint64_t identity_;
    std::size_t at_least_;
    std::uint64_t follows_ = 0;
    unsigned ready_ = 0;
    unsigned needs_kernel_ = 0;
    bool on_lane_ = false;
    bool polls_fabrics_ = false;
    bool has_just_asked_ = false;
};

bool is_involved(const pollfd& entry) noexcept {
    const socket_entry* found = glimpse<socket_entry>(entry.fd);
    return found != nullptr && found->is_involved();
}

}  // namespace

long poll_with_lanes(std::span<pollfd> fds, instant deadline, const sigset_t* mask) {
    const scratch<polled, 2> ours{static_cast<std::size_t>(std::ranges::count_if(fds, is_involved))};
    const scratch<pollfd, 32> copy{fds.size() + 1};
    if (copy.items().empty()) return -ENOMEM;
    std::size_t used = 0;
    std::uint64_t identity = 0;
    for (std::size_t i = 0; i < fds.size(); ++i) {
        copy.items()[i] = {fds[i].fd, fds[i].events, 0};
        const unsigned wanted = static_cast<unsigned short>(fds[i].events);
        ref<socket_entry> socket =
            is_involved(fds[i]) ? look_up<socket_entry>(fds[i].fd) : ref<socket_entry>{};
        const std::uint64_t question = static_cast<unsigned>(fds[i].fd) | std::uint64_t{wanted} << 32;
        identity = (identity ^ question) * 0x9e3779b97f4a7c15 + 1;
        if (!socket || used == ours.items().size()) continue;
        polled& each = ours.items()[used++];
        each.socket = std::move(socket);
        each.index = i;
        each.wanted = wanted;
    }
    poll_sources sources{ours.items().first(used), copy.items(), identity, 0};
    const long count = waiter{deadline, mask}.wait(sources);
    for (std::size_t i = 0; i < fds.size(); ++i)
        fds[i].revents = count > 0 ? copy.items()[i].revents : short{0};
    return count;
}

long wait_for(socket_entry& ours, unsigned wanted, std::size_t at_least, instant deadline) {
    polled only;
    only.socket = ref{ours};
    only.wanted = wanted;
    std::array<pollfd, 2> kernel{};
    poll_sources sources{{&only, 1}, kernel, reinterpret_cast<std::uintptr_t>(&ours), at_least};
    return waiter{deadline, nullptr}.wait(sources);
}

}  // namespace usersmc
