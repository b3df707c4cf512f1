#include "core/engine/io/options.hpp"

#include <linux/tcp.h>
#include <sys/ioctl.h>

#include <linux/tls.h>
#include <cstring>

#include "core/connection/on_tcp.hpp"
#include "core/connection/option_wait.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/wait/kernel_pace.hpp"
#include "core/negotiate/announcement.hpp"
#include "core/transport/af_smc/af_smc_stream.hpp"

namespace usersmc::io {
namespace {

constexpr std::uint8_t tcp_close_wait = 8;

struct named_option {
    int level;
    int name;
    std::string_view text;
};

/// These are about the packets or the kernel's queues, which a lane has none of.
constexpr std::array beyond_lanes = std::to_array<named_option>({

    {SOL_SOCKET, SO_PEEK_OFF, "SO_PEEK_OFF"},
    {SOL_SOCKET, SO_TIMESTAMP_OLD, "SO_TIMESTAMP"},
    {SOL_SOCKET, SO_TIMESTAMP_NEW, "SO_TIMESTAMP"},
    {SOL_SOCKET, SO_TIMESTAMPNS_OLD, "SO_TIMESTAMPNS"},
    {SOL_SOCKET, SO_TIMESTAMPNS_NEW, "SO_TIMESTAMPNS"},
    {SOL_SOCKET, SO_TIMESTAMPING_OLD, "SO_TIMESTAMPING"},
    {SOL_SOCKET, SO_TIMESTAMPING_NEW, "SO_TIMESTAMPING"},
    {SOL_SOCKET, SO_ATTACH_FILTER, "SO_ATTACH_FILTER"},
    {SOL_SOCKET, SO_ATTACH_BPF, "SO_ATTACH_BPF"},
    {SOL_SOCKET, SO_MAX_PACING_RATE, "SO_MAX_PACING_RATE"},
    {SOL_TLS, TLS_TX, "kernel TLS"},
    {SOL_TLS, TLS_RX, "kernel TLS"},
    {IPPROTO_TCP, TCP_REPAIR, "TCP_REPAIR"},

    {IPPROTO_TCP, TCP_FASTOPEN_CONNECT, "TCP_FASTOPEN_CONNECT"},
});

bool switches_off(int name, const void* value, socklen_t length) noexcept {
    int number = 1;
    if (length == sizeof number && value != nullptr) std::memcpy(&number, value, sizeof number);
    return number == 0 && name != SO_PEEK_OFF && name != SO_ATTACH_BPF;
}

/// Kernel TLS does nothing until it is given keys, and OpenSSL 3.0 attaches it to every socket.
bool is_active_layer(int level, int name, const void* value, socklen_t length) noexcept {
    if (level != IPPROTO_TCP || name != TCP_ULP || value == nullptr) return false;
    const auto* const text = static_cast<const char*>(value);
    return std::string_view{text, strnlen(text, length)} != "tls";
}

/// It means "never wait", and reads back as "wait for ever", so no other holder could be told of it.
bool is_negative_timeout(int level, int name, const void* value, socklen_t length) noexcept {
    const bool is_timeout = name == SO_RCVTIMEO_OLD || name == SO_RCVTIMEO_NEW || name == SO_SNDTIMEO_OLD ||
                            name == SO_SNDTIMEO_NEW;
    timeval limit{};
    if (level == SOL_SOCKET && is_timeout && value != nullptr && length >= sizeof limit)
        std::memcpy(&limit, value, sizeof limit);
    return limit.tv_sec < 0;
}

bool is_keepalive(int level, int name) noexcept {
    return level == SOL_SOCKET ? name == SO_KEEPALIVE
                               : level == IPPROTO_TCP && (name == TCP_KEEPIDLE || name == TCP_KEEPINTVL);
}

/// Shows the program its own keepalive options for the length of one call.
long with_programs_keepalive(socket_entry& ours, kernel_call kernel) noexcept {
    const bool probes = ours.socket.probes_path();
    ours.socket.probe_path(false);
    const long result = kernel();
    ours.socket.probe_path(probes);
    return result;
}

/// Gives `value` as the answer of an int option. Any such option checks the arguments.
long answer_with(int value, int fd, void* buffer, socklen_t* length) noexcept {
    const long result = sys::call(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, buffer, length);
    if (result == 0) std::memcpy(buffer, &value, *length);
    return result;
}

/// Shows the program its own SO_LINGER for the length of one call.
long with_programs_linger(socket_entry& ours, kernel_call kernel) noexcept {
    const bool hides = ours.socket.hides_linger();
    ours.socket.reset_on_death(false);
    const long result = kernel();
    ours.socket.reset_on_death(hides);
    return result;
}

void describe_stream(socket_entry& ours, void* value, socklen_t length) noexcept {
    tcp_info info{};
    const std::size_t size = std::min<std::size_t>(length, sizeof info);
    std::memcpy(&info, value, size);
    const receive_view view = ours.lanes()->status(false).receiving;
    const std::size_t unread = view.state == lane_state::open ? view.available : 0;
    info.tcpi_bytes_acked += ours.outgoing.on_lane;
    info.tcpi_bytes_sent += ours.outgoing.on_lane;
    info.tcpi_bytes_received += ours.incoming.on_lane + unread;
    const instant now = clock_now();
    const auto no_later = [&](std::uint32_t& milliseconds, direction which) {
        const duration silence = ours.lane_silence(which, which == direction::receive ? unread : 0, now);
        milliseconds = static_cast<std::uint32_t>(std::min<long>(milliseconds, silence / 1ms));
    };
    no_later(info.tcpi_last_data_sent, direction::send);
    no_later(info.tcpi_last_data_recv, direction::receive);
    no_later(info.tcpi_last_ack_recv, direction::send);
    no_later(info.tcpi_last_ack_recv, direction::receive);
    if (on_tcp::masks_ending(ours) && !ours.fate.is_reset() && !ours.outgoing.is_shut_down)
        info.tcpi_state = tcp_close_wait;
    std::memcpy(value, &info, size);
}

}  // namespace

long set_option(socket_entry& ours, int level, int name, const void* value, socklen_t length,
                kernel_call kernel) noexcept {
    for (const named_option& option : beyond_lanes) {
        if (option.level != level || option.name != name || switches_off(name, value, length)) continue;
        const bool is_fast_open = level == IPPROTO_TCP && name == TCP_FASTOPEN_CONNECT;
        escape::socket(ours, is_fast_open ? diag::reason::option_unsupported : diag::reason::socket_option,
                       option.text);
    }
    if (is_active_layer(level, name, value, length))
        escape::socket(ours, diag::reason::socket_option, "TCP_ULP");
    if (is_negative_timeout(level, name, value, length))
        escape::socket(ours, diag::reason::socket_option, "a negative time-out");
    const std::lock_guard guard{ours};
    if (is_keepalive(level, name)) return with_programs_keepalive(ours, kernel);
    if (level == IPPROTO_TCP && name == TCP_SAVE_SYN) {
        const long result = kernel();
        if (result == 0 && !ours.is_connected()) ours.identity.hides_saved_syn = false;
        return result;
    }
    if (level == IPPROTO_TCP && name == TCP_INQ) {
        const long result = kernel();
        if (result == 0) ours.reports_unread = !switches_off(name, value, sizeof(int));
        return result;
    }
    if (level == IPPROTO_TCP && name == TCP_DEFER_ACCEPT && !switches_off(name, value, length))
        announcement::unmark(ours);
    if (level != SOL_SOCKET) return kernel();
    const long result = name == SO_LINGER ? with_programs_linger(ours, kernel) : kernel();
    ours.forget_options();
    if (name == SO_LINGER || name == SO_RCVLOWAT || name == SO_OOBINLINE)
        ours.lanes()->notify({notice::kind::options_changed});
    if (name == SO_RCVLOWAT) ours.wake();
    return result;
}

long get_option(socket_entry& ours, int fd, int level, int name, void* value, socklen_t* length,
                kernel_call kernel) noexcept {
    if (level == IPPROTO_TCP && name == TCP_ZEROCOPY_RECEIVE) {
        escape::socket(ours, diag::reason::socket_option, "TCP_ZEROCOPY_RECEIVE");
    }
    const std::lock_guard guard{ours};
    if (level == SOL_SOCKET && name == SO_LINGER) return with_programs_linger(ours, kernel);
    if (is_keepalive(level, name)) return with_programs_keepalive(ours, kernel);
    if (level == IPPROTO_TCP && ours.identity.hides_saved_syn) {
        if (name == TCP_SAVE_SYN) return answer_with(0, fd, value, length);
        if (name == TCP_SAVED_SYN) ours.identity.read_saved_syn(ours.socket, ours.ends);
    }
    auto* lane = ours.as<af_smc_stream>();
    if (level == SOL_SOCKET && name == SO_ERROR && (lane != nullptr || on_tcp::masks_ending(ours))) {
        // The kernel's error is left for a holder that we cannot see.
        const long result = answer_with(0, fd, value, length);
        if (result < 0) return result;
        return answer_with(lane != nullptr ? lane->rings()->take_error() : ours.fate.take_error(), fd, value,
                           length);
    }
    const long result = kernel();
    if (result == 0 && level == IPPROTO_TCP && name == TCP_INFO) describe_stream(ours, value, *length);
    return result;
}

long count_unread(socket_entry& ours, int* count, kernel_call kernel) noexcept {
    if (ours.is_involved()) control_thread::poll_fabrics(false);
    const std::lock_guard guard{ours};
    const receive_view view = ours.lanes()->status(false).receiving;
    // Once the program knows of bytes in the socket, no wait may put off asking the kernel.
    if (view.state != lane_state::open) kernel_pace::stir();
    if (view.state == lane_state::closed || count == nullptr) return kernel();
    // The writer tells our waiters only after it has published the bytes.
    if (view.available > 0) ours.wake();
    *count = static_cast<int>(view.available);
    return 0;
}

int unread_to_report(socket_entry& ours) noexcept {
    const std::lock_guard guard{ours};

    const receive_view view = ours.lanes()->status(false).receiving;
    const std::size_t count = view.state == lane_state::closed ? ours.socket.unread() : view.available;
    // The end of the stream counts as a byte, so that the program reads once more.
    const bool has_ended = count == 0 && view.state != lane_state::open &&
                           (view.ended || ours.fate.is_active() || ours.socket.ended());
    return has_ended ? 1 : static_cast<int>(count);
}

long count_unsent(socket_entry& ours, int* count, kernel_call kernel) noexcept {
    if (ours.is_involved()) control_thread::poll_fabrics(false);
    const std::lock_guard guard{ours};
    // A program that asks wants to know when a close is safe, which only TCP can say.
    if (ours.lanes()->status(true).sending.unread > 0)
        ours.lanes()->leave(diag::take_back_cause::stalled, false);
    const std::size_t undelivered = ours.lanes()->status(false).undelivered;
    const long result = kernel();
    if (result == 0) *count += static_cast<int>(undelivered);
    return result;
}

long at_urgent_mark(socket_entry& ours, int* answer, kernel_call kernel) noexcept {
    const std::lock_guard guard{ours};
    auto* lane = ours.as<af_smc_stream>();
    if (lane == nullptr || answer == nullptr) return kernel();
    *answer = lane->rings(true)->at_urgent_mark() ? 1 : 0;
    return 0;
}

long masked_peer_name(socket_entry& ours, int fd, sockaddr* address, socklen_t* length) noexcept {
    const std::lock_guard guard{ours};
    if (!on_tcp::masks_ending(ours) || ours.fate.is_reset() || ours.outgoing.is_shut_down) return -ENOTCONN;
    // Unlike getpeername, SO_PEERNAME still answers after a reset; but only for a buffer that is not too
    // long.
    socket_address peer;
    if (sys::call(SYS_getsockname, fd, &peer.any, &peer.length) < 0 ||
        sys::call(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERNAME, &peer.any, &peer.length) < 0) {
        return -ENOTCONN;
    }
    if (address == nullptr || length == nullptr) return -EFAULT;
    std::memcpy(address, &peer.any, std::min(*length, peer.length));
    *length = peer.length;
    return 0;
}

long shut_down(socket_entry& ours, int fd, int how, kernel_call kernel) noexcept {
    const bool receiving = how == SHUT_RD || how == SHUT_RDWR;
    const bool sending = how == SHUT_WR || how == SHUT_RDWR;
    const std::lock_guard guard{ours};
    if (ours.as<option_wait>() != nullptr) announcement::finish_connecting_alone(ours);
    const bool was_sending = !ours.outgoing.is_shut_down;
    if (!ours.is_connected() || (!receiving && !sending)) return kernel();
    ours.incoming.is_shut_down = ours.incoming.is_shut_down || receiving;
    ours.outgoing.is_shut_down = ours.outgoing.is_shut_down || sending;
    const directions put_off = ours.lanes()->shut_down({receiving, sending});
    ours.wake();
    const directions now{receiving && !put_off.receiving, sending && !put_off.sending};
    if (!now.receiving && !now.sending) return 0;
    const bool is_whole = now.receiving == receiving && now.sending == sending;
    const long result = is_whole ? kernel() : sys::call(SYS_shutdown, fd, now.sending ? SHUT_WR : SHUT_RD);
    kernel_pace::stir();
    const bool is_half_closed =
        result == -ENOTCONN && was_sending && on_tcp::masks_ending(ours) && !ours.fate.is_reset();
    return is_half_closed ? 0 : result;
}

void status_flags_changed(socket_entry& ours, int changed, int flags) noexcept {
    if ((changed & flags & O_ASYNC) != 0) escape::socket(ours, diag::reason::async_signal, "O_ASYNC");
    const std::lock_guard guard{ours};
    ours.forget_options((changed & O_NONBLOCK) != 0 ? std::optional{(flags & O_NONBLOCK) != 0}
                                                    : std::nullopt);
}

}  // namespace usersmc::io
