#pragma once
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/sys.hpp"

namespace usersmc {

/// A reader-writer lock for data that many threads read all the time and one thread rarely changes. Readers
/// on different threads seldom share a cache line. Sections must be short, and must not nest.
class read_gate {
    struct alignas(64) shard {
        std::atomic<int> readers{0};
    };

public:
    class reading {
    public:
        explicit reading(read_gate& gate) noexcept : shard_{gate.shard_of_this_thread()} {
            for (shard_.readers.fetch_add(1); gate.writing_.load(); shard_.readers.fetch_add(1)) {
                shard_.readers.fetch_sub(1);
                while (gate.writing_.load()) pause();
            }
        }
        ~reading() { shard_.readers.fetch_sub(1); }
        reading(const reading&) = delete;
        reading& operator=(const reading&) = delete;

    private:
        shard& shard_;
    };

    void lock() noexcept {
        writing_.store(true);
        for (const shard& each : shards_) {
            while (each.readers.load() != 0) pause();
        }
    }
    void unlock() noexcept { writing_.store(false); }

private:
    /// Sleeps, because the other side may have a lower real-time priority.
    static void pause() noexcept {
        const long microseconds_20[2] = {0, 20'000};
        sys::call(SYS_nanosleep, microseconds_20, nullptr);
    }

    shard& shard_of_this_thread() noexcept {
        const auto thread = std::bit_cast<std::uintptr_t>(__builtin_thread_pointer());
        return shards_[(thread * 0x9e3779b97f4a7c15) >> 59];
    }

    // A reader counts itself and then loads `writing_`; the writer does the reverse, so one sees the other.
    std::array<shard, 32> shards_{};
    std::atomic<bool> writing_{false};
};

}  // namespace usersmc
