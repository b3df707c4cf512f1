#include "core/negotiate/control_socket.hpp"

#include <dirent.h>
#include <sched.h>
#include <sys/un.h>

#include <charconv>
#include <cstring>

#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/control/process_state.hpp"

namespace usersmc {
namespace {

constexpr std::string_view prefix = "p.";

[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_in_run_directory = false;
// The owner's pid above its token, or 0. One word, so that exit needs no lock.
constinit std::atomic<std::uint64_t> own_entry{0};
// These belong to the control thread, or to whoever has paused it.
constinit hidden_fd* const listening = &this_process->meeting_point.listening;
constinit process_token own_token = 0;
constinit bool& is_confined = this_process->meeting_point.is_confined;

fixed_text<15> name_of(process_token token) noexcept {
    return fixed_text<15>::of(prefix, token);
}

void remove(process_token token) noexcept {
    const descriptor_guard guard;
    sys::call(SYS_unlinkat, config::run_directory::fd(), name_of(token).c_str(), 0);
}

long call_with_path(long call, int socket, process_token token) noexcept {
    if (config::run_directory::fd_if_open() < 0) return -ENOENT;
    fixed_text<sizeof(sockaddr_un::sun_path) - 1> path;
    if (!is_in_run_directory) path << "/proc/thread-self/fd/" << config::run_directory::fd() << '/';
    path << name_of(token);
    sockaddr_un address{.sun_family = AF_UNIX};
    path.view().copy(address.sun_path, path.size());
    return sys::call(call, socket, &address, sizeof address);
}

long new_socket() noexcept {
    return sys::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/// Looks at one bufferful of names, so that starting stays cheap among many processes.
void sweep() noexcept {
    alignas(dirent64) std::array<char, 4096> names{};
    const config::brief_file listing{config::run_directory::fd(), ".", O_RDONLY | O_DIRECTORY};
    const long size = sys::call(SYS_getdents64, listing.get(), names.data(), names.size());
    for (long at = 0; at < size;) {
        const auto* entry = reinterpret_cast<const dirent64*>(names.data() + at);
        at += entry->d_reclen;
        const std::string_view name = entry->d_name;
        process_token token = 0;
        if (name.starts_with(prefix) &&
            std::from_chars(name.data() + prefix.size(), name.data() + name.size(), token).ec ==
                std::errc{}) {
            control_socket::remove_if_stale(token);
        }
    }
}

std::optional<setup_failure> start_listening() noexcept {
    if (config::run_directory::is_given_up())
        return setup_failure{diag::reason::run_directory_unusable, "it is outside this process's root"};
    hidden_fd socket = hidden_fd::open(new_socket, hidden_fd::kind::movable);
    if (!socket) return setup_failure{diag::reason::no_descriptors, "none for the Unix socket"};
    sweep();
    const auto token = peer_registry::claim_token();
    if (!token) return setup_failure{diag::reason::run_directory_unusable, "its board cannot be locked"};
    remove(*token);
    const long bound = call_with_path(SYS_bind, socket.get(), *token);
    if (const long result = bound < 0 ? bound : sys::call(SYS_listen, socket.get(), SOMAXCONN); result < 0) {
        peer_registry::release_token(*token);
        return setup_failure{diag::reason::run_directory_unusable, config::error_text(result)};
    }
    // Who may connect is decided by the outer directory.
    sys::call(SYS_fchmodat, config::run_directory::fd(), name_of(*token).c_str(), 0666);
    own_entry.store(static_cast<std::uint64_t>(sys::getpid()) << 32 | *token);
    own_token = *token;
    *listening = std::move(socket);
    return std::nullopt;
}

}  // namespace

control_socket::control_socket() {
    if (!*listening) {
        if (const auto failure = start_listening()) throw setup_failure{*failure};
        return;
    }
    // Listening again gives peers this process's present credentials.
    sys::call(SYS_listen, fd(), SOMAXCONN);
    peer_registry::claim_again(own_token);
    peer_registry::announce_confined(own_token);
}

control_socket::~control_socket() {
    if (is_confined) return;
    remove_own();
    peer_registry::release_token(own_token);
    listening->reset();
}

process_token control_socket::token() noexcept {
    return own_token;
}

int control_socket::fd() noexcept {
    return listening->get();
}

void control_socket::enter_run_directory() noexcept {
    // A working directory of this thread's own would not follow the program's into a jail.
    const int directory = config::run_directory::fd();
    if (directory < 0 || sys::call(SYS_unshare, CLONE_FS) < 0) return;
    is_in_run_directory = sys::call(SYS_fchdir, directory) == 0;
    if (!is_in_run_directory) sys::call(SYS_chdir, "/");
}

void control_socket::prepare_for_confinement() noexcept {
    is_confined = *listening || !start_listening();
    if (is_confined) peer_registry::announce_confined(own_token);
}

void control_socket::remove_if_stale(process_token token) noexcept {
    if (!peer_registry::is_claimed(token)) remove(token);
}

void control_socket::remove_own() noexcept {
    const std::uint64_t entry = own_entry.load();
    if (entry == 0 || entry >> 32 != static_cast<std::uint64_t>(sys::getpid())) return;
    own_entry.store(0);
    remove(static_cast<process_token>(entry));
}

hidden_fd control_socket::accept(long& error) noexcept {
    return hidden_fd::open(
        [&] { return error = sys::call(SYS_accept4, fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
}

hidden_fd control_socket::dial(process_token token, long& error) noexcept {
    hidden_fd socket = hidden_fd::open(new_socket);
    error = socket ? call_with_path(SYS_connect, socket.get(), token) : -EMFILE;
    if (error < 0) socket.reset();
    return socket;
}

void control_socket::leave_message(process_token token, std::span<const std::byte> message) noexcept {
    const config::brief_file socket{new_socket};
    if (socket && call_with_path(SYS_connect, socket.get(), token) == 0)
        sys::call(SYS_sendto, socket.get(), message.data(), message.size(), MSG_NOSIGNAL, nullptr, 0);
}

}  // namespace usersmc
