#include "core/control/bells.hpp"

#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <bit>

#include "base/hidden_fd.hpp"
#include "base/immortal.hpp"
#include "base/sys.hpp"

namespace usersmc::bells {
namespace {

constexpr bell_id word_bits = 64;
constexpr bell_id bell_count = 4096;
constexpr std::uint64_t reserved = 1U << futex_bell | 1U << control_bell;

constinit immortal<std::array<hidden_fd, bell_count>> descriptors;
// Whoever sets a bell's bit owns the bell, and alone may create its descriptor.
constinit std::array<std::atomic<std::uint64_t>, bell_count / word_bits> taken{};

bool open(bell_id bell) noexcept {
    hidden_fd& fd = (*descriptors)[bell];
    if (!fd) {
        fd = hidden_fd::open([] { return sys::call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK); },
                             hidden_fd::kind::movable);
    }
    return static_cast<bool>(fd);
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
    taken[bell / word_bits].fetch_and(~(std::uint64_t{1} << bell % word_bits));
}

bool open_control_bell() noexcept {
    return open(control_bell);
}

int descriptor(bell_id bell) noexcept {
    return (*descriptors)[bell].get();
}

void ring(bell_id bell) noexcept {
    ring_descriptor(descriptor(bell));
}

void silence(bell_id bell) noexcept {
    std::uint64_t count = 0;
    sys::call(SYS_read, descriptor(bell), &count, sizeof count);
}

void ring_descriptor(int fd) noexcept {
    const std::uint64_t one = 1;
    sys::call(SYS_write, fd, &one, sizeof one);
}

void close_all_in_child() noexcept {
    for (hidden_fd& fd : *descriptors) fd.reset();
    for (auto& word : taken) {
        if (word.load() != 0) word.store(0);
    }
}

}  // namespace usersmc::bells
