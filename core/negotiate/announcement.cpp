#include "core/negotiate/announcement.hpp"

#include <linux/tcp.h>
#include <sys/stat.h>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"
#include "core/config/run_directory.hpp"
#include "core/connection/option_wait.hpp"
#include "core/connection/prospects.hpp"
#include "core/diag/log.hpp"
#include "core/inband/dialogue.hpp"
#include "core/negotiate/discovery.hpp"
#include "core/wire/tcp_option.h"

namespace usersmc::announcement {
namespace {

using diag::reason;

enum class presence : std::uint8_t { unknown, attached, missing };

// Hints, which order nothing: threads that race only repeat a system call.
constinit std::atomic<presence> programs{presence::unknown};
constinit std::atomic<bool> has_marked{false};
constinit std::atomic<unsigned> own_domain{0};

/// Nothing if the programs are not attached.
std::optional<int> ask_peer(int socket) noexcept {
    int peer = usersmc_peer_plain;
    if (programs.load() == presence::missing) return std::nullopt;
    const long result = sys::get_option(socket, IPPROTO_TCP, usersmc_socket_option, peer);
    if (result == 0) {
        programs.store(presence::attached);
        return peer;
    }
    // Once they have been seen, this may be only a socket from another cgroup.
    presence never_seen = presence::unknown;
    programs.compare_exchange_strong(never_seen, presence::missing);
    return std::nullopt;
}

unsigned domain() noexcept {
    if (config::current().fabric == config::fabric_choice::rdma) return 0;
    if (own_domain.load() != 0) return own_domain.load();
    const descriptor_guard guard;
    struct stat directory {};
    if (sys::call(SYS_fstat, config::run_directory::fd(), &directory) != 0) return 0;
    own_domain.store(
        static_cast<unsigned>((directory.st_ino + (directory.st_dev << 32U)) * 0x9e3779b97f4a7c15 >> 32U) |
        1U);
    return own_domain.load();
}

bool is_set(int socket, int tcp_option) noexcept {
    int value = 0;
    return sys::get_option(socket, IPPROTO_TCP, tcp_option, value) == 0 && value != 0;
}

/// `conflicting` is a TCP option that rules ours out.
void mark(int socket, int conflicting) noexcept {
    if (config::current().switching == config::switch_policy::never) return;
    if (programs.load() != presence::attached && !ask_peer(socket)) return;
    if (is_set(socket, conflicting)) return;
    const usersmc_option_request request{
        config::current().kernel_peers ? usersmc_mode_kernel_too : usersmc_mode_on, domain()};
    if (sys::set_option(socket, IPPROTO_TCP, usersmc_socket_option, request) == 0) has_marked.store(true);
}

/// After `smc_option off`, a kernel's Proposal may still be waiting in an accepted socket.
bool has_proposal(connection& ours) noexcept {
    if (ours.socket.is_client() || !config::current().kernel_peers || ours.socket.unread() == 0) return false;
    std::array<std::byte, clc::header_size> header{};
    const iovec part{header.data(), header.size()};
    io_cursor into{&part, header.size()};
    return ours.socket.receive(into, true) > 0 && clc::message_length(header).has_value();
}

/// A client that has sent or closed has stopped waiting for a greeting, and an old one is about to.
bool is_too_late_to_greet(connection& ours) noexcept {
    tcp_info info{};
    sys::get_option(ours.socket.fd(), IPPROTO_TCP, TCP_INFO, info);
    return std::chrono::milliseconds{info.tcpi_last_data_recv} >= inband::greeting_age_limit ||
           ours.socket.unread() > 0 || ours.socket.ended();
}

void stay_on_tcp(connection& ours, reason why, std::string_view detail) noexcept {
    ours.decline_remote(why, detail);
    ours.on(event::came_to_rest{});
}

void follow_up(connection& ours) noexcept {
    if (!has_marked.load()) return;
    const std::optional<int> told = ask_peer(ours.socket.fd());
    const int peer = told ? *told : has_proposal(ours) ? usersmc_peer_kernel : usersmc_peer_plain;
    if (peer == usersmc_peer_mirror) {
        stay_on_tcp(ours, reason::peer_no_smc, "the server only mirrored our TCP option");
    } else if (peer == usersmc_peer_kernel_ignored) {
        stay_on_tcp(ours, reason::kernel_peer, "the client's SMC option was left unanswered");
    } else if (peer == usersmc_peer_usersmc && !ours.socket.is_client() && is_too_late_to_greet(ours)) {
        stay_on_tcp(ours, reason::accepted_late, "the client had stopped waiting for the CLC exchange");
    } else if (peer == usersmc_peer_usersmc || peer == usersmc_peer_kernel) {
        ours.on(event::met_by_option{peer == usersmc_peer_kernel});
        if (!ours.is<state::in_clc>()) return;
        if (ours.pinned_for != reason::none) {
            ours.on(event::declined{ours.pinned_for, "before the CLC exchange"});
        } else if (peer == usersmc_peer_kernel && !config::current().kernel_peers) {
            ours.on(event::declined{reason::kernel_peer, "the peer's SMC option is not usersmc's"});
        } else if (peer == usersmc_peer_kernel && diag::off_switch::refresh()) {
            ours.on(event::declined{reason::switched_off, "smc_switch never"});
        }
    }
}

/// A plain program would read the Proposal. Connections cannot be put back, so those ahead of it go too.
void reset_queued_kernel_peers(connection& listener) noexcept {
    const kernel_socket& socket = listener.socket;
    while (ask_peer(socket.fd()) == usersmc_peer_kernel && (socket.events(POLLIN) & POLLIN) != 0) {
        const descriptor_guard guard;
        const auto queued =
            static_cast<int>(sys::call(SYS_accept4, socket.fd(), nullptr, nullptr, SOCK_CLOEXEC));
        if (queued < 0) return;
        ask_peer(queued);
        kernel_socket{queued}.reset_on_close();
        sys::close(queued);
        diag::log(diag::level::error, "reset", listener.ends.net, to_text(listener.ends.local),
                  ": the listener was handed on with a kernel peer's Proposal in its queue");
    }
}

}  // namespace

void mark_client(connection& ours) noexcept {
    const bool may_ask = ours.is<state::unconnected>() && ours.pinned_for == reason::none;
    if (may_ask) mark(ours.socket.fd(), TCP_FASTOPEN_CONNECT);
}

// With TCP_DEFER_ACCEPT the server would wait for the client's bytes, and the client for its greeting.
void mark_listener(connection& ours) noexcept {
    if (ours.pinned_for == reason::none) mark(ours.socket.fd(), TCP_DEFER_ACCEPT);
}

void unmark(connection& ours) noexcept {
    if (!has_marked.load() || ours.is_connected()) return;
    sys::set_option(ours.socket.fd(), IPPROTO_TCP, usersmc_socket_option, usersmc_option_request{});
}

void before_escape(connection& ours) noexcept {
    unmark(ours);
    if (has_marked.load() && ours.is<state::listening>()) reset_queued_kernel_peers(ours);
    if (ours.as<option_wait>() != nullptr) finish_connecting(ours);
}

void establish(connection& ours, const flow& ends, bool is_client) noexcept {
    ours.on(event::established{ends, is_client});
    if (ours.is<state::dormant>()) discovery::classify(ours);
    discovery::tell_peer(ours);
    follow_up(ours);
}

void finish_connecting(connection& ours) noexcept {
    const int fd = ours.socket.fd();
    // Asked first: a connection that is made in between must not be taken for one that has failed.
    const bool is_pending = has_marked.load() && ask_peer(fd) == usersmc_peer_pending;
    const std::optional<endpoint> peer = endpoint::peer_of(fd);
    const std::optional<endpoint> local = peer ? endpoint::local_of(fd) : std::nullopt;
    if (local) return establish(ours, {net_cookie_of(fd), *local, *peer}, true);
    ours.on(event::began_connecting{is_pending});
}

void finish_connecting_alone(connection& ours) noexcept {
    finish_connecting(ours);
    if (ours.is<state::in_clc>() && prospects::has_no_way_back(ours) && ours.upgrade.has_blind_watcher()) {
        ours.on(event::declined{reason::nested_epoll, "an epoll set that holds it is out of our sight"});
    }
}

}  // namespace usersmc::announcement
