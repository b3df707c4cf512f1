#pragma once
#include <array>
#include <optional>

#include "core/engine/wait/kernel_pace.hpp"
#include "core/engine/wait/ready_list.hpp"

namespace usersmc {

/// One of the program's epoll sets: which of its registrations are ours to report, and which the kernel's.
/// Its lock comes before any connection's, and each call needs it unless it says otherwise.
class epoll_set final : public ref_counted, public tracked, public list_hook<tracked> {
public:
    /// Empty if there is no memory.
    static ref<epoll_set> create(int fd) noexcept;
    static constexpr kind own_kind = kind::epoll;
    static constexpr int bell_number = -1;

    /// Also takes in any fork since the last time.
    void lock() noexcept {
        lock_.lock();
        if (seen_epoch_ != fork_gate::epoch()) [[unlikely]]
            follow_fork();
    }
    /// Also fails if there has been one.
    bool try_lock() noexcept;
    void unlock() noexcept { lock_.unlock(); }
    /// A fork holds every set, since a thread that has one may be waiting for a connection at the fork_gate.
    static void lock_all() noexcept;
    static void unlock_all_in_parent() noexcept;
    static void unlock_all_in_child(bool same_pid_namespace) noexcept;

    [[nodiscard]] int fd() const noexcept { return fd_; }
    void renumber(int fd) noexcept { fd_ = fd; }
    holders& sharers() noexcept { return holders_; }
    registration* find(socket_entry& member, int fd) noexcept;
    /// epoll_ctl for a TCP socket. Returns 0 or a negative errno.
    long control(int operation, socket_entry& member, int fd, const epoll_event* event) noexcept;
    /// The same, if it only changes a registration that was changed lately. Event loops do so several times
    /// for each message, and this way spares them the socket's lock and count.
    std::optional<long> control_recent(int operation, int fd, const epoll_event* event) noexcept;
    /// Takes over the socket's registrations here, where it can.
    void manage(socket_entry& member) noexcept;
    /// The kernel alone is cheaper, and loses nothing of a level trigger.
    void hand_back_if_plain(registration& known) noexcept;
    /// Before a scan: hands back those that were kept after a fork, as far as their lanes have closed.
    void follow_leaving() noexcept {
        if (is_unused_inheritance_) [[unlikely]]
            put_right();
        if (leaving_ > 0) [[unlikely]]
            hand_back_closed();
    }
    /// Why this set cannot report lanes, or none.
    [[nodiscard]] diag::reason obstacle() const noexcept;
    /// Gives every registration back to the kernel, because code that we cannot see gets the set.
    void go_raw(diag::reason why, bool is_loan = false) noexcept;
    /// A vfork child has had to leave some of that to its parent. Needs no lock.
    [[nodiscard]] bool is_half_raw() const noexcept { return has_escaped() && managed_count() > 0; }
    /// The loan is over.
    void reclaim() noexcept;
    /// One of its sockets that uses lanes although this set cannot report them.
    ref<socket_entry> blinded_socket() noexcept;
    /// Who keeps a socket open, and with it the kernel's registration, once one descriptor has closed.
    enum class keeper : std::uint8_t { nobody, others, ourselves };
    void forget(socket_entry& member, int fd, keeper kept_by) noexcept;
    /// The set's last descriptor is being closed.
    void close() noexcept;

    /// These four need no lock.
    [[nodiscard]] int managed_count() const noexcept { return managed_.load(); }
    /// Whether the kernel can have returned an event of ours.
    [[nodiscard]] bool has_ever_managed() const noexcept { return tag_.load() != 0; }
    [[nodiscard]] bool is_lost() const noexcept { return has_escaped() && holders_.is_lost(); }
    /// The descriptor, or bell_number, if the event is one of ours.
    [[nodiscard]] std::optional<int> own_number(const epoll_event& event) const noexcept {
        const auto fd = static_cast<int>(event.data.u64);
        return has_ever_managed() && event.data.u64 == tagged(fd) ? std::optional{fd} : std::nullopt;
    }

    /// What its waits share.
    ready_list ready;
    kernel_pace pace;
    std::uint64_t kernel_events_seen = 0;
    bool lanes_go_first = false;
    /// On the clock of the kernel's process start times.
    const duration made_at = time_since_boot();
    /// For whoever has inherited it.
    instant next_search{};

private:
    explicit epoll_set(int fd) noexcept : tracked{own_kind}, fd_{fd} {}
    ~epoll_set() = default;
    void destroy() noexcept override;
    static duration time_since_boot() noexcept;
    [[nodiscard]] bool has_escaped() const noexcept { return escaped_.load() != diag::reason::none; }

    [[nodiscard]] std::uint64_t tagged(int fd) const noexcept {
        return tag_.load() | static_cast<std::uint32_t>(fd);
    }
    registration*& recent(int fd) noexcept { return recent_[static_cast<unsigned>(fd) % recent_.size()]; }
    long control_managed(int operation, registration& known, const epoll_event* event) noexcept;
    bool can_manage(socket_entry& member) noexcept;
    long tell_kernel(int operation, int fd, epoll_event event) const noexcept;
    long take_over(registration& known, int operation) noexcept;
    void hand_back(registration& known) noexcept;
    void stop_managing(registration& known) noexcept;
    void remove(registration& known) noexcept;
    void drop_bell() noexcept;
    void follow_fork() noexcept;
    void put_right() noexcept;
    void drop_unlisted_members() noexcept;
    void forget_parent() noexcept;
    void start_leaving(registration& known) noexcept;
    void hand_back_closed() noexcept;

    /// Held while the object is not whole; see try_lock_at.
    mutex lock_{std::adopt_lock};
    std::uint32_t seen_epoch_ = 0;
    int fd_;
    int leaving_ = 0;
    /// This child has at most closed things so far, which concerns no relative.
    bool is_unused_inheritance_ = false;
    holders holders_;
    std::atomic<diag::reason> escaped_{};  // Written under the lock.
    intrusive_list<registration, epoll_set> members_;
    std::atomic<int> managed_{0};  // Written under the lock.
    // The upper half of the data of our own events; the lower is the descriptor. Random, and like no pointer.
    // Set once, before the kernel is given the first such event.
    std::atomic<std::uint64_t> tag_{0};
    /// A cache of managed registrations, by descriptor.
    std::array<registration*, 512> recent_{};
};

}  // namespace usersmc
