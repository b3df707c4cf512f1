#include "core/engine/wait/registration.hpp"

#include "base/free_list.hpp"
#include "core/connection/on_tcp.hpp"
#include "core/engine/wait/epoll_set.hpp"

namespace usersmc {
namespace {

constexpr unsigned state_changes = POLLRDHUP | POLLHUP | POLLERR | POLLPRI;

// Nobody reads a free one, so the list's link may lie within it.
constinit free_list registration_pool{(sizeof(registration) + 15) / 16 * 16};

}  // namespace

void* registration::operator new(std::size_t /*size*/, const std::nothrow_t& /*unused*/) noexcept {
    return registration_pool.take();
}

void registration::operator delete(void* block) noexcept {
    registration_pool.give(block);
}

void registration::set_interest(const epoll_event& wanted) noexcept {
    interest = wanted;
    is_listed = edge_is_owed_ = true;
    is_spent = is_parked = false;
}

void registration::kernel_reported(unsigned kernel_events, std::uint64_t round) noexcept {
    kernel_events_ = kernel_events;
    kernel_round_ = round;
    kernel_has_news_ = true;
}

unsigned registration::due_events(std::uint64_t round) noexcept {
    is_on_lane = false;
    if (!is_listed || is_spent) return 0;
    const unsigned wanted = (interest.events & kernel_interest & ~EPOLLET) | POLLERR | POLLHUP;
    if (kernel_has_news_) kernel_events_ = on_tcp::saw(*socket, kernel_events_);
    const readiness seen = socket->look(wanted, 0, kernel_round_ == round ? kernel_events_ : 0);
    if (std::exchange(closed_lanes_, socket->incoming.closed_lanes) != closed_lanes_ &&
        kernel_round_ != round)
        forget_kernel_events();
    // An end or a reset may have followed those bytes, and its edge may not have been fetched yet.
    const bool kernel_adds = (seen.ready & wanted & events::incoming) != 0 ||
                             (seen.with_kernel(kernel_events_) & wanted & ~seen.ready) != 0;
    const bool uses_kernel = seen.needs_kernel || (kernel_has_news_ && kernel_round_ == round);
    if (uses_kernel && kernel_adds && kernel_round_ != round) {
        kernel_events_ = on_tcp::poll(*socket, kernel_interest & ~EPOLLET);
        kernel_round_ = round;
    }
    const unsigned all = seen.with_kernel(uses_kernel && kernel_round_ == round ? kernel_events_ : 0);
    is_on_lane = seen.on_lane;
    if (const wait_hints* hints = socket->current_stream().hints) lane_words_ = hints->incoming;
    stamp = seen.stamp;
    is_writable_ = (all & events::writable) != 0;
    if ((interest.events & EPOLLET) != 0)
        edge_is_owed_ = (has_edge(seen, all) || edge_is_owed_) && (all & wanted) != 0;
    const bool is_hidden = ((seen.trusted | all) & events::readable) == 0;
    has_hidden_news_ = is_hidden && (has_hidden_news_ || kernel_has_news_);
    kernel_has_news_ = false;
    return (interest.events & EPOLLET) == 0 || edge_is_owed_ ? all & wanted : 0;
}

/// Bytes that a take-back moves from the lane to the socket have arrived only once.
bool registration::has_edge(const readiness& seen, unsigned all) noexcept {
    const unsigned changes = all & state_changes & ~state_events_;
    state_events_ = (state_events_ & (POLLRDHUP | POLLHUP)) | (all & state_changes);
    bool edge = changes != 0;
    if ((all & interest.events & events::readable) != 0 &&
        (seen.arrived != 0 || kernel_has_news_ || has_hidden_news_)) {
        const std::uint64_t arrived = seen.arrived != 0 ? seen.arrived : on_tcp::arrived(*socket);
        const bool ran_dry =
            std::exchange(dry_reads_, socket->incoming.refusals) != socket->incoming.refusals;
        edge = std::exchange(arrived_, arrived) != arrived || arrived == 0 || ran_dry || edge;
    }
    if ((interest.events & events::writable) != 0) {
        const bool was_refused =
            std::exchange(refused_sends_, socket->outgoing.refusals) != socket->outgoing.refusals;
        edge = edge || (is_writable_ && (was_unwritable_ || was_refused));
        was_unwritable_ = !is_writable_;
    }
    return edge;
}

void registration::reported() noexcept {
    edge_is_owed_ = false;
    is_spent = (interest.events & EPOLLONESHOT) != 0;
    idle_rounds = 0;
}

void registration::arm(bell_id bell) noexcept {
    if (is_listed && !is_spent)
        socket->current_stream().arm(interest.events & ~(is_writable_ ? events::writable : 0), bell, true);
}

void registration::wake() noexcept {
    set.ready.mark_pending(*this);
}

}  // namespace usersmc
