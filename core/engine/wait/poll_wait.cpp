#include "core/engine/wait/poll_wait.hpp"

#include <linux/futex.h>

#include <climits>

#include "core/engine/scratch.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/wait/kernel_pace.hpp"
#include "core/engine/wait/sleep.hpp"
#include "core/engine/wait/spinner.hpp"
#include "core/negotiate/control_thread.hpp"

namespace usersmc {
namespace {

/// How often a thread looks when it could not get a bell.
constexpr duration deaf_interval = 1ms;
constexpr int looks_per_clock_reading = 4;

/// One connection in a wait.
struct polled final : watcher {
    void wake() noexcept override {
        // Only once: the futex word's memory may be gone after the first wake.
        if (std::exchange(is_woken, true)) return;
        if (word == nullptr) return bells::ring(bell);
        word->fetch_add(1);
        sys::call(SYS_futex, word, FUTEX_WAKE, INT_MAX);
    }
    [[nodiscard]] unsigned events(unsigned kernel) const noexcept {
        return seen.with_kernel(kernel) & (wanted | events::broken);
    }

    ref<socket_entry> socket;
    std::size_t index = 0;
    unsigned wanted = 0;
    int fd = -1;
    readiness seen;
    std::atomic<std::uint32_t>* word = nullptr;
    bell_id bell = futex_bell;
    bool is_woken = false;
};

/// Has the connections' peers, and this process's other threads, wake a thread for as long as it lives.
class alarm_clock {
public:
    alarm_clock(std::span<polled> ours, bool may_use_futex) noexcept : ours_{ours} {
        if (may_use_futex && arm_futex(ours.front())) return;
        bell_ = bells::acquire();
        if (!bell_) return;
        for (polled& each : ours) {
            const std::lock_guard guard{*each.socket};
            arm(each, nullptr, *bell_);
        }
    }
    ~alarm_clock() {
        if (word_ == nullptr && !bell_) return;
        for (polled& each : ours_) {
            each.socket->watchers().remove(each);
            if (!bell_) continue;
            const std::lock_guard guard{*each.socket};
            each.socket->disarm(each.wanted, *bell_);
        }
        if (bell_) bells::release(*bell_);
    }
    alarm_clock(const alarm_clock&) = delete;
    alarm_clock& operator=(const alarm_clock&) = delete;

    [[nodiscard]] bool uses_futex() const noexcept { return word_ != nullptr; }
    long sleep_on_futex(instant deadline) const { return sleep::on_futex(*word_, seen_, deadline); }
    [[nodiscard]] std::optional<bell_id> bell() const noexcept { return bell_; }

private:
    bool arm_futex(polled& only) noexcept {
        const std::lock_guard guard{*only.socket};
        word_ = only.socket->lanes() == nullptr ? nullptr : only.socket->lanes()->futex_word();
        if (word_ == nullptr) return false;
        seen_ = word_->load();
        arm(only, word_, futex_bell);
        return true;
    }
    static void arm(polled& each, std::atomic<std::uint32_t>* word, bell_id bell) noexcept {
        each.word = word;
        each.bell = bell;
        each.is_woken = false;
        each.socket->watchers().add(each);
        each.socket->arm(each.wanted, bell);
    }

    std::span<polled> ours_;
    std::atomic<std::uint32_t>* word_ = nullptr;
    std::uint32_t seen_ = 0;
    std::optional<bell_id> bell_;
};

class poll_wait {
public:
    /// `kernel` is a copy of the caller's array, with one more entry for a bell.
    poll_wait(std::span<polled> ours, std::span<pollfd> kernel, std::uint64_t identity,
              std::size_t at_least) noexcept
        : ours_{ours}, kernel_{kernel}, identity_{identity}, at_least_{at_least} {}

    /// On success the copy's `revents` hold the answer.
    long run(instant deadline, const sigset_t* mask) {
        for (long result = 0;; result = 0) {
            look();
            if (ready_ > 0 && !has_kernel_part() && follows_ == 0 && !spinner_.has_begun()) return combine();
            const instant now = clock_now();
            const bool is_late = now >= deadline;
            const bool spins = ready_ == 0 && !is_late && spinner_.keep_looking(now, on_lane_);
            if (ready_ == 0 && !is_late && !spins) {
                result = doze(deadline, mask);
            } else if (has_kernel_part() &&
                       ((ready_ == 0 && is_late) || own_thread.pace.is_due(now, identity()))) {
                result = ask_kernel(now, is_late && ready_ == 0 ? mask : nullptr);
            } else if (spins) {
                spin();
            }
            if (result >= 0 && follows_ != 0) result = look_for_earlier_events(now);
            const long count = result < 0 ? result : combine();
            if (count == 0 && !is_late) continue;
            if (spinner_.has_begun()) spinner_.finish(spins ? now : clock_now(), ready_ > 0);
            return count;
        }
    }

private:
    [[nodiscard]] std::span<pollfd> callers() const noexcept { return kernel_.first(kernel_.size() - 1); }
    [[nodiscard]] bool has_kernel_part() const noexcept {
        return needs_kernel_ > 0 || callers().size() > ours_.size();
    }
    [[nodiscard]] std::uint64_t identity() const noexcept { return identity_ + needs_kernel_; }

    void look() noexcept {
        if (polls_fabrics_) control_thread::poll_fabrics(false);
        ready_ = needs_kernel_ = 0;
        on_lane_ = false;
        follows_ = 0;
        for (polled& each : ours_) {
            const std::lock_guard guard{*each.socket};
            short& reported = kernel_[each.index].revents;
            if (reported != 0)
                reported = static_cast<short>(each.socket->saw(static_cast<unsigned short>(reported)));
            each.seen = each.socket->look(each.wanted, at_least_);
            each.fd = each.seen.hides_socket ? -1 : each.socket->socket().fd();
            ready_ += each.events(0) != 0 ? 1 : 0;
            needs_kernel_ += each.seen.needs_kernel ? 1 : 0;
            if (callers().size() > 1) follows_ |= each.seen.stamp.follows();
            on_lane_ = on_lane_ || each.seen.on_lane;
            if (each.seen.on_lane) spinner_.consider(*each.socket);
            polls_fabrics_ = polls_fabrics_ || each.socket->needs_polling();
        }
    }

    void spin() noexcept {
        for (int i = 0; i < looks_per_clock_reading && ready_ == 0; ++i) {
            sys::relax();
            look();
        }
    }

    void prepare_kernel_set() noexcept {
        for (const polled& each : ours_)
            kernel_[each.index] = {each.fd, static_cast<short>(each.seen.ask), 0};
        own_thread.pace.asking();
    }

    /// An event on one of our sockets may be a lane's doing, so they are looked at again.
    long digest(long result, instant now) noexcept {
        own_thread.pace.asked(now, result != 0, identity());
        if (result >= 0) look();
        return result;
    }

    long ask_kernel(instant now, const sigset_t* mask) noexcept {
        prepare_kernel_set();
        timespec none{};
        const long result =
            sys::call(SYS_ppoll, kernel_.data(), callers().size(), &none, mask, sys::signal_set_size);
        return digest(result == -EINTR && ready_ > 0 ? 0 : result, now);
    }

    /// What a peer sent elsewhere before the bytes that were found may have come after we had looked there.
    long look_for_earlier_events(instant now) noexcept {
        if (has_kernel_part() && (follows_ & send_stamp::after_kernel) != 0) return ask_kernel(now, nullptr);
        if (ready_ < ours_.size()) look();
        return 0;
    }

    long doze(instant deadline, const sigset_t* mask) {
        const alarm_clock alarm{ours_, ours_.size() == 1 && !has_kernel_part() && mask == nullptr};
        look();
        if (ready_ > 0) return has_kernel_part() ? ask_kernel(clock_now(), nullptr) : 0;
        if (alarm.uses_futex()) {
            const long result = has_kernel_part() ? 0 : alarm.sleep_on_futex(deadline);
            look();
            return result == -EINTR && ready_ == 0 ? result : 0;
        }
        prepare_kernel_set();
        long result = -EINVAL;
        if (const std::optional<bell_id> bell = alarm.bell()) {
            kernel_.back() = {bells::descriptor(*bell), POLLIN, 0};
            result = sleep::in_poll(kernel_, deadline, mask);
            if (result > 0 && kernel_.back().revents != 0) {
                bells::silence(*bell);
                --result;
            }
        }
        // poll also refuses more entries than the open-file limit, and the bell may be the one too many.
        if (result == -EINVAL)
            result = sleep::in_poll(callers(), std::min(deadline, clock_now() + deaf_interval), mask);
        return digest(result, clock_now());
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
    spinner spinner_;
    std::uint64_t follows_ = 0;
    unsigned ready_ = 0;
    unsigned needs_kernel_ = 0;
    bool on_lane_ = false;
    bool polls_fabrics_ = false;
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
    const long count = poll_wait{ours.items().first(used), copy.items(), identity, 0}.run(deadline, mask);
    for (std::size_t i = 0; i < fds.size(); ++i)
        fds[i].revents = count > 0 ? copy.items()[i].revents : short{0};
    return count;
}

long wait_for(socket_entry& ours, unsigned wanted, std::size_t at_least, instant deadline) {
    polled only;
    only.socket = ref{ours};
    only.wanted = wanted;
    std::array<pollfd, 2> kernel{};
    return poll_wait{{&only, 1}, kernel, reinterpret_cast<std::uintptr_t>(&ours), at_least}.run(deadline,
                                                                                                nullptr);
}

}  // namespace usersmc
