#include "core/control/bells.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <bit>

#include "base/immortal.hpp"
#include "base/sys.hpp"

namespace usersmc::bells {
namespace {

constexpr bell_id word_bits = 64;
constexpr bell_id bell_count = 2048;
constexpr std::uint64_t reserved = 1U << futex_bell | 1U << control_bell;

struct doorbell {
    hidden_fd set;
    /// This process's own.
    hidden_fd ringer;
    /// It takes too much of a small share of descriptors to be kept while nobody uses it, so it may be
    /// closed, under the descriptor guard. Set by its owner before anybody can ring it, and never cleared.
    std::atomic<bool> is_dear{false};
    /// A peer holds a ringer. Belongs to the descriptor guard.
    bool is_shared = false;
};

constinit immortal<std::array<doorbell, bell_count>> doorbells;
// Whoever sets a bell's bit owns the bell, and alone may create its descriptors.
constinit std::array<std::atomic<std::uint64_t>, bell_count / word_bits> taken{};

hidden_fd add_ringer(bell_id bell, hidden_fd::kind sort) noexcept {
    // Always readable, so that every write is an edge.
    hidden_fd ringer =
        hidden_fd::open([] { return sys::call(SYS_eventfd2, 1, EFD_CLOEXEC | EFD_NONBLOCK); }, sort);
    epoll_event edge{EPOLLIN | EPOLLET, {}};
    if (sys::call(SYS_epoll_ctl, descriptor(bell), EPOLL_CTL_ADD, ringer.get(), &edge) < 0) ringer.reset();
    return ringer;
}

bool is_beyond_means(bell_id bell) noexcept {
    const hidden_fd::allowance left = hidden_fd::current_allowance();
    return left.spare < left.share && bell > control_bell + left.share / 16;
}

bool open(bell_id bell) noexcept {
    doorbell& made = (*doorbells)[bell];
    if (!made.set) {
        if (is_beyond_means(bell)) made.is_dear.store(true);
        made.set = hidden_fd::open([] { return sys::call(SYS_epoll_create1, EPOLL_CLOEXEC); },
                                   hidden_fd::kind::movable);
    }
    if (!made.ringer) made.ringer = add_ringer(bell, hidden_fd::kind::movable);
    return static_cast<bool>(made.ringer);
}

}  // namespace

std::optional<bell_id> acquire() noexcept {
    for (bell_id word = 0; word < taken.size(); ++word) {
        const std::uint64_t barred = word == 0 ? reserved : 0;
        for (std::uint64_t seen = taken[word].load(); ~(seen | barred) != 0;) {
            const auto bit = static_cast<bell_id>(std::countr_one(seen | barred));
            if (!taken[word].compare_exchange_weak(seen, seen | std::uint64_t{1} << bit)) continue;
            const bell_id bell = word * word_bits + bit;
            if (open(bell)) return bell;
            release(bell);
            return std::nullopt;
        }
    }
    return std::nullopt;
}

void release(bell_id bell) noexcept {
    if (doorbell& unused = (*doorbells)[bell]; unused.is_dear.load(std::memory_order_relaxed)) {
        const descriptor_guard guard;
        if (!unused.is_shared) {
            unused.ringer.reset();
            unused.set.reset();
        }
    }
    taken[bell / word_bits].fetch_and(~(std::uint64_t{1} << bell % word_bits));
}

bool open_control_bell() noexcept {
    return open(control_bell);
}

int descriptor(bell_id bell) noexcept {
    return (*doorbells)[bell].set.get();
}

hidden_fd ringer_for_peer(bell_id bell) noexcept {
    const descriptor_guard guard;
    hidden_fd ringer = add_ringer(bell, hidden_fd::kind::control);
    if (ringer) (*doorbells)[bell].is_shared = true;
    return ringer;
}

void ring(bell_id bell) noexcept {
    const doorbell& rung = (*doorbells)[bell];
    std::optional<descriptor_guard> guard;
    if (rung.is_dear.load(std::memory_order_relaxed)) guard.emplace();
    ring_descriptor(rung.ringer.get());
}

void silence(bell_id bell) noexcept {
    std::array<epoll_event, 32> edges{};
    sys::call(SYS_epoll_pwait, descriptor(bell), edges.data(), edges.size(), 0, nullptr, 0);
}

void ring_descriptor(int fd) noexcept {
    // Adding nothing cannot block, however full a peer has made the counter.
    const std::uint64_t nothing = 0;
    sys::call(SYS_write, fd, &nothing, sizeof nothing);
}

void close_all_in_child() noexcept {
    for (doorbell& each : *doorbells) {
        each.set.reset();
        each.ringer.reset();
        if (each.is_shared) each.is_shared = false;
    }
    for (auto& word : taken) {
        if (word.load() != 0) word.store(0);
    }
}

}  // namespace usersmc::bells
