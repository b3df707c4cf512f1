#include "core/transport/smcr/verbs/interrupts.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <system_error>

#include "base/sys.hpp"
#include "base/thread_role.hpp"
#include "core/control/own_threads.hpp"
#include "core/control/sleepers.hpp"
#include "core/transport/smcr/verbs/quiet_call.hpp"

namespace usersmc::verbs {
namespace {

/// How long completions may lie in a group that the program has stopped polling.
constexpr duration tending_interval = 1ms;

hidden_fd open_set() noexcept {
    return hidden_fd::open([] { return sys::call(SYS_epoll_create1, EPOLL_CLOEXEC); });
}

long change(const hidden_fd& set, int how, int fd, std::uint32_t events = EPOLLIN) noexcept {
    epoll_event wanted{events, {.fd = fd}};
    return sys::call(SYS_epoll_ctl, set.get(), how, fd, &wanted);
}

}  // namespace

interrupts::interrupts()
    : channel_set_{open_set()}, relay_set_{open_set()}, stop_{hidden_fd::open([] {
          return sys::call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK);
      })} {
    if (change(relay_set_, EPOLL_CTL_ADD, channel_set_.get()) < 0 ||
        change(relay_set_, EPOLL_CTL_ADD, stop_.get()) < 0)
        throw std::system_error{EMFILE, std::generic_category(), "epoll"};
}

int interrupts::add(ibv_comp_channel* channel) {
    {
        const std::lock_guard hold{lock_};
        channels_.push_back(channel);
    }
    has_channels_.store(true);
    if (!start_relay()) return EAGAIN;
    return static_cast<int>(-change(channel_set_, EPOLL_CTL_ADD, channel->fd));
}

void interrupts::remove(ibv_comp_channel* channel) noexcept {
    const std::lock_guard hold{lock_};
    change(channel_set_, EPOLL_CTL_DEL, channel->fd);
    std::erase(channels_, channel);
    has_channels_.store(!channels_.empty());
}

void interrupts::add(interrupt_target& target) {
    const std::lock_guard hold{lock_};
    targets_.insert(&target);
    target.demux->tend(false, true);
}

void interrupts::remove(interrupt_target& target) noexcept {
    const std::lock_guard hold{lock_};
    targets_.erase(&target);
    std::ranges::replace(busy_, target.demux, nullptr);
}

bool interrupts::start_relay() noexcept {
    if (relay_ || !has_channels_.load()) return true;
    const auto body = [](void* self) -> void* {
        if (!own_threads::leave_libcs_count()) return nullptr;
        static_cast<interrupts*>(self)->run_relay();
        own_threads::rejoin_libcs_count();
        return nullptr;
    };
    if (!own_threads::create(relay_.emplace(), body, this)) relay_.reset();
    return relay_.has_value();
}

void interrupts::stop_relay() noexcept {
    if (!relay_) return;
    std::uint64_t count = 1;
    sys::call(SYS_write, stop_.get(), &count, sizeof count);
    own_threads::await(*std::exchange(relay_, std::nullopt), relay_id_);
    sys::call(SYS_read, stop_.get(), &count, sizeof count);
}

void interrupts::run_relay() noexcept {
    this_thread_role = thread_role::control;
    relay_id_ = sys::call(SYS_gettid);
    for (instant due{};;) {
        epoll_event event{};
        const long count = sys::call(SYS_epoll_pwait, relay_set_.get(), &event, 1,
                                     due == never ? -1 : int{tending_interval / 1ms}, nullptr, 0);
        if (count > 0 && event.data.fd == stop_.get()) return;
        std::unique_lock hold{lock_, std::try_to_lock};
        // A thread of the program is polling, and would have to wake this one.
        if (!hold && count <= 0) continue;
        if (!hold) hold.lock();
        if (count > 0 && take()) due = std::min(due, clock_now() + tending_interval);
        if (const instant now = clock_now(); now >= due) due = tend_busy() ? now + tending_interval : never;
    }
}

bool interrupts::take() noexcept {
    bool is_any_polled = false;
    const quiet_call quiet;
    for (ibv_comp_channel* channel : channels_) {
        ibv_cq* queue = nullptr;
        void* context = nullptr;
        while (ibv().get_cq_event(channel, &queue, &context) == 0) {
            ibv().ack_cq_events(queue, 1);
            if (!targets_.contains(context)) continue;
            link::demultiplexer& demux = *static_cast<interrupt_target*>(context)->demux;
            note_busy(demux);
            is_any_polled |= demux.tend(true, sleepers::count.load() > 0);
        }
        // The device has gone, which its own events tell the control thread.
        if (errno != EAGAIN && errno != EINTR) change(channel_set_, EPOLL_CTL_DEL, channel->fd);
    }
    return is_any_polled;
}

void interrupts::note_busy(link::demultiplexer& demux) noexcept {
    if (std::ranges::find(busy_, &demux) != busy_.end()) return;
    link::demultiplexer* unpolled = std::exchange(busy_[next_busy_++ % busy_.size()], &demux);
    if (unpolled != nullptr) unpolled->expect_sleep();
}

bool interrupts::tend_busy() noexcept {
    bool is_any_polled = false;
    for (link::demultiplexer* demux : busy_)
        is_any_polled |= demux != nullptr && demux->tend(false, sleepers::count.load() > 0);
    return is_any_polled;
}

void interrupts::poll(bool thorough) noexcept {
    const bool precedes_sleep = thorough && sleepers::count.load() > 0;
    std::unique_lock hold{lock_, std::defer_lock};
    if (precedes_sleep) {
        hold.lock();
    } else if (!hold.try_lock()) {
        return;
    }
    for (link::demultiplexer* demux : busy_) {
        if (demux != nullptr) precedes_sleep ? demux->expect_sleep() : demux->poll();
    }
}

void interrupts::let_relay_hear(bool hears) noexcept {
    change(relay_set_, EPOLL_CTL_MOD, channel_set_.get(), hears ? EPOLLIN : 0U);
}

int interrupts::lead(const void* sleeper) noexcept {
    const void* nobody = nullptr;
    if (!has_channels_.load() || !leader_.compare_exchange_strong(nobody, sleeper)) return -1;
    let_relay_hear(false);
    return channel_set_.get();
}

void interrupts::stop_leading(const void* sleeper, bool was_interrupted) noexcept {
    if (leader_.load() != sleeper) return;
    if (was_interrupted) {
        const std::lock_guard hold{lock_};
        take();
    }
    let_relay_hear(true);
    leader_.store(nullptr);
}

}  // namespace usersmc::verbs
