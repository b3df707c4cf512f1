#include "core/engine/wait/change_watch.hpp"

#include "core/control/sleepers.hpp"
#include "core/engine/wait/sleep.hpp"
#include "core/negotiate/control_thread.hpp"

namespace usersmc {
namespace {

constexpr unsigned any_event = events::incoming | events::writable;

}  // namespace

change_watch::change_watch(connection& ours, bool with_socket) noexcept : ours_{ours} {
    if (ours.current_stream().hints != nullptr && ours.lanes()->status(false).wakes_by_futex) {
        word_ = &ours.current_stream().hints->futex;
        seen_ = word_->load();
        set(ours, any_event, futex_bell, word_);
        return;
    }
    if (with_socket) own_bell_ = bells::acquire();
    if (!own_bell_) {
        is_deaf_ = with_socket;
        set(ours, any_event, control_bell, word_);
        return;
    }
    // A bell is an epoll set, where the socket shows each change once even if it is readable all along.
    epoll_event edges{any_event | EPOLLET, {}};
    watched_fd_ = ours.socket.fd();
    is_deaf_ =
        sys::call(SYS_epoll_ctl, bells::descriptor(*own_bell_), EPOLL_CTL_ADD, watched_fd_, &edges) < 0;
    bells::silence(*own_bell_);
    set(ours, any_event, *own_bell_, nullptr);
}

change_watch::~change_watch() {
    ours_.watchers.remove(*this);
    if (!own_bell_) return;
    ours_.current_stream().arm(any_event, *own_bell_, false);
    sys::call(SYS_epoll_ctl, bells::descriptor(*own_bell_), EPOLL_CTL_DEL, watched_fd_, nullptr);
    bells::silence(*own_bell_);
    bells::release(*own_bell_);
}

instant change_watch::next_look(instant deadline) const noexcept {
    return is_deaf_ ? std::min(deadline, clock_now() + deaf_interval) : deadline;
}

long change_watch::sleep(instant deadline) {
    if (!own_bell_) return sleep::on_futex(*word_, seen_, next_look(deadline));
    pollfd rung{bells::descriptor(*own_bell_), POLLIN, 0};
    return sleep::in_poll({&rung, 1}, next_look(deadline), nullptr);
}

void change_watch::sleep_firmly(instant deadline) noexcept {
    const sleepers::presence asleep;
    if (sleepers::watched.load()) control_thread::poll_fabrics(true);
    timespec time = to_timespec(next_look(deadline) - clock_now());
    if (!own_bell_) return void(sys::call(SYS_futex, word_, FUTEX_WAIT, seen_, &time));
    pollfd rung{bells::descriptor(*own_bell_), POLLIN, 0};
    sys::call(SYS_ppoll, &rung, 1, &time, nullptr, 0);
}

}  // namespace usersmc
