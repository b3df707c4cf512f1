#pragma once
#include <atomic>
#include <cstdint>

#include "base/clock.hpp"
#include "core/socket/peer_hint.hpp"
#include "core/stream/send_stamp.hpp"

namespace usersmc {

/// How one end last waited, in memory that both ends see. Relaxed, since they are only hints.
struct waiting_habits {
    std::atomic<std::int32_t> cpu;
    std::atomic<std::int32_t> leads_trial;
};

/// What a stream whose peer shares our memory has for those who wait.
struct wait_hints {
    /// The peer bumps it and wakes it for `futex_bell`.
    std::atomic<std::uint32_t>& futex;
    waiting_habits& own;
    const waiting_habits& peers;
    /// What a look at the receiving lane reads first, for prefetching.
    const void* incoming;
    /// Spent on waking a sleeping peer. Whoever reads it clears it.
    duration waking_time{};
    /// For the next send, which clears it.
    send_stamp next_stamp;

    peer_hint trade(int cpu, bool leads_trial) const noexcept {
        constexpr auto relaxed = std::memory_order_relaxed;
        // Both ends read this line at every wait, so only a change is stored.
        const auto publish = [](std::atomic<std::int32_t>& hint, std::int32_t value) {
            if (hint.load(relaxed) != value) hint.store(value, relaxed);
        };
        publish(own.cpu, cpu);
        publish(own.leads_trial, leads_trial ? 1 : 0);
        return {.shares_cpu = peers.cpu.load(relaxed) == cpu,
                .leads_trial = peers.leads_trial.load(relaxed) != 0};
    }
};

}  // namespace usersmc
