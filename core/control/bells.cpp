#include "core/control/bells.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <bit>
#include <new>

#include "base/sys.hpp"
#include "core/control/process_state.hpp"

namespace usersmc::bells {
namespace {

constexpr bell_id word_bits = 64;
constexpr std::uint64_t reserved = 1U << futex_bell | 1U << control_bell;
using wake_descriptor = process_state::bell_set::bell;

/// Null for one that has never been opened.
wake_descriptor* find(bell_id bell) noexcept {
    auto* group = this_process->bells.groups[bell / word_bits].load();
    return group == nullptr ? nullptr : &(*group)[bell % word_bits];
}

wake_descriptor* find_or_make(bell_id bell) noexcept {
    if (wake_descriptor* known = find(bell)) return known;
    auto* made = new (std::nothrow) std::array<wake_descriptor, word_bits>;
    decltype(made) none = nullptr;
    if (!this_process->bells.groups[bell / word_bits].compare_exchange_strong(none, made)) delete made;
    return find(bell);
}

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
    if (find_or_make(bell) == nullptr) return false;
    wake_descriptor& made = *find(bell);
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
    auto& taken = this_process->bells.taken;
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
    if (wake_descriptor* unused = find(bell); unused != nullptr && unused->is_dear.load()) {
        const descriptor_guard guard;
        if (unused->peers == 0) {
            unused->ringer.reset();
            unused->set.reset();
        }
    }
    this_process->bells.taken[bell / word_bits].fetch_and(~(std::uint64_t{1} << bell % word_bits));
}

bool open_control_bell() noexcept {
    return open(control_bell);
}

int descriptor(bell_id bell) noexcept {
    const wake_descriptor* known = find(bell);
    return known == nullptr ? -1 : known->set.get();
}

hidden_fd ringer_for_peer(bell_id bell) noexcept {
    const descriptor_guard guard;
    hidden_fd ringer = add_ringer(bell, hidden_fd::kind::control);
    if (ringer) ++find(bell)->peers;
    return ringer;
}

void peer_left(bell_id bell) noexcept {
    {
        const descriptor_guard guard;
        if (--find(bell)->peers > 0 || !find(bell)->is_dear.load()) return;
    }
    const std::uint64_t bit = std::uint64_t{1} << bell % word_bits;
    if ((this_process->bells.taken[bell / word_bits].fetch_or(bit) & bit) == 0) release(bell);
}

void ring(bell_id bell) noexcept {
    const wake_descriptor* rung = find(bell);
    if (rung == nullptr) return;
    std::optional<descriptor_guard> guard;
    if (rung->is_dear.load(std::memory_order_relaxed)) guard.emplace();
    ring_descriptor(rung->ringer.get());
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

}  // namespace usersmc::bells
