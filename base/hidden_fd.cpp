#include "base/hidden_fd.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/sys.hpp"

namespace usersmc {
namespace {

constinit mutex guard_lock;
constinit std::atomic<unsigned> guard_epoch{0};  // Changes only under `guard_lock`.
[[gnu::tls_model("initial-exec")]] constinit thread_local int guard_depth = 0;

/// Stands in `hidden_fd_owners` for descriptors that another library owns.
hidden_fd* foreign_owner() noexcept {
    alignas(hidden_fd) static constinit std::byte marker[sizeof(hidden_fd)]{};
    return reinterpret_cast<hidden_fd*>(marker);
}

int duplicate_from(int fd, rlim_t lowest) noexcept {
    return static_cast<int>(sys::call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest));
}

/// Numbers above the soft limit cost the program nothing, and it can never ask for one.
int duplicate_above_limit(int fd, const rlimit& limit) noexcept {
    const rlimit raised{limit.rlim_max, limit.rlim_max};
    if (sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, &raised, nullptr) < 0) return -1;
    const int high = duplicate_from(fd, limit.rlim_cur);
    sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit, nullptr);
    return high;
}

int duplicate_high(int fd) noexcept {
    // The kernel's table is as long as the highest number, and fork copies it.
    constexpr rlim_t ceiling = 16384;
    constexpr rlim_t first_room = 32;
    rlimit limit{};
    if (sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit) < 0) return -1;
    if (limit.rlim_cur < ceiling && limit.rlim_cur < limit.rlim_max) {
        if (const int high = duplicate_above_limit(fd, limit); high >= 0) return high;
    }
    const rlim_t top = std::min(limit.rlim_cur, ceiling);
    for (rlim_t room = first_room; room <= top / 2; room *= 2) {
        if (const int high = duplicate_from(fd, top - room); high >= 0) return high;
    }
    return -1;
}

int hide(int fd, hidden_fd* owner) noexcept {
    const int high = duplicate_high(fd);
    if (high < 0 || hidden_fd_owners.put(high, owner)) return high;
    sys::close(high);
    return -1;
}

int hide_and_close(int fd, hidden_fd* owner) noexcept {
    if (fd < 0) return -1;
    const int high = hide(fd, owner);
    sys::close(fd);
    return high;
}

}  // namespace

descriptor_guard::descriptor_guard() noexcept {
    if (guard_depth++ != 0) return;
    guard_lock.lock();
    guard_epoch.fetch_add(1);
}

unsigned descriptor_guard::epoch() noexcept {
    return guard_epoch.load();
}

descriptor_guard::~descriptor_guard() {
    if (--guard_depth != 0) return;
    guard_epoch.fetch_add(1);
    guard_lock.unlock();
}

hidden_fd::hidden_fd(int fd, kind sort) noexcept : fd_{hide_and_close(fd, this)}, kind_{sort} {}

hidden_fd& hidden_fd::operator=(hidden_fd&& other) noexcept {
    if (this == &other) return *this;
    reset();
    if (!other) return *this;
    const descriptor_guard guard;
    kind_ = other.kind_;
    fd_ = other.fd_.exchange(-1);
    hidden_fd_owners.put(get(), this);
    return *this;
}

void hidden_fd::reset() noexcept {
    if (get() < 0) return;
    const descriptor_guard guard;
    const int fd = fd_.exchange(-1);
    hidden_fd_owners.take(fd);
    sys::close(fd);
}

int hidden_fd::lift(int fd) noexcept {
    return hide_and_close(fd, foreign_owner());
}

void hidden_fd::forget(int fd) noexcept {
    hidden_fd_owners.take(fd);
}

int hidden_fd::next_hidden(int fd) noexcept {
    return hidden_fd_owners.next(fd);
}

bool hidden_fd::move_away(int fd) noexcept {
    const descriptor_guard guard;
    hidden_fd* owner = hidden_fd_owners.find(fd);
    if (owner == nullptr) return true;
    if (owner == foreign_owner() || owner->kind_ != kind::movable) return false;
    owner->fd_ = hide(fd, owner);
    hidden_fd_owners.take(fd);
    sys::close(fd);
    return true;
}

void hidden_fd::close_control_descriptors() noexcept {
    for (int fd = hidden_fd_owners.next(0); fd >= 0; fd = hidden_fd_owners.next(fd + 1)) {
        hidden_fd* owner = hidden_fd_owners.find(fd);
        if (owner != foreign_owner()) {
            if (owner->kind_ == kind::movable) continue;
            owner->fd_ = -1;
        }
        hidden_fd_owners.take(fd);
        sys::close(fd);
    }
}

}  // namespace usersmc
