// The machine's limits between two cores: a cache line's one-way time, and a ring with a copy at each end.
// usage: bare_limits first=CPU second=CPU milliseconds=N
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include "base/sys.hpp"
#include "tests/native/program.hpp"

namespace {
using namespace testing;

/// Written by one thread with release, so that its reader also sees the bytes it covers.
struct alignas(128) cursor {
    std::atomic<std::uint64_t> value{0};

    void publish(std::uint64_t next) { value.store(next, std::memory_order_release); }
    /// False once the writer has finished.
    [[nodiscard]] bool await(std::uint64_t least) const {
        std::uint64_t seen = 0;
        while ((seen = value.load(std::memory_order_acquire)) < least) usersmc::sys::relax();
        return seen != finished;
    }
    static constexpr std::uint64_t finished = UINT64_MAX;
};

void pin(long cpu) {
    cpu_set_t set{};
    CPU_SET(cpu, &set);
    checked(sched_setaffinity(0, sizeof set, &set), "sched_setaffinity");
}

/// Rounds a second. Round n is `lead(n)` here and `follow(n)` on the other core, with at most `window` of
/// them unanswered.
template <class Lead, class Follow>
double rounds_a_second(const arguments& given, std::uint64_t window, Lead lead, Follow follow) {
    cursor led;
    cursor followed;
    std::thread other{[&] {
        pin(given.number("second", 1));
        for (std::uint64_t round = 0; led.await(round + 1); followed.publish(++round)) follow(round);
    }};
    pin(given.number("first", 0));
    const std::int64_t start = now();
    const std::int64_t end = start + given.number("milliseconds", 500) * 1'000'000;
    std::uint64_t round = 0;
    while (round % 1024 != 0 || now() < end) {
        lead(round);
        led.publish(++round);
        if (round >= window && !followed.await(round - window + 1)) break;
    }
    const std::int64_t elapsed = now() - start;
    led.publish(cursor::finished);
    other.join();
    return static_cast<double>(round) * second / static_cast<double>(elapsed);
}

/// The library's ring size and iperf3's buffer size.
double ring_bytes_a_second(const arguments& given) {
    constexpr std::size_t chunk = 16 << 10;
    constexpr std::size_t chunks = 8;
    struct alignas(4096) buffer {
        std::array<char, chunk * chunks> bytes{};
        char* at(std::uint64_t round) { return bytes.data() + round % chunks * chunk; }
    };
    std::vector<buffer> buffers(3);
    const auto copy = [&](std::size_t from) {
        return [&buffers, from](std::uint64_t round) {
            std::memcpy(buffers[from + 1].at(round), buffers[from].at(round), chunk);
        };
    };
    return rounds_a_second(given, chunks, copy(0), copy(1)) * chunk;
}

}  // namespace

int main(int, char** argv) {
    const arguments given{argv};
    const auto nothing = [](std::uint64_t) {};
    const double one_way = 1e6 / rounds_a_second(given, 1, nothing, nothing) / 2;
    std::printf("{\"median\": %.4f, \"gbits\": %.2f}\n", one_way, ring_bytes_a_second(given) * 8 / 1e9);
}
