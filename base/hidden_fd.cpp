#include "base/hidden_fd.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <climits>

#include "base/sys.hpp"

namespace usersmc {
namespace {

constinit mutex guard_lock;
constinit std::atomic<unsigned> guard_epoch{0};  // Changes only under `guard_lock`.
[[gnu::tls_model("initial-exec")]] constinit thread_local int guard_depth = 0;
// The entries of `hidden_fd_owners`. It grows only under the guard, so its holder never sees too few.
constinit std::atomic<long> hidden_count{0};

rlimit open_file_limit() noexcept {
    rlimit limit{};
    sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
    return limit;
}

long share_of(const rlimit& limit) noexcept {
    return static_cast<long>(limit.rlim_cur / 16);
}

bool holds_more_below(const rlimit& limit, long most) noexcept {
    if (hidden_count.load() <= most) return false;
    long count = 0;
    for (int fd = hidden_fd_owners.next(0); fd >= 0 && static_cast<rlim_t>(fd) < limit.rlim_cur;
         fd = hidden_fd_owners.next(fd + 1)) {
        ++count;
    }
    return count > most;
}

void unlist(int fd) noexcept {
    if (hidden_fd_owners.take(fd) != nullptr) hidden_count.fetch_sub(1);
}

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

/// A step that the control plane has begun must not fail for one descriptor, so the end of the share is kept
/// for those that it holds for a moment. The smallest shares cannot spare that, and are overdrawn meanwhile.
long most_below(const rlimit& limit, hidden_fd::kind sort) noexcept {
    const long share = share_of(limit);
    if (share < hidden_fd::least_useful_share) return share;
    // One more is the low number that each descriptor passes through.
    const long lasting = std::max(share - hidden_fd::working_room - 1, hidden_fd::least_useful_share);
    return sort == hidden_fd::kind::control ? lasting + hidden_fd::working_room : lasting;
}

int duplicate_high(int fd, hidden_fd::kind sort) noexcept {
    // The kernel's table is as long as the highest number, and fork copies it.
    constexpr rlim_t ceiling = 16384;
    constexpr rlim_t first_room = 32;
    const rlimit limit = open_file_limit();
    const auto share_is_spent = [&] { return holds_more_below(limit, most_below(limit, sort) - 1); };
    if (limit.rlim_cur < limit.rlim_max && (limit.rlim_cur < ceiling || share_is_spent())) {
        if (const int high = duplicate_above_limit(fd, limit); high >= 0) return high;
    }
    if (share_is_spent()) return -1;
    const rlim_t top = std::min(limit.rlim_cur, ceiling);
    for (rlim_t room = first_room; room <= top / 2; room *= 2) {
        if (const int high = duplicate_from(fd, top - room); high >= 0) return high;
    }
    return -1;
}

int hide(int fd, hidden_fd* owner, hidden_fd::kind sort) noexcept {
    const int high = duplicate_high(fd, sort);
    if (high < 0) return -1;
    // Another library may have closed a lifted descriptor where we could not see it.
    unlist(high);
    if (!hidden_fd_owners.put(high, owner)) {
        sys::close(high);
        return -1;
    }
    hidden_count.fetch_add(1);
    return high;
}

int hide_and_close(int fd, hidden_fd* owner, hidden_fd::kind sort) noexcept {
    if (fd < 0) return -1;
    const int high = hide(fd, owner, sort);
    sys::close(fd);
    return high;
}

// Set before a sleep on `guard_epoch`, and read after each release has changed that.
constinit std::atomic<bool> is_awaited{false};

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
    if (is_awaited.load() && is_awaited.exchange(false))
        sys::call(SYS_futex, &guard_epoch, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void descriptor_guard::await_release(duration limit) noexcept {
    const unsigned held = guard_epoch.load();
    if (held % 2 == 0) return;
    is_awaited.store(true);
    const timespec time = to_timespec(limit);
    sys::call(SYS_futex, &guard_epoch, FUTEX_WAIT_PRIVATE, held, &time);
}

hidden_fd::hidden_fd(int fd, kind sort) noexcept : fd_{hide_and_close(fd, this, sort)}, kind_{sort} {}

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
    unlist(fd);
    sys::close(fd);
}

int hidden_fd::lift(int fd) noexcept {
    return hide_and_close(fd, foreign_owner(), kind::control);
}

void hidden_fd::forget(int fd) noexcept {
    unlist(fd);
}

int hidden_fd::next_hidden(int fd) noexcept {
    return hidden_fd_owners.next(fd);
}

bool hidden_fd::move_away(int fd) noexcept {
    const descriptor_guard guard;
    hidden_fd* owner = hidden_fd_owners.find(fd);
    if (owner == nullptr) return true;
    if (owner == foreign_owner() || owner->kind_ != kind::movable) return false;
    unlist(fd);
    owner->fd_ = hide(fd, owner, kind::movable);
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
        unlist(fd);
        sys::close(fd);
    }
}

void hidden_fd::close_directories(int spared) noexcept {
    const descriptor_guard guard;
    for (int fd = hidden_fd_owners.next(0); fd >= 0; fd = hidden_fd_owners.next(fd + 1)) {
        hidden_fd* owner = hidden_fd_owners.find(fd);
        if (fd == spared || owner == nullptr || owner == foreign_owner()) continue;
        struct stat status {};
        if (sys::call(SYS_fstat, fd, &status) == 0 && S_ISDIR(status.st_mode)) owner->reset();
    }
}

hidden_fd::allowance hidden_fd::current_allowance() noexcept {
    const rlimit limit = open_file_limit();
    const auto above = static_cast<long>(std::min<rlim_t>(limit.rlim_max - limit.rlim_cur, INT_MAX));
    return {share_of(limit), above + share_of(limit) - hidden_count.load()};
}

bool hidden_fd::exceeds_share() noexcept {
    const rlimit limit = open_file_limit();
    return holds_more_below(limit, share_of(limit));
}

}  // namespace usersmc
