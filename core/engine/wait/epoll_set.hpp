#pragma once
#include <array>
#include <csignal>
#include <optional>
#include <span>

#include "core/engine/wait/kernel_pace.hpp"
#include "core/engine/wait/registration.hpp"

namespace usersmc {

class arrival_order;
class spinner;

/// One of the program's epoll sets. Its lock comes before any connection's.
///
/// A wait looks only at *hot* registrations. The others are armed: a peer or the kernel says when they
/// change, so idle connections cost a wait nothing.
class epoll_set final : public ref_counted, public tracked {
public:
    /// Empty if there is no memory.
    static ref<epoll_set> create(int fd) noexcept;
    static constexpr kind own_kind = kind::epoll;

    void lock() noexcept { lock_.lock(); }
    bool try_lock() noexcept { return lock_.try_lock(); }
    void unlock() noexcept { lock_.unlock(); }

    // Membership (epoll_set.cpp). These need the lock.
    [[nodiscard]] int fd() const noexcept { return fd_; }
    void renumber(int fd) noexcept { fd_ = fd; }
    holders& sharers() noexcept { return holders_; }
    /// epoll_ctl for a TCP socket. Returns 0 or a negative errno.
    long control(int operation, socket_entry& member, int fd, const epoll_event* event) noexcept;
    /// The same, if it only changes a registration that was changed lately. Event loops do so several times
    /// for each message, and this way spares them the socket's lock and count.
    std::optional<long> control_recent(int operation, int fd, const epoll_event* event) noexcept;
    /// Takes over the socket's registrations here, where it can.
    void manage(socket_entry& member) noexcept;
    /// Why this set will never be able to report lanes, or none.
    [[nodiscard]] diag::reason obstacle() const noexcept;
    /// Gives every registration back to the kernel, because others are about to see the set. For good, unless
    /// `why` is none.
    void go_raw(diag::reason why) noexcept;
    /// One of its sockets that uses lanes although this set cannot report them.
    ref<socket_entry> blinded_socket() noexcept;
    /// The socket's descriptor `fd` is being closed. `lives_on` says that the kernel may keep its
    /// registration.
    void forget(socket_entry& member, int fd, bool lives_on) noexcept;
    /// The set's last descriptor is being closed.
    void close() noexcept;
    /// In a forked child, which has none of its parent's waiters or bells.
    void forget_parent() noexcept;

    // Waiting (epoll_wait.cpp). These need no lock.
    [[nodiscard]] bool has_managed() const noexcept { return managed_.load() != 0; }
    /// Whether the kernel can have returned an event of ours.
    [[nodiscard]] bool has_ever_managed() const noexcept { return tag_.load() != 0; }
    [[nodiscard]] bool has_escaped() const noexcept { return escaped_.load() != diag::reason::none; }
    /// Brackets a wait that the kernel does alone.
    void count_sleeper(int change) noexcept { sleepers_.fetch_add(change); }
    /// Returns the count or a negative errno. The kernel has already put `harvested` events in `events`,
    /// which is our own memory: our events pass through it.
    long wait(std::span<epoll_event> events, std::size_t harvested, instant deadline, const sigset_t* mask);
    void mark_pending(registration& changed) noexcept;

    /// The sets that the current fork has locked.
    epoll_set* next_in_fork = nullptr;
    bool in_fork = false;

private:
    static constexpr int bell_number = -1;
    [[nodiscard]] std::uint64_t tagged(int fd) const noexcept {
        return tag_.load() | static_cast<std::uint32_t>(fd);
    }

    struct scan_result {
        std::size_t count = 0;
        bool on_lane = false;
    };

    explicit epoll_set(int fd) noexcept : tracked{own_kind}, fd_{fd} {}
    ~epoll_set() = default;
    void destroy() noexcept override;

    registration* find(socket_entry& member, int fd) noexcept;
    registration*& recent(int fd) noexcept { return recent_[static_cast<unsigned>(fd) % recent_.size()]; }
    long control_managed(int operation, registration& known, const epoll_event* event) noexcept;
    bool can_manage(socket_entry& member) noexcept;
    long tell_kernel(int operation, int fd, epoll_event event) const noexcept;
    long take_over(registration& known, int operation) noexcept;
    void hand_back(registration& known) noexcept;
    void hand_back_if_plain(registration& known) noexcept;
    void stop_managing(registration& known) noexcept;
    void remove(registration& known) noexcept;
    void drop_bell() noexcept;

    void make_hot(registration& known) noexcept;
    void take_pending() noexcept;
    void ring_for_sleepers() noexcept;
    std::size_t absorb(std::span<epoll_event> harvested, bool is_stale, instant now,
                       arrival_order& order) noexcept;
    std::size_t harvest(std::span<epoll_event> room, instant now, arrival_order& order) noexcept;
    scan_result scan(std::span<epoll_event> room, bool cool_all, bool is_first, spinner& waiter,
                     arrival_order& order) noexcept;
    std::size_t add_earlier_events(std::span<epoll_event> events, std::size_t count, bool may_harvest,
                                   spinner& waiter, arrival_order& order) noexcept;
    long doze(std::unique_lock<epoll_set>& guard, std::span<epoll_event> events, instant deadline,
              const sigset_t* mask);
    bool cool(registration& known) noexcept;

    mutex lock_;
    int fd_;
    holders holders_;
    std::atomic<diag::reason> escaped_{};  // Set under the lock, and never cleared.
    intrusive_list<registration, epoll_set> members_;
    intrusive_list<registration, hot_tag> hot_;
    kernel_pace pace_;
    std::uint64_t round_ = 1;
    std::uint64_t kernel_events_seen_ = 0;
    bool lanes_go_first_ = false;
    // Written under the lock. futex_bell stands for none; there is one while anything is managed.
    std::atomic<bell_id> bell_{futex_bell};
    std::atomic<int> managed_{0};
    // The upper half of the data of our own events; the lower is the descriptor. Random, and like no pointer.
    // Set once, before the kernel is given the first such event.
    std::atomic<std::uint64_t> tag_{0};
    // A waiter counts itself and then looks at `pending_`; mark_pending does the reverse.
    std::atomic<int> sleepers_{0};
    std::atomic<registration*> pending_{nullptr};
    /// A cache of managed registrations, by descriptor.
    std::array<registration*, 512> recent_{};
};

}  // namespace usersmc
