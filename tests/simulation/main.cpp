// Plays seeded programs on a model kernel, with the real engine in between or without it.
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <optional>

#include "tests/simulation/play.hpp"
#include "tests/simulation/programs/ledger.hpp"

namespace usersmc::simulation {
namespace {

constexpr const char* usage =
    "usage: simulation FIRST_SEED COUNT [--tcp] [--trace] [--keep-going] [--plan=SEED] "
    "[--no-fork|exec|stop|kill|memory]...\n";

struct request {
    std::uint64_t first = 0;
    std::uint64_t count = 0;
    bool keeps_going = false;
    std::optional<std::uint64_t> plan;
    unsigned barred = 0;
    std::string directory;
};

std::array<image*, 2> images{};
std::uint64_t current_seed = 0;

bool read_option(std::string_view text, request& into) {
    const auto* barred = std::ranges::find_if(disturbance_names, [&](const char* name) {
        return text.starts_with("--no-") && text.substr(std::strlen("--no-")) == name;
    });
    if (barred != disturbance_names.end())
        return (into.barred |= 1U << (barred - disturbance_names.begin())) != 0;
    if (constexpr std::string_view plan = "--plan="; text.starts_with(plan)) {
        into.plan = std::stoull(std::string{text.substr(plan.size())});
        return true;
    }
    if (text == "--tcp") has_engine = false;
    if (text == "--trace") is_tracing = true;
    if (text == "--keep-going") into.keeps_going = true;
    return text == "--tcp" || text == "--trace" || text == "--keep-going";
}

void on_fault(int number, siginfo_t* about, void* /*context*/) {
    for (image* each : images) {
        if (number == SIGSEGV && each != nullptr && each->admit_write(about->si_addr)) return;
    }
    std::printf("seed %" PRIu64 ": crashed with SIG%s\n", current_seed, sigabbrev_np(number));
    std::fflush(stdout);
    std::signal(number, SIG_DFL);
    std::raise(number);
}

[[noreturn]] void* play_all(void* argument) {
    const auto& asked = *static_cast<const request*>(argument);
    if (has_engine) {
        images = {new image{asked.directory + "libsimulated-client.so"},
                  new image{asked.directory + "libsimulated-server.so"}};
    }
    result sum;
    std::uint64_t played = 0;
    std::uint64_t failed = 0;
    std::uint64_t with_lanes = 0;
    for (; played < asked.count && (failed == 0 || asked.keeps_going); ++played) {
        current_seed = asked.first + played;
        const result one = play(plan{asked.plan.value_or(current_seed), asked.barred}, current_seed, images);
        if (!one.failure.empty()) std::printf("seed %" PRIu64 ": %s\n", current_seed, one.failure.c_str());
        std::fflush(stdout);
        failed += one.failure.empty() ? 0 : 1;
        with_lanes += one.on_lanes > 0 ? 1 : 0;
        sum.received += one.received;
        sum.on_lanes += one.on_lanes;
        sum.turns += one.turns;
    }
    std::printf("seeds=%" PRIu64 " failed=%" PRIu64 " with_lanes=%" PRIu64 " bytes=%" PRIu64
                " on_lanes=%" PRIu64 " turns=%" PRIu64 "\n",
                played, failed, with_lanes, sum.received, sum.on_lanes, sum.turns);
    std::fflush(stdout);
    // The images are in the middle of their last seed, where no destructor may run.
    _exit(failed == 0 ? 0 : 1);
}

/// The engine spreads some locks by the thread pointer, so a replay needs that at a fixed address.
void run_at_fixed_address(request& asked) {
    constexpr std::size_t size = std::size_t{8} << 20;
    void* stack = mmap(reinterpret_cast<void*>(std::uintptr_t{1} << 36), size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, size);
    if (pthread_t only{}; pthread_create(&only, &attributes, play_all, &asked) == 0)
        pthread_join(only, nullptr);
}

}  // namespace
}  // namespace usersmc::simulation

int main(int count, char** words) {
    using namespace usersmc::simulation;
    request asked;
    if (count < 3 ||
        !std::all_of(words + 3, words + count, [&](char* word) { return read_option(word, asked); })) {
        std::fputs(usage, stderr);
        return 2;
    }
    asked.first = std::stoull(words[1]);
    asked.count = std::stoull(words[2]);
    const std::string_view self = words[0];
    asked.directory = self.substr(0, self.rfind('/') + 1);
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    for (const int number : {SIGSEGV, SIGABRT, SIGILL, SIGTRAP}) sigaction(number, &action, nullptr);
    run_at_fixed_address(asked);
    return 2;
}
