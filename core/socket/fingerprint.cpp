#include "core/socket/fingerprint.hpp"

#include <linux/net_tstamp.h>
#include <linux/tcp.h>

#include <array>
#include <cstring>

#include "base/sys.hpp"
#include "core/socket/tcp_header.hpp"
#include "core/socket/timestamp_clock.hpp"

namespace usersmc {
namespace {

/// In ticks. The clock is read beside the kernel's, and its lowest bit is a flag.
constexpr std::uint32_t clock_slack = 3;
constexpr std::uint8_t state_established = 1;

using packet_start = std::array<std::byte, 512>;

std::optional<tcp_info> state_of(const kernel_socket& socket) noexcept {
    tcp_info info{};
    if (sys::get_option(socket.fd(), IPPROTO_TCP, TCP_INFO, info) < 0) return std::nullopt;
    return info;
}

long send_with_loop_back(int fd, io_cursor segment) noexcept {
    std::array<iovec, 16> storage{};
    const std::span<iovec> parts = segment.describe(storage, SIZE_MAX);
    const std::uint32_t when = SOF_TIMESTAMPING_TX_SCHED;
    const cmsghdr head{CMSG_LEN(sizeof when), SOL_SOCKET, SO_TIMESTAMPING};
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof when)> control{};
    std::memcpy(control.data(), &head, sizeof head);
    std::memcpy(&control[CMSG_LEN(0)], &when, sizeof when);
    const msghdr message{.msg_iov = parts.data(),
                         .msg_iovlen = parts.size(),
                         .msg_control = control.data(),
                         .msg_controllen = control.size()};
    // Later bytes must not join the segment, and take the tag further along the stream.
    return sys::call(SYS_sendmsg, fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL | MSG_EOR);
}

/// Empty when the error queue is.
std::span<const std::byte> take_looped(int fd, packet_start& packet) noexcept {
    iovec part{packet.data(), packet.size()};
    msghdr message{.msg_iov = &part, .msg_iovlen = 1};
    const long size = sys::call(SYS_recvmsg, fd, &message, MSG_ERRQUEUE | MSG_DONTWAIT);
    return std::span{packet}.first(static_cast<std::size_t>(std::clamp<long>(size, 0, packet.size())));
}

}  // namespace

void fingerprint::save_syns(const kernel_socket& listener) noexcept {
    int programs = 0;
    sys::get_option(listener.fd(), IPPROTO_TCP, TCP_SAVE_SYN, programs);
    if (programs == 0) hides_saved_syn = sys::set_option(listener.fd(), IPPROTO_TCP, TCP_SAVE_SYN, 1) == 0;
}

void fingerprint::gather(const kernel_socket& socket, const flow& ends) noexcept {
    is_gathered_ = true;
    peer_needs_bytes = false;
    if (is_known()) return;
    if (!socket.is_client()) return read_saved_syn(socket, ends);
    constexpr std::uint8_t microsecond_clock = 64;
    const std::optional<tcp_info> info = state_of(socket);
    has_own_clock_ =
        info && syn_until_ != never &&
        (info->tcpi_options & (TCPI_OPT_TIMESTAMPS | microsecond_clock)) == TCPI_OPT_TIMESTAMPS &&
        timestamp_clock::is_its_own(socket.fd(), ends.local.address);
    // The server may have missed the first SYN.
    if (info && info->tcpi_total_retrans > 0) syn_until_ = clock_now();
}

void fingerprint::read_saved_syn(const kernel_socket& socket, const flow& ends) noexcept {
    packet_start packet{};
    socklen_t size = packet.size();
    if (!hides_saved_syn ||
        sys::call(SYS_getsockopt, socket.fd(), IPPROTO_TCP, TCP_SAVED_SYN, packet.data(), &size) < 0) {
        return;
    }
    const auto syn = tcp_header::find(std::span{packet}.first(size), ends.peer.port, ends.local.port);
    if (syn) take_syn({syn->sequence + 1, syn->times ? std::optional{syn->times->value} : std::nullopt});
}

long fingerprint::send_tagged(kernel_socket& socket, const flow& ends, io_cursor& from) noexcept {
    if (socket.unsent() > 0) return 0;
    const std::optional<tcp_info> before = state_of(socket);
    if (!before || before->tcpi_state != state_established) return 0;
    const io_cursor segment = from.first(before->tcpi_snd_mss);
    if (before->tcpi_snd_wnd < segment.left()) return 0;
    drop_headers(socket);
    const std::uint64_t position = socket.total_acknowledged();
    ++tags_;
    const long count = send_with_loop_back(socket.fd(), segment);
    // A kernel that refuses the tag has not touched the stream.
    if (count <= 0) return count == -EINVAL || count == -EAGAIN ? 0 : count;
    from.skip(static_cast<std::size_t>(count));
    tagged_end_ = position + static_cast<std::uint64_t>(count);
    socket.push();
    packet_start packet{};
    const std::span<const std::byte> looped = take_looped(socket.fd(), packet);
    auto header = tcp_header::find(looped, ends.local.port, ends.peer.port);
    if (!header && both_ == progress::wanted)
        header = tcp_header::find_translated(looped, ends.local.port, ends.peer.port);
    drop_headers(socket);
    if (!header) return count;
    const std::uint32_t own = header->sequence - static_cast<std::uint32_t>(position);
    const std::uint32_t peers =
        header->acknowledged - static_cast<std::uint32_t>(before->tcpi_bytes_received);
    if (socket.is_client()) first_sequence_ = own;
    if (is_known() && both_ != progress::wanted) return count;
    if (socket.total_received() != before->tcpi_bytes_received) {
        // Bytes came in between, so the next send may do better.
        tags_ = 1;
        return count;
    }
    if (!first_sequence_) {
        first_sequence_ = peers;
        if (header->times) clients_timestamp_ = header->times->echo;
    }
    servers_sequence_ = socket.is_client() ? peers : own;
    if (both_ == progress::wanted) both_ = progress::known;
    return count;
}

void fingerprint::drop_headers(const kernel_socket& socket) const noexcept {
    for (packet_start packet; may_loop() && !take_looped(socket.fd(), packet).empty();) continue;
}

bool fingerprint::is_quiet(kernel_socket& socket) noexcept {
    if (may_loop() && (socket.total_acknowledged() >= tagged_end_ || socket.is_dead())) {
        drop_headers(socket);
        tagged_end_ = 0;
    }
    return !may_loop();
}

std::optional<fingerprint::clock_readings> fingerprint::read_clock(
    const kernel_socket& socket) const noexcept {
    const auto clock = has_own_clock_ ? timestamp_clock::of(socket.fd()) : std::nullopt;
    if (!clock) return std::nullopt;
    return clock_readings{clock->at(syn_from_), clock->at(syn_until_), clock->at(clock_now())};
}

std::optional<std::pair<std::uint32_t, std::uint32_t>> fingerprint::syn_timestamps(
    const kernel_socket& socket) const noexcept {
    if (timestamp_is_syns_ && clients_timestamp_) return std::pair{*clients_timestamp_, *clients_timestamp_};
    const std::optional<clock_readings> clock = read_clock(socket);
    if (!clock) return std::nullopt;
    return std::pair{clock->before_syn - clock_slack, clock->after_syn + clock_slack};
}

bool fingerprint::has_seen(const clock_readings& clock) const noexcept {
    if (!clients_timestamp_) return false;
    const std::uint32_t first = clock.before_syn - clock_slack;
    const std::uint32_t last = (timestamp_is_syns_ ? clock.after_syn : clock.latest) + clock_slack;
    return *clients_timestamp_ - first <= std::min(last - first, timestamp_clock::widest_window);
}

}  // namespace usersmc
