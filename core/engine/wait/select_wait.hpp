#pragma once
#include <poll.h>
#include <sys/select.h>

#include <array>
#include <bit>
#include <csignal>

#include "base/clock.hpp"

namespace usersmc {

/// select's three sets, of any size. Only the words that `count` covers are touched.
struct select_sets {
    using word = unsigned long;
    static constexpr int word_bits = 64;
    static constexpr std::array<short, 3> events_of_set{POLLIN, POLLOUT, POLLPRI};

    select_sets(int nfds, fd_set* read, fd_set* write, fd_set* except) noexcept;

    /// Calls `visit(fd, events)` for each descriptor, with poll's events for the sets that it is in.
    template <class Visit>
    void for_each(Visit visit) const {
        for (int base = 0; base < count; base += word_bits) {
            std::array<word, 3> words{};
            for (std::size_t i = 0; i < sets.size(); ++i)
                words[i] = sets[i] == nullptr ? 0 : sets[i][base / word_bits];
            for (word bits = words[0] | words[1] | words[2]; bits != 0; bits &= bits - 1) {
                const int bit = std::countr_zero(bits);
                if (base + bit >= count) return;
                int events = 0;
                for (std::size_t i = 0; i < sets.size(); ++i)
                    events |= (words[i] >> bit & 1) != 0 ? events_of_set[i] : 0;
                visit(base + bit, static_cast<short>(events));
            }
        }
    }

    int count;
    std::array<word*, 3> sets;
};

/// Inside an entry. Returns the count or a negative errno.
long select_with_lanes(const select_sets& wanted, instant deadline, const sigset_t* mask);

}  // namespace usersmc
