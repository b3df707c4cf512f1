#pragma once
#include <sys/epoll.h>

#include <atomic>

#include "base/cpu.hpp"
#include "core/engine/table/socket_entry.hpp"

namespace usersmc {

struct hot_tag;

/// One socket in one epoll set.
///
/// While it is *raw*, the kernel has the program's own event and we only keep a copy. While it is *managed*,
/// the kernel has an edge-triggered event of ours for everything, and the program's triggers are worked out
/// here, from that and the lanes. Guarded by the set's lock.
class registration final : public membership,
                           public watcher,
                           public list_hook<epoll_set>,
                           public list_hook<hot_tag> {
public:
    registration(epoll_set& owner, socket_entry& member, int number) noexcept
        : membership{{}, owner, number}, socket{member} {}

    /// What the kernel is given while managed.
    static constexpr unsigned kernel_interest = events::incoming | events::writable | EPOLLET;

    /// The program has added or modified it, which reports whatever is ready.
    void set_interest(const epoll_event& wanted) noexcept;
    /// `round` tells whether the events are still fresh when they are used.
    void kernel_reported(unsigned kernel_events, std::uint64_t round) noexcept;
    void forget_kernel_events() noexcept {
        kernel_events_ = ~0U;
        kernel_round_ = 0;
    }
    /// With the socket locked: the events that a wait would report now.
    unsigned due_events(std::uint64_t round) noexcept;
    /// The events from `due_events` have been reported.
    void reported() noexcept;
    /// With the socket locked, after `due_events`: has `bell` rung for the next event.
    void arm(bell_id bell) noexcept;
    [[nodiscard]] bool is_level_triggered() const noexcept {
        return (interest.events & (EPOLLET | EPOLLONESHOT)) == 0;
    }
    void wake() noexcept override;
    /// Starts to fetch what `due_events` will read. The addresses may be stale, which costs nothing.
    void prefetch() const noexcept {
        __builtin_prefetch(lane_words_);
        cpu::claim_line(&socket->gate);
    }

    /// From a pool, since the heap would round it up to a power of two.
    static void* operator new(std::size_t size, const std::nothrow_t&) noexcept;
    static void operator delete(void* block) noexcept;

    ref<socket_entry> socket;
    epoll_event interest{};
    /// In the set as far as the program knows. A managed one stays in the kernel's set after EPOLL_CTL_DEL.
    bool is_listed = false;
    bool is_managed = false;
    /// EPOLLONESHOT has fired. Known only while managed.
    bool is_spent = false;
    /// Spent, and out of the kernel's set until it is armed again: epoll_ctl would arm it for errors.
    bool is_parked = false;
    bool is_on_lane = false;
    /// It has gone cold while the program wanted its events.
    bool is_armed = false;
    /// The socket would like it managed.
    bool is_wanted = false;
    /// Managed in a set that a fork has shared, for as long as the kernel alone cannot answer for the socket.
    bool is_leaving = false;
    /// Among the socket's holders: one of them has given this back to the kernel.
    std::uint8_t mark = 0;
    std::uint8_t idle_rounds = 0;
    /// As of the last `due_events`.
    send_stamp stamp;
    /// The place of the kernel's last event for it, among all of the set's.
    std::uint64_t kernel_rank = 0;
    std::uint64_t reported_in_round = 0;
    // True from the push onto the set's pending stack until the set has taken it off.
    std::atomic<bool> is_pending{false};
    registration* next_pending = nullptr;

private:
    bool has_edge(const readiness& seen, unsigned all) noexcept;

    /// A superset of what the kernel would say now: a new event would have come as an edge.
    unsigned kernel_events_ = ~0U;
    bool kernel_has_news_ = false;
    /// The kernel's last edge came while bytes of ours stood first in the socket, and it gives no other for
    /// the program's bytes behind them.
    bool has_hidden_news_ = false;
    bool edge_is_owed_ = false;
    bool is_writable_ = false;

    bool was_unwritable_ = false;
    std::uint8_t closed_lanes_ = 0;
    unsigned state_events_ = 0;
    std::uint32_t refused_sends_ = 0;
    std::uint32_t dry_reads_ = 0;
    std::uint64_t arrived_ = 0;
    std::uint64_t kernel_round_ = 0;
    const void* lane_words_ = nullptr;
};

}  // namespace usersmc
