#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "core/config/settings.hpp"
#include "core/transport/smcr/link/grown_rings.hpp"
#include "core/transport/smcr/link/memory_budget.hpp"
#include "tools/common/rdma_view.hpp"
#include "tools/common/table.hpp"
#include "tools/smc_chk/checks.hpp"

namespace usersmc::tools {
namespace {

namespace fs = std::filesystem;
using enum finding::grade;
using cause = netns::rejection::cause;

struct port_verdict {
    /// The interfaces whose connections it could carry.
    std::set<std::string> serves;
    std::optional<netns::rejection> rejection;
};

std::string remedy_for(cause why) {
    switch (why) {
        case cause::other_namespace:
            return "Move it here with rdma dev set DEV netns NAME, or use rdma system set netns shared.";
        case cause::absent:
            return "Load its driver, or take it out of the table with smc_pnet -d.";
        case cause::other_interface:
        case cause::pnet_id_differs:
            return "Give it and the interface the same PNET ID with smc_pnet -a.";
        case cause::port_down:
            return "Bring its interface up, and check the cable or the subnet manager.";
        case cause::no_gid:
            return "Give its interface an IP address.";
        case cause::objection:
            return "Let this user open the device's node in /dev/infiniband.";
        case cause::transport:
            break;
    }
    return "";
}

std::string node_problem(const netns::rdma_port& port) {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator{"/sys/class/infiniband_verbs", ignored}) {
        std::string device;
        std::ifstream{entry.path() / "ibdev"} >> device;
        if (device != port.device) continue;
        const fs::path node = "/dev/infiniband" / entry.path().filename();
        return access(node.c_str(), R_OK | W_OK) == 0 ? "" : "cannot open " + node.native();
    }
    return "it has no verbs node (module ib_uverbs)";
}

/// Asks for a port as a connection from each address here would.
std::map<std::string, port_verdict> judge_ports(const rdma_view& view) {
    const netns::port_needs needs{.connection_manager = true, .objection = node_problem};
    std::map<std::string, port_verdict> verdicts;
    for (const netns::rdma_port& port : view.seen.ports) verdicts[port.label()];
    for (const netns::interface& interface : view.seen.interfaces) {
        for (const netns::ip_prefix& prefix : interface.addresses) {
            const auto choice =
                netns::choose_first(view.seen, view.pnets, interface.index, prefix.address, needs);
            for (const netns::rejection& one : choice.rejections) {
                // Of several causes, the one that got furthest says most.
                auto& kept = verdicts[one.port].rejection;
                if (!kept || kept->why < one.why) kept = one;
            }
            for (const netns::rdma_port& port : view.seen.ports) {
                const bool fits =
                    std::ranges::count(choice.rejections, port.label(), &netns::rejection::port) == 0;
                if (choice.port && fits) verdicts[port.label()].serves.insert(interface.name);
            }
        }
    }
    return verdicts;
}

finding check_verbs_library() {
    if (void* library = dlopen("libibverbs.so.1", RTLD_LAZY)) {
        dlclose(library);
        return {"libibverbs", ok, "found"};
    }
    return {"libibverbs", warn, "not found", "Install libibverbs1, librdmacm1 and ibverbs-providers."};
}

finding check_locked_memory() {
    constexpr rlim_t enough_connections = 64;
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY || geteuid() == 0) return {"locked-memory limit", ok, "unlimited"};
    const rlim_t connections =
        limit.rlim_cur / (config::current().receive_ring + config::current().send_ring);
    const std::string detail = fmt::format("{}B, the rings of at most {} RDMA connections",
                                           abbreviated(static_cast<double>(limit.rlim_cur)), connections);
    if (connections >= enough_connections) return {"locked-memory limit", ok, detail};
    return {"locked-memory limit", warn, detail, "Raise it (ulimit -l, LimitMEMLOCK=)."};
}

/// What the first stream of a process gets, with one link.
finding check_window() {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const config::settings& settings = config::current();
    const link::memory_budget budget{.cap = settings.memory_cap,
                                     .pin_limit = geteuid() == 0 ? UINT64_MAX : limit.rlim_cur};
    const std::size_t first = budget.afford(std::min(settings.receive_ring, settings.send_ring), 1);
    std::size_t grown = link::largest_grown_ring;
    auto limited_by = diag::window_limit::largest;
    for (; grown > first && budget.forbids_grown(grown, 1) != diag::window_limit::none; grown /= 2)
        limited_by = budget.forbids_grown(grown, 1);
    const std::string detail =
        fmt::format("{} KiB, which can grow to {} KiB (limit: {})", first >> 10, std::max(grown, first) >> 10,
                    diag::name_in(diag::window_limit_names, limited_by));
    if (limited_by == diag::window_limit::largest) return {"RDMA window", ok, detail};
    return {"RDMA window", warn, detail, "For one fast stream, raise that limit to 8 MiB for each link."};
}

}  // namespace

void check_rdma(findings& all) {
    const rdma_view view = rdma_view::of_this_namespace();
    const auto verdicts = judge_ports(view);
    const finding::grade if_unusable = config::current().fabric == config::fabric_choice::rdma ? fail : note;
    if (!view.seen.problem.empty()) {
        all.push_back({"RDMA namespace mode", note, "unknown: " + view.seen.problem});
    } else {
        all.push_back(
            {"RDMA namespace mode", ok,
             view.seen.exclusive ? "exclusive, so other namespaces' devices are hidden" : "shared"});
    }
    for (const auto& [port, verdict] : verdicts) {
        if (!verdict.serves.empty()) {
            all.push_back({port, ok, fmt::format("usable for {}", fmt::join(verdict.serves, ", "))});
        } else if (verdict.rejection) {
            all.push_back(
                {port, warn, "rejected: " + verdict.rejection->text, remedy_for(verdict.rejection->why)});
        } else {
            all.push_back(
                {port, warn, "rejected: no interface here has an address", remedy_for(cause::no_gid)});
        }
    }
    if (std::ranges::all_of(verdicts, [](const auto& entry) { return entry.second.serves.empty(); })) {
        all.push_back({"RDMA", if_unusable, "no usable port, so only shared memory is available"});
    }
    if (view.seen.ports.empty()) return;
    all.push_back(check_verbs_library());
    all.push_back(check_locked_memory());
    all.push_back(check_window());
}

}  // namespace usersmc::tools
