#include "tools/common/scope.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <future>

#include "core/config/files.hpp"
#include "core/config/options.hpp"
#include "tools/common/command_line.hpp"

namespace usersmc::tools {
namespace {

const char* const names_directory = "/run/netns";

net_cookie current_namespace() {
    const int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const net_cookie cookie = net_cookie_of(probe);
    close(probe);
    return cookie;
}

/// On a thread of its own, since the caller may lack the right to come back.
void inside(const std::string& name, const std::function<void()>& body) {
    std::async(std::launch::async, [&] {
        const std::filesystem::path path = std::filesystem::path{names_directory} / name;
        if (setns(config::brief_file{AT_FDCWD, path.c_str(), O_RDONLY}.get(), CLONE_NEWNET) == 0) body();
    }).get();
}

}  // namespace

scope::scope(bool all_namespaces) : all_{all_namespaces}, own_{current_namespace()} {
    for (const auto& [about, wrong_part] : config::current_complaints()) {
        if (about == nullptr || about->name != "SMC_RUNDIR") continue;
        throw usage_error{fmt::format("SMC_RUNDIR is not valid; valid: {}", about->valid_values)};
    }
    if (own_ == 0)
        throw std::runtime_error{"cannot tell network namespaces apart; Linux 5.14 or later is needed"};
    if (!all_) return;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator{names_directory, ignored}) {
        const std::string name = entry.path().filename();
        inside(name, [&] { names_.emplace(current_namespace(), name); });
    }
}

std::string scope::name_of(net_cookie net) const {
    const auto found = names_.find(net);
    return found == names_.end() ? "" : found->second;
}

void scope::visit_each(const std::function<void(net_cookie)>& visit) const {
    visit(own_);
    for (const auto& named : names_) {
        if (named.first != own_) inside(named.second, [&] { visit(named.first); });
    }
}

void scope::add_columns(table& listing) const {
    if (all_) listing.add_columns({{"Net", 0, column::sizing::fit}, {"Netns", 0, column::sizing::fit}});
}

void scope::add_cells(row& cells, net_cookie net) const {
    if (all_) extend(cells, {std::to_string(net), cell(name_of(net))});
}

}  // namespace usersmc::tools
