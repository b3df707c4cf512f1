// Prints the nanoseconds that counters and unattached probes add to one send and one receive on a lane.
#include <sys/sdt.h>

#include <cstdio>
#include <ctime>

#ifdef WITHOUT_PROBES
#undef STAP_PROBE4
#define STAP_PROBE4(...)
#endif

#include "core/diag/connection_report.hpp"
#include "core/diag/process.hpp"

int main() {
    using namespace usersmc;
    constexpr int messages = 20'000'000;
    diag::connection_report report;
    report.begin({}, -1, true);
    const std::clock_t start = std::clock();
    for (int i = 0; i < messages; ++i) {
        std::size_t size = 64;
        // Keeps the compiler from folding the loop into one addition.
        asm volatile("" : "+r"(size) : "r"(&report) : "memory");
        report.sent_on_lane(size);
        report.received_on_lane(size);
    }
    const double nanoseconds = 1e9 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    report.end();
    diag::at_exit();
    std::printf("%f\n", nanoseconds / messages);
}
