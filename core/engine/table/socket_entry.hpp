#pragma once
#include "base/hidden_fd.hpp"
#include "core/connection/connection.hpp"
#include "core/engine/table/kernel_pollers.hpp"
#include "core/engine/table/tracked.hpp"

namespace usersmc {

class epoll_set;
class socket_entry;

/// A socket's membership of one epoll set, as the socket sees it.
struct membership : list_hook<socket_entry> {
    epoll_set& set;
    const int fd;
};

/// A connection, with what only the entry points need. All of it is guarded by the connection's lock.
class socket_entry final : public connection, public tracked {
public:
    /// Empty if there is no memory.
    static ref<socket_entry> create(int fd) noexcept;
    static constexpr kind own_kind = kind::socket;

    /// Whether the kernel alone cannot answer for it, as of the last unlock. Needs no lock.
    [[nodiscard]] bool is_involved() const noexcept { return involved() != involvement::none; }

    intrusive_list<membership, socket_entry> memberships;
    /// Needs no lock.
    kernel_pollers pollers;
    /// Threads that wait in one of our receive or send loops, and so keep the socket open as the kernel
    /// would.
    int sleepers = 0;
    /// The socket, from the program's last close until the last sleeper has left.
    hidden_fd kept_open;
    /// A futex for the end of `mid_message`. Changed under the lock: odd while a thread may be asleep on it.
    std::atomic<std::uint32_t> turn{0};
    /// A blocking send has put part of its message on the lane, and others should not cut in.
    bool mid_message = false;
    bool has_sent = false;
    /// It is followed only for its reason, or for the plain connections that it accepts. Set before it is
    /// used.
    bool is_multipath = false;
    /// The program has set TCP_INQ. Needs no lock, and orders nothing.
    std::atomic<bool> reports_unread{false};
    /// An exec is under way, whose close has to be a reset.
    bool resets_at_exec = false;
    /// Counts its epoll registrations, to give each a mark; see holders.
    std::uint8_t registrations = 0;
    /// A stream of this process may have its number, whatever that is.
    bool may_be_in_stdio = false;
    /// This process has left its holders for an exec that is under way.
    bool is_left_to_heir = false;
    /// The last exec or spawn that has issued a ticket for it, since each alias would issue another.
    std::uint32_t bequest = 0;
    /// A duplicate that a vfork child has made, and has yet to exec with.
    struct {
        int pid = 0;
        int fd = -1;
    } vfork_copy;
    instant first_send_deadline = never;

private:
    explicit socket_entry(int fd) noexcept : connection{fd}, tracked{own_kind} {}
    ~socket_entry() = default;
    void destroy() noexcept override;
};

}  // namespace usersmc
