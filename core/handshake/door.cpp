#include "core/handshake/door.hpp"

#include <dirent.h>
#include <sched.h>
#include <sys/un.h>

#include <charconv>
#include <cstring>

#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"

namespace usersmc {
namespace {

constexpr std::string_view prefix = "p.";

[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_in_run_directory = false;
// The owner's pid above its token, or 0. One word, so that exit needs no lock.
constinit std::atomic<std::uint64_t> own_entry{0};

fixed_text<15> name_of(process_token token) noexcept {
    return fixed_text<15>::of(prefix, token);
}

void remove(process_token token) noexcept {
    const descriptor_guard guard;
    sys::call(SYS_unlinkat, config::run_directory::fd(), name_of(token).c_str(), 0);
}

long call_with_path(long call, int socket, process_token token) noexcept {
    fixed_text<sizeof(sockaddr_un::sun_path) - 1> path;
    if (!is_in_run_directory) path << "/proc/thread-self/fd/" << config::run_directory::fd() << '/';
    path << name_of(token);
    sockaddr_un address{.sun_family = AF_UNIX};
    path.view().copy(address.sun_path, path.size());
    return sys::call(call, socket, &address, sizeof address);
}

hidden_fd new_socket() noexcept {
    return hidden_fd::open(
        [] { return sys::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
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
            door::remove_if_stale(token);
        }
    }
}

}  // namespace

door::door() : socket_{new_socket()} {
    if (!socket_) throw setup_failure{diag::reason::no_descriptors, "none for the Unix socket"};
    sweep();
    const auto token = board::claim_token();
    if (!token) throw setup_failure{diag::reason::run_directory_unusable, "its board cannot be locked"};
    token_ = *token;
    remove(token_);
    const long bound = call_with_path(SYS_bind, fd(), token_);
    if (bound < 0 || sys::call(SYS_listen, fd(), SOMAXCONN) < 0) {
        board::release_token(token_);
        throw setup_failure{diag::reason::run_directory_unusable, config::error_text(bound)};
    }
    // Who may connect is decided by the outer directory.
    sys::call(SYS_fchmodat, config::run_directory::fd(), name_of(token_).c_str(), 0666);
    own_entry.store(static_cast<std::uint64_t>(sys::getpid()) << 32 | token_);
}

door::~door() {
    remove_own();
    board::release_token(token_);
}

void door::enter_run_directory() noexcept {
    is_in_run_directory =
        sys::call(SYS_unshare, CLONE_FS) == 0 && sys::call(SYS_fchdir, config::run_directory::fd()) == 0;
}

void door::remove_if_stale(process_token token) noexcept {
    if (!board::is_claimed(token)) remove(token);
}

void door::remove_own() noexcept {
    const std::uint64_t entry = own_entry.load();
    if (entry == 0 || entry >> 32 != static_cast<std::uint64_t>(sys::getpid())) return;
    own_entry.store(0);
    remove(static_cast<process_token>(entry));
}

hidden_fd door::accept(long& error) const noexcept {
    return hidden_fd::open(
        [&] { return error = sys::call(SYS_accept4, fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
}

hidden_fd door::dial(process_token token, long& error) noexcept {
    hidden_fd socket = new_socket();
    error = socket ? call_with_path(SYS_connect, socket.get(), token) : -EMFILE;
    if (error < 0) socket.reset();
    return socket;
}

}  // namespace usersmc
