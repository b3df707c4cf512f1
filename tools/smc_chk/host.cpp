#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/sys.hpp"
#include "core/config/options.hpp"
#include "core/config/run_directory.hpp"
#include "core/config/text.hpp"
#include "core/wire/tcp_option.h"
#include "tools/common/table.hpp"
#include "tools/launch/library.hpp"
#include "tools/smc_chk/checks.hpp"

namespace usersmc::tools {
namespace {

using enum finding::grade;

std::string remedy_of(diag::reason why) {
    return std::string{diag::info_of(why).value().remedy};
}

finding check_kernel(int probe) {
    utsname system{};
    uname(&system);
    const net_cookie net = net_cookie_of(probe);
    if (net == 0)
        return {"kernel", fail, fmt::format("{} has no namespace cookies", system.release),
                "Use Linux 5.14 or later."};
    return {"kernel", ok, fmt::format("{}; this is network namespace {}", system.release, net)};
}

finding check_library() {
    const std::string path = find_library();
    if (!path.empty()) return {"library", ok, path};
    return {"library", fail, fmt::format("{} is missing", library_name), "Install usersmc again."};
}

void check_variables(findings& all) {
    for (const auto& [about, wrong_part] : config::current_complaints()) {
        if (about == nullptr) continue;
        all.push_back({std::string{about->name}, fail, fmt::format("'{}' is not valid", wrong_part.view()),
                       fmt::format("Use {}.", about->valid_values)});
    }
    for (char** entry = environ; *entry != nullptr; ++entry) {
        std::string_view rest = *entry;
        const std::string_view name = config::take_until(rest, "=");
        if (!name.starts_with("SMC_") ||
            std::ranges::count(config::options(), name, &config::option::name) != 0)
            continue;
        all.push_back({std::string{name}, warn, "no such variable", "See smc_run --help for the names."});
    }
    if (config::current().switching == config::switch_policy::never) {
        all.push_back({"SMC_SWITCH", fail, "is never", remedy_of(diag::reason::switch_never)});
    }
}

finding check_run_directory() {
    constexpr double little = 1 << 20;
    const std::string remedy =
        "Repair or remove it, or point SMC_RUNDIR at a writable directory at both ends.";
    const int directory = config::run_directory::fd();
    if (directory < 0) return {"run directory", fail, config::run_directory::problem().c_str(), remedy};
    struct statvfs space {};
    fstatvfs(directory, &space);
    const double free = static_cast<double>(space.f_bavail) * static_cast<double>(space.f_frsize);
    const std::string detail =
        fmt::format("{}, {}B free", config::run_directory::path().view(), abbreviated(free));
    // A tmpfs without a size limit reports no blocks at all.
    if (space.f_blocks == 0 || free >= little) return {"run directory", ok, detail};
    return {"run directory", warn, detail,
            "Free some space there, or smcss and stats will miss connections."};
}

finding check_limit(const char* subject, int resource, rlim_t enough, diag::reason otherwise) {
    rlimit limit{};
    sys::call(SYS_prlimit64, 0, resource, nullptr, &limit);
    const std::string detail = limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur);
    if (limit.rlim_cur >= enough) return {subject, ok, detail};
    return {subject, warn, detail, remedy_of(otherwise)};
}

finding check_tcp_option(int probe) {
    int peer = 0;
    if (sys::get_option(probe, IPPROTO_TCP, usersmc_socket_option, peer) == 0)
        return {"TCP option", ok, "on"};
    return {"TCP option", note, "off, so only peers on this host with untranslated addresses are found",
            "For other hosts, NAT and kernel peers, run smc_option on as root."};
}

}  // namespace

void check_host(findings& all) {
    constexpr rlim_t enough_files = 256;
    constexpr rlim_t enough_threads = 64;
    const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    all.push_back(check_kernel(probe));
    all.push_back(check_library());
    check_variables(all);
    all.push_back(check_run_directory());
    all.push_back(check_limit("open-file limit", RLIMIT_NOFILE, enough_files, diag::reason::no_descriptors));
    all.push_back(check_limit("thread limit", RLIMIT_NPROC, enough_threads, diag::reason::no_control_thread));
    all.push_back(check_tcp_option(probe));
    close(probe);
}

}  // namespace usersmc::tools
