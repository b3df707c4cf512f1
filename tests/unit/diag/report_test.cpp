#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/diag/connection_report.hpp"
#include "core/diag/process.hpp"
#include "core/diag/sweep.hpp"
#include "tools/common/status_reader.hpp"

using namespace usersmc;
using namespace usersmc::diag;
namespace fs = std::filesystem;

namespace {

/// The settings are read once, so every case shares one run directory and has its own namespace cookie.
struct run_directory {
    std::string path = fs::temp_directory_path() / "usersmc-unit-XXXXXX";
    run_directory() { setenv("SMC_RUNDIR", mkdtemp(path.data()), 1); }
    ~run_directory() {
        at_exit();
        fs::remove_all(path);
    }
} const scratch;

std::vector<tools::process_status> processes() {
    std::vector<tools::process_status> found;
    for (const auto& entry : fs::directory_iterator{scratch.path + "/run"}) {
        if (!entry.path().filename().native().starts_with(status_prefix)) continue;
        const int fd = open(entry.path().c_str(), O_RDONLY);
        found.push_back(tools::parse_status(tools::copy_status(fd)));
        close(fd);
    }
    return found;
}

/// The connections in `net`, in every status file.
std::vector<connection_status> listed(net_cookie net) {
    std::vector<connection_status> found;
    for (const tools::process_status& process : processes()) {
        std::ranges::copy_if(process.connections, std::back_inserter(found),
                             [&](const connection_status& one) { return one.net == net; });
    }
    return found;
}

/// What has been counted in `net`, but for the traffic of open connections.
stats_record counted_in(net_cookie net) {
    stats_record sum;
    std::ifstream{scratch.path + "/run/stats.1." + std::to_string(net) + "." + std::to_string(geteuid())}
        .read(reinterpret_cast<char*>(&sum), sizeof sum);
    auto* vacant = std::ranges::find(sum.fallbacks, 0, &fallback_count::code);
    for (const tools::process_status& process : processes()) {
        for (const counts_status& counts : process.counts) {
            if (counts.net == net) add_counts(sum.counted, counts);
        }
        for (const fallbacks_status& reasons : process.fallbacks) {
            if (reasons.net == net) vacant = std::ranges::copy(reasons.entries, vacant).out;
        }
    }
    return sum;
}

std::uint64_t fallbacks(net_cookie net, reason why) {
    std::uint64_t sum = 0;
    for (const fallback_count& entry : counted_in(net).fallbacks) {
        if (entry.code == code_of(why)) sum += entry.count[0] + entry.count[1];
    }
    return sum;
}

}  // namespace

TEST_CASE("a connection's record follows it, and its totals outlive it") {
    connection_report report;
    report.begin({.net = 1}, 5, true);
    report.sent_on_tcp(10);
    CHECK(verdict_on(listed(1).at(0), false).why == reason::short_lived);
    report.joined(mode::smcd, 9);
    report.switched();
    report.sent_on_lane(8192);
    report.sent_on_lane(8193);
    report.took_back(take_back_cause::fork, 85);
    CHECK(verdict_on(listed(1).at(0), false).transport == mode::smcd);
    report.fell_back(reason::forked, "twice");
    report.fell_back(reason::forked, "twice");
    const connection_status status = listed(1).at(0);
    CHECK(status.moved.smc_tx == 16300);
    CHECK(status.moved.tcp_tx == 95);
    CHECK(status.detail.view() == "twice");
    report.end();
    report.end();

    CHECK(listed(1).empty());
    const totals counted = counted_in(1).counted;
    CHECK(counted.connections == by_role{0, 1});
    CHECK(counted.smcd.smc_tx == 16300);
    CHECK(counted.smcd.sends == size_histogram{1, 1});
    CHECK(counted.smcd.take_backs[static_cast<std::size_t>(take_back_cause::fork)] == 1);
    CHECK(fallbacks(1, reason::forked) == 1);
    CHECK(fallbacks(1, reason::short_lived) == 0);
}

TEST_CASE("a killed child is swept exactly once, and its parent is not") {
    connection_report parents;
    parents.begin({.net = 3}, 5, true);
    before_fork();
    const pid_t child = fork();
    if (child == 0) {
        after_fork_in_child();
        parents.forget();
        parents.begin({.net = 3}, 6, true);
        parents.sent_on_tcp(77);
        raise(SIGKILL);
    }
    after_fork_in_parent();
    REQUIRE(waitpid(child, nullptr, 0) == child);
    CHECK(listed(3).size() == 2);
    sweep();
    sweep();
    REQUIRE(listed(3).size() == 1);
    CHECK(listed(3).front().fd == 5);
    CHECK(counted_in(3).counted.tcp_tx == 77);
    CHECK(counted_in(3).counted.connections == by_role{0, 2});
    parents.end();
}

TEST_CASE("a reader never sees half of a change") {
    const std::array<std::string, 2> details{std::string(120, 'a'), std::string(120, 'b')};
    connection_report report;
    report.begin({.net = 4}, 5, true);
    report.fell_back(reason::forked, details[0], 0);
    std::jthread writer{[&](const std::stop_token& stop) {
        unsigned changes = 0;
        for (std::uint32_t turn = 0; !stop.stop_requested(); turn ^= 1U) {
            report.fell_back(reason::forked, details.at(turn), turn);
            // A record that never rests would never be listed.
            if (++changes % 1001 == 0) std::this_thread::sleep_for(std::chrono::microseconds{20});
        }
        report.end();
    }};
    for (int seen = 0; seen < 100;) {
        for (const connection_status& one : listed(4)) {
            REQUIRE(one.detail.view() == details.at(one.peer_code));
            ++seen;
        }
    }
}

TEST_CASE("records keep their places while the file grows") {
    std::vector<connection_report> reports(3000);
    for (std::size_t i = 0; i < reports.size(); ++i) reports[i].begin({.net = 2}, static_cast<int>(i), false);
    for (std::size_t i = 0; i < reports.size(); ++i) reports[i].received_on_tcp(i);
    const auto found = listed(2);
    CHECK(found.size() == reports.size());
    CHECK(std::ranges::all_of(
        found, [](const auto& one) { return one.moved.tcp_rx == static_cast<unsigned>(one.fd); }));
    for (connection_report& report : reports) report.end();
    CHECK(fallbacks(2, reason::short_lived) == reports.size());
}
