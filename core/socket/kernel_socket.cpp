#include "core/socket/kernel_socket.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <array>
#include <climits>
#include <utility>

#include "base/sys.hpp"

namespace usersmc {
namespace {

// From the kernel's tcp_states.h, which is not exported.
enum : std::uint8_t { established = 1, fin_wait_1 = 4, fin_wait_2 = 5, closed = 7, close_wait = 8 };
constexpr linger reset_linger{1, 0};
constexpr std::size_t parts_per_call = 64;
/// For a call whose failure would make us misjudge the stream.
constexpr int attempts = 3;

tcp_info info_of(int fd) noexcept {
    tcp_info info{};
    for (int i = 0; i < attempts && sys::get_option(fd, IPPROTO_TCP, TCP_INFO, info) < 0; ++i) continue;
    return info;
}

int option_of(int fd, int level, int name) noexcept {
    int value = 0;
    sys::get_option(fd, level, name, value);
    return value;
}

/// For an option that we have changed. A failure would leave the program with our value.
template <class T>
bool put_back(int fd, int level, int name, const T& value) noexcept {
    for (int i = 0; i < attempts; ++i) {
        if (sys::set_option(fd, level, name, value) == 0) return true;
    }
    return false;
}

duration timeout_of(int fd, int name) noexcept {
    timeval value{};
    sys::get_option(fd, SOL_SOCKET, name, value);
    return std::chrono::seconds{std::min(value.tv_sec, longest_timeout)} +
           std::chrono::microseconds{value.tv_usec};
}

}  // namespace

/// Lifts the limits on sending for a moment. SO_SNDBUF stops autotuning, so the lock is put back as well.
class kernel_socket::roomy_send_buffer {
public:
    explicit roomy_send_buffer(int fd) noexcept
        : fd_{fd},
          size_{option_of(fd, SOL_SOCKET, SO_SNDBUF)},
          locks_{option_of(fd, SOL_SOCKET, SO_BUF_LOCK)},
          unsent_limit_{option_of(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT)} {
        sys::set_option(fd_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
        sys::set_option(fd_, SOL_SOCKET, SO_SNDBUF, INT_MAX);
    }
    ~roomy_send_buffer() {
        put_back(fd_, SOL_SOCKET, SO_SNDBUF, size_ / 2);  // The kernel doubles it.
        put_back(fd_, SOL_SOCKET, SO_BUF_LOCK, locks_);
        put_back(fd_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, unsent_limit_);
    }
    roomy_send_buffer(const roomy_send_buffer&) = delete;
    roomy_send_buffer& operator=(const roomy_send_buffer&) = delete;

private:
    int fd_;
    int size_;
    int locks_;
    int unsent_limit_;
};

long kernel_socket::receive(io_cursor& into, bool peek) noexcept {
    std::array<iovec, parts_per_call> storage{};
    const std::span<iovec> parts = into.describe(storage, SIZE_MAX);
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    const int flags = MSG_DONTWAIT | (peek ? MSG_PEEK : 0) | (into.discards() ? MSG_TRUNC : 0);
    const long count = sys::call(SYS_recvmsg, fd_, &message, flags);
    if (count > 0) into.skip(static_cast<std::size_t>(count));
    return count;
}

long kernel_socket::send(io_cursor& from) const noexcept {
    std::array<iovec, parts_per_call> storage{};
    const std::span<iovec> parts = from.describe(storage, SIZE_MAX);
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    const long count = sys::call(SYS_sendmsg, fd_, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) from.skip(static_cast<std::size_t>(count));
    return count;
}

bool kernel_socket::send_what_fits(io_cursor& bytes) noexcept {
    long result = 1;
    while (bytes.left() > 0 && result > 0) result = send(bytes);
    if (result == -ECONNRESET || result == -ETIMEDOUT) used_error_ = static_cast<int>(-result);
    return bytes.left() == 0;
}

bool kernel_socket::flush(io_cursor& bytes) noexcept {
    // A send would use up the error that the program has yet to see.
    if (!can_send()) return false;
    bool whole = send_what_fits(bytes);
    if (!whole) {
        const roomy_send_buffer room{fd_};
        whole = send_what_fits(bytes);
    }
    // The reader could already see these bytes, so neither a cork nor Nagle may hold them back.
    push();
    return whole;
}

void kernel_socket::push() const noexcept {
    const int no_delay = option_of(fd_, IPPROTO_TCP, TCP_NODELAY);
    sys::set_option(fd_, IPPROTO_TCP, TCP_NODELAY, 1);
    if (no_delay == 0) put_back(fd_, IPPROTO_TCP, TCP_NODELAY, 0);
}

std::size_t kernel_socket::unread() noexcept {
    return sys::queue_length(fd_, SIOCINQ);
}

std::size_t kernel_socket::unsent() noexcept {
    return sys::queue_length(fd_, SIOCOUTQ);
}

std::uint64_t kernel_socket::total_acknowledged() noexcept {
    // The kernel counts a client's SYN as a byte.
    const std::uint64_t count = info_of(fd_).tcpi_bytes_acked;
    return is_client_ && count > 0 ? count - 1 : count;
}

std::uint64_t kernel_socket::total_transmitted() const noexcept {
    const tcp_info info = info_of(fd_);
    return info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
}

std::uint64_t kernel_socket::total_received() noexcept {
    return info_of(fd_).tcpi_bytes_received;
}

bool kernel_socket::ended() noexcept {
    const std::uint8_t state = info_of(fd_).tcpi_state;
    return state != established && state != fin_wait_1 && state != fin_wait_2;
}

bool kernel_socket::is_dead() noexcept {
    const std::uint8_t state = info_of(fd_).tcpi_state;
    return state == closed || state == 0;
}

duration kernel_socket::silence() const noexcept {
    return std::chrono::milliseconds{info_of(fd_).tcpi_last_ack_recv};
}

duration kernel_socket::time_since_send() const noexcept {
    return std::chrono::milliseconds{info_of(fd_).tcpi_last_data_sent};
}

duration kernel_socket::least_round_trip() const noexcept {
    const std::uint32_t least = info_of(fd_).tcpi_min_rtt;
    return std::chrono::microseconds{least == UINT32_MAX ? 0 : least};
}

void kernel_socket::set_keepalive(const keepalive& wanted) const noexcept {
    // The system's defaults may lie beyond what a socket can be given.
    constexpr int longest = 32767;
    put_back(fd_, IPPROTO_TCP, TCP_KEEPINTVL, std::min(wanted.interval, longest));
    put_back(fd_, SOL_SOCKET, SO_KEEPALIVE, wanted.is_on);
    // Last, since this one counts the silence so far.
    put_back(fd_, IPPROTO_TCP, TCP_KEEPIDLE, std::min(wanted.idle, longest));
}

void kernel_socket::probe_path(bool on) noexcept {
    if (on == probes_path()) return;
    if (!on) return set_keepalive(*std::exchange(programs_keepalive_, std::nullopt));
    keepalive own{};
    if (sys::get_option(fd_, SOL_SOCKET, SO_KEEPALIVE, own.is_on) < 0 ||
        sys::get_option(fd_, IPPROTO_TCP, TCP_KEEPIDLE, own.idle) < 0 ||
        sys::get_option(fd_, IPPROTO_TCP, TCP_KEEPINTVL, own.interval) < 0) {
        return;
    }
    programs_keepalive_ = own;
    // The kernel ends a connection only when it comes to repeat an unanswered probe.
    set_keepalive({1, static_cast<int>(probe_interval.count()), INT_MAX});
}

void kernel_socket::probe_again() const noexcept {
    if (probes_path())
        sys::set_option(fd_, IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(probe_interval.count()));
}

bool kernel_socket::can_send() const noexcept {
    const std::uint8_t state = info_of(fd_).tcpi_state;
    return state == established || state == close_wait;
}

void kernel_socket::reset_on_death(bool on) noexcept {
    if (on == hides_linger()) return;
    if (on) {
        sys::get_option(fd_, SOL_SOCKET, SO_LINGER, programs_linger_.emplace());
        reset_on_close();
        return;
    }
    // Switching lingering off keeps the time that was set last.
    const linger own = *std::exchange(programs_linger_, std::nullopt);
    if (own.l_onoff == 0 && own.l_linger != 0)
        sys::set_option(fd_, SOL_SOCKET, SO_LINGER, linger{1, own.l_linger});
    put_back(fd_, SOL_SOCKET, SO_LINGER, own);
}

bool kernel_socket::program_aborts() const noexcept {
    linger own = programs_linger_.value_or(linger{});
    if (!programs_linger_) sys::get_option(fd_, SOL_SOCKET, SO_LINGER, own);
    return own.l_onoff != 0 && own.l_linger == 0;
}

void kernel_socket::reset_on_close() const noexcept {
    sys::set_option(fd_, SOL_SOCKET, SO_LINGER, reset_linger);
}

void kernel_socket::prepare_to_receive_lane() noexcept {
    // Lane traffic never tunes TCP's buffer, and a program may count on what a warm connection absorbs.
    if (!std::exchange(receive_buffer_grown_, true)) {
        constexpr int warm_size = 3 << 20;
        const int low_water = option_of(fd_, SOL_SOCKET, SO_RCVLOWAT);
        // With the mark left high, a reader would sleep for good.
        if (sys::set_option(fd_, SOL_SOCKET, SO_RCVLOWAT, warm_size) == 0 &&
            !put_back(fd_, SOL_SOCKET, SO_RCVLOWAT, low_water)) {
            abort();
        }
    }
    acknowledge_now();
}

void kernel_socket::acknowledge_now() noexcept {
    // An even value sends a pending acknowledgement without leaving the delayed mode.
    sys::set_option(fd_, IPPROTO_TCP, TCP_QUICKACK, 2);
}

void kernel_socket::shut_down(int how) const noexcept {
    sys::call(SYS_shutdown, fd_, how);
}

void kernel_socket::abort() noexcept {
    was_aborted_ = true;
    const sockaddr nowhere{AF_UNSPEC};
    sys::call(SYS_connect, fd_, &nowhere, sizeof nowhere);
}

std::uint8_t kernel_socket::traffic_class(bool is_v4) const noexcept {
    const int value = is_v4 ? option_of(fd_, IPPROTO_IP, IP_TOS) : option_of(fd_, IPPROTO_IPV6, IPV6_TCLASS);
    return static_cast<std::uint8_t>(value & 0xfc);
}

unsigned kernel_socket::events(unsigned wanted) const noexcept {
    return sys::events_of(fd_, wanted);
}

void holders_lock::set(short type) const noexcept {
    const flock whole{.l_type = type};
    // The kernel looks for deadlocks between processes, and sees one where several threads each hold a lock.
    for (long result = -EINTR; result == -EINTR || result == -EDEADLK;) {
        result = sys::call(SYS_fcntl, fd_, F_SETLKW, &whole);
        if (result == -EDEADLK) sys::call(SYS_sched_yield);
    }
}

wait_options kernel_socket::read_wait_options(bool expect_non_blocking) const noexcept {
    const long flags = sys::call(SYS_fcntl, fd_, F_GETFL);
    return {.non_blocking = flags < 0 ? expect_non_blocking : (flags & O_NONBLOCK) != 0,
            .is_known = true,
            .low_water = static_cast<std::uint32_t>(std::max(1, option_of(fd_, SOL_SOCKET, SO_RCVLOWAT))),
            .receive_timeout = timeout_of(fd_, SO_RCVTIMEO),
            .send_timeout = timeout_of(fd_, SO_SNDTIMEO)};
}

}  // namespace usersmc
