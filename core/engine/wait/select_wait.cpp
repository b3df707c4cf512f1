#include "core/engine/wait/select_wait.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"
#include "core/engine/scratch.hpp"
#include "core/engine/wait/poll_wait.hpp"

namespace usersmc {
namespace {

constexpr std::array<short, 3> answers_of_set{POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};

bool is_programs(int fd) noexcept {
    return !hidden_fd::is_hidden(fd) && sys::call(SYS_fcntl, fd, F_GETFD) >= 0;
}

/// Programs pass their open-file limit with ordinary sets, and get away with it because the kernel stops at
/// the size of its table. Our high descriptors have grown that, so the program's own highest is looked for.
int without_empty_tail(int count) noexcept {
    if (count <= FD_SETSIZE || is_programs(count - 1)) return count;
    const int hidden = hidden_fd::next_hidden(0);
    if (hidden < 0) return count;
    constexpr int batch = 256;
    int end = std::min(count, static_cast<int>(std::bit_ceil(static_cast<unsigned>(hidden) + 1)) * 2);
    if (end < count && is_programs(end - 1)) return count;
    for (; end > FD_SETSIZE; end -= batch) {
        std::array<pollfd, batch> probes{};
        for (int i = 0; i < batch; ++i) probes[static_cast<std::size_t>(i)].fd = end - 1 - i;
        timespec none{};
        if (sys::call(SYS_ppoll, probes.data(), probes.size(), &none, nullptr, 0) < 0) return count;
        for (const pollfd& probe : probes) {
            if (probe.revents != POLLNVAL && !hidden_fd::is_hidden(probe.fd))
                return std::max(probe.fd + 1, FD_SETSIZE);
        }
    }
    return FD_SETSIZE;
}

bool answers(const pollfd& entry, std::size_t set) noexcept {
    return (entry.events & select_sets::events_of_set[set]) != 0 &&
           (entry.revents & answers_of_set[set]) != 0;
}

long write_back(const select_sets& wanted, std::span<const pollfd> fds) noexcept {
    long count = 0;
    for (std::size_t set = 0; set < wanted.sets.size(); ++set) {
        select_sets::word* words = wanted.sets[set];
        if (words == nullptr) continue;
        std::fill_n(words, (wanted.count + select_sets::word_bits - 1) / select_sets::word_bits, 0);
        for (const pollfd& entry : fds) {
            if (!answers(entry, set)) continue;
            words[entry.fd / select_sets::word_bits] |= select_sets::word{1}
                                                        << entry.fd % select_sets::word_bits;
            ++count;
        }
    }
    return count;
}

}  // namespace

select_sets::select_sets(int nfds, fd_set* read, fd_set* write, fd_set* except) noexcept
    : count{without_empty_tail(nfds)},
      sets{reinterpret_cast<word*>(read), reinterpret_cast<word*>(write), reinterpret_cast<word*>(except)} {}

long select_with_lanes(const select_sets& wanted, instant deadline, const sigset_t* mask) {
    std::size_t size = 0;
    wanted.for_each([&](int /*fd*/, short /*events*/) { ++size; });
    const scratch<pollfd, 32> storage{size};
    const std::span<pollfd> fds = storage.items();
    if (fds.size() != size) return -ENOMEM;
    size = 0;
    wanted.for_each([&](int fd, short events) {
        if (size < fds.size()) fds[size++] = {fd, events, 0};
    });
    for (;;) {
        const long ready = poll_with_lanes(fds, deadline, mask);
        if (ready < 0) return ready;
        bool has_answer = false;
        for (pollfd& entry : fds) {
            if ((entry.revents & POLLNVAL) != 0) return -EBADF;
            const bool counts = answers(entry, 0) || answers(entry, 1) || answers(entry, 2);
            // poll reports a hang-up that select does not, and would go on doing so.
            if (entry.revents != 0 && !counts) entry.fd = -1;
            has_answer = has_answer || counts;
        }
        if (has_answer || ready == 0) return write_back(wanted, fds);
    }
}

}  // namespace usersmc
