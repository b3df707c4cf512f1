#include "preload/routes/survey.hpp"

#include <sys/epoll.h>
#include <sys/stat.h>

#include "base/immortal.hpp"
#include "core/control/bells.hpp"
#include "core/engine/table/table.hpp"
#include "core/negotiate/lookout.hpp"
#include "preload/routes/async_io.hpp"
#include "preload/routes/inheritance.hpp"
#include "preload/routes/proc_file.hpp"
#include "preload/routes/unseen_waits.hpp"

namespace usersmc::survey {
namespace {

/// Holds one kind of search to a share of a CPU, however many descriptors, mappings or threads there are.
class allowance {
public:
    template <class Search>
    void spend_on(Search search) noexcept {
        const instant now = clock_now();
        if (repaid_at_ - now > burst * share) return;
        const duration before = cpu_time();
        search();
        repaid_at_ = std::max(repaid_at_, now) + (cpu_time() - before) * share;
    }

private:
    static constexpr int share = 400;
    static constexpr duration burst = 2ms;

    static duration cpu_time() noexcept {
        timespec time{};
        sys::call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
        return from_timespec(time);
    }

    instant repaid_at_{};
};

/// The control thread's alone.
struct survey_state {
    allowance for_descriptors;
    allowance for_mappings;
    allowance for_sets;
    allowance for_threads;
    /// Since when there has been an epoll set whose members cannot be told.
    instant opaque_set_since = never;
    proc_file mappings;
};
constinit immortal<survey_state> surveyed;

/// Listing the descriptors, or the members of a set, takes the kernel a microsecond for each.
bool has_many_sockets() noexcept {
    return table.next(1024) >= 0;
}

/// Asks no file server.
std::optional<struct statx> identity_of(int fd) noexcept {
    struct statx status {};
    if (sys::call(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status) < 0) return {};
    return status;
}

/// Tells rings and epoll sets from other files without /proc.
class descriptor_search {
public:
    /// Returns whether `fd` is open.
    bool examine(int fd) noexcept {
        if (table.find(fd) != nullptr || hidden_fd::is_hidden(fd)) return true;
        const std::optional<struct statx> file = identity_of(fd);
        if (!file) return false;
        if (!bell_ || file->stx_dev_major != bell_->stx_dev_major ||
            file->stx_dev_minor != bell_->stx_dev_minor)
            return true;
        // Epoll sets share one anonymous inode with our bell; a ring has its own.
        if (file->stx_ino != bell_->stx_ino) {
            if (is_ring(fd)) escape::everything_soon(diag::reason::escaped_io_uring, async_io::has_ring);
        } else if (is_epoll_set(fd) && !lookout::may_be_closing_set()) {
            found_opaque_set = !unseen_waits::check_unknown_set(fd) || found_opaque_set;
        }
        return true;
    }

    bool found_opaque_set = false;

private:
    // Neither call changes anything.
    static bool is_ring(int fd) noexcept {
        const long result = sys::call(SYS_io_uring_enter, fd, 0, 0, 0, nullptr, 0);
        return result >= 0 || result == -EBADFD || result == -EEXIST;
    }
    [[nodiscard]] bool is_epoll_set(int fd) const noexcept {
        return sys::call(SYS_epoll_ctl, fd, EPOLL_CTL_DEL, bell_fd_, nullptr) == -ENOENT;
    }

    int bell_fd_ = bells::descriptor(control_bell);
    std::optional<struct statx> bell_ = identity_of(bell_fd_);
};

void search_descriptors(lookout::depth how) noexcept {
    descriptor_search search;
    const bool lists = how == lookout::depth::thorough && !has_many_sockets();
    if (const proc_file listing = lists ? proc_file{"/proc/thread-self/fd"} : proc_file{}) {
        listing.for_each_number([&](int fd) { search.examine(fd); });
    } else {
        // A new descriptor gets the lowest free number, so it is never far above the others.
        constexpr int longest_gap = 16;
        for (int fd = 0, end = longest_gap; fd < end; ++fd) {
            if (search.examine(fd) && !hidden_fd::is_hidden(fd)) end = std::max(end, fd + longest_gap);
            if (fd + 1 == end) end = std::max(end, table.next(end) + 1);
        }
    }
    // A set that libc has only just made is not in the table either.
    instant& since = surveyed->opaque_set_since;
    since = search.found_opaque_set ? std::min(since, clock_now()) : never;
    if (since != never && clock_now() - since > 50ms)
        escape::everything_soon(diag::reason::unseen_wait,
                                "the process has an epoll set that we did not see made");
}

/// An AIO context has no descriptor, and a ring need not keep its own.
void search_mappings() noexcept {
    proc_file& mappings = surveyed->mappings;
    if (!mappings && !mappings.is_denied()) mappings = proc_file{"/proc/thread-self/maps"};
    std::string_view found;
    mappings.for_each_line([&](std::string_view line) {
        if (line.ends_with(" anon_inode:[io_uring]")) found = async_io::has_ring;
        if (line.ends_with(" /[aio] (deleted)")) found = async_io::has_context;
    });
    if (!found.empty()) escape::everything_soon(diag::reason::escaped_io_uring, found);
}

void look_round(lookout::depth how) noexcept {
    if (escape::ban() != diag::reason::none) return;
    survey_state& state = *surveyed;
    state.for_descriptors.spend_on([&] { search_descriptors(how); });
    state.for_mappings.spend_on(search_mappings);
    if (how != lookout::depth::thorough || state.mappings.is_denied()) return;
    state.for_threads.spend_on(unseen_waits::check_threads);
    if (!has_many_sockets() || lookout::has_found_unseen_wait.load())
        state.for_sets.spend_on(unseen_waits::check_known_sets);
}

void close_mappings() noexcept {
    surveyed->mappings = proc_file{};
}

constexpr lookout own_lookout{look_round, close_mappings, inheritance::is_set_held_elsewhere};

}  // namespace

void install() noexcept {
    unseen_waits::prepare();
    process_lookout.store(&own_lookout);
}

}  // namespace usersmc::survey
