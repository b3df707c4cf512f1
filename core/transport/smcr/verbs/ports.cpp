#include "core/transport/smcr/verbs/ports.hpp"

#include <linux/capability.h>
#include <sys/resource.h>

#include "base/sys.hpp"
#include "core/config/pnet_store.hpp"
#include "core/config/settings.hpp"
#include "core/transport/smcr/cm/managed_pair.hpp"
#include "core/transport/smcr/verbs/queue_pair.hpp"

namespace usersmc::verbs {
namespace {

std::uint64_t memlock_limit() noexcept {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> held{};
    const bool exempt = sys::call(SYS_capget, &header, held.data()) == 0 &&
                        (held[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
    rlimit limit{};
    if (exempt || sys::call(SYS_prlimit64, 0, RLIMIT_MEMLOCK, nullptr, &limit) != 0) return UINT64_MAX;
    return limit.rlim_cur;
}

}  // namespace

ports::ports(reactor& loop, std::function<void(net_cookie, bool)> on_change)
    : loop_{loop},
      on_change_{std::move(on_change)},
      budget_{.send_size = config::current().send_ring,
              .receive_size = config::current().receive_ring,
              .cap = config::current().memory_cap},
      forget_probed_{loop, [this] { probed_.clear(); }} {}

ports::view* ports::view_of(net_cookie net) {
    if (const auto known = namespaces_.find(net); known != namespaces_.end()) return &known->second;
    auto source = netns::kernel_devices();
    if (source->net() != net) return nullptr;
    view& made = namespaces_.try_emplace(net, std::move(source)).first->second;
    if (made.table.fd() >= 0) {
        made.watch.emplace(loop_, made.table.fd(),
                           [this, net, &made] { announce(net, made.table.update(), false); });
    }
    return &made;
}

void ports::announce(net_cookie net, const std::vector<netns::port_change>& changes, bool regardless) {
    const auto gain = [](const netns::port_change& change) {
        return change.port.active && change.what != netns::port_change::kind::removed;
    };
    if (const auto& connector = namespaces_.at(net).connector; connector && !changes.empty()) {
        connector->forget_dead_devices();
    }
    if (regardless || !changes.empty()) on_change_(net, std::any_of(changes.begin(), changes.end(), gain));
}

std::optional<netns::usable_port> ports::choose(const flow& ends, netns::port_needs needs,
                                                link::refusal& why_not) {
    view* seen = view_of(ends.net);
    if (seen == nullptr) {
        why_not = {diag::reason::no_smcr_device,
                   "the socket is of another namespace than the process, so its devices cannot be listed"};
        return std::nullopt;
    }
    announce(ends.net, seen->table.update(), false);
    needs.objection = [this](const netns::rdma_port& port) { return objection_to(port); };
    netns::choice chosen = seen->table.choose(ends, config::load_pnet_table(ends.net).table, needs);
    if (!chosen.port) why_not = {diag::reason::no_smcr_device, chosen.explain()};
    return std::move(chosen.port);
}

std::optional<netns::usable_port> ports::alternate_to(net_cookie net, const netns::usable_port& used) {
    const netns::port_needs needs{
        .objection = [this](const netns::rdma_port& port) { return objection_to(port); }};
    return netns::choose_alternate(table(net).current(), config::load_pnet_table(net).table, used, needs)
        .port;
}

wire::bounded_list<wire::gid, 8> ports::gids_beside(net_cookie net, const netns::usable_port& used) {
    wire::bounded_list<wire::gid, 8> gids;
    if (fault_of(net, used).empty()) gids.push_back(used.address.bytes);
    if (const auto other = alternate_to(net, used)) gids.push_back(other->address.bytes);
    return gids;
}

std::string_view ports::fault_of(net_cookie net, const netns::usable_port& used) const {
    for (const netns::rdma_port& port : namespaces_.at(net).table.current().ports) {
        if (!port.is(used.port)) continue;
        if (!port.active) return "the port is down";
        const auto same = [&](const netns::gid_entry& gid) {
            return gid.index == used.gid.index && gid.value == used.gid.value;
        };
        // An iWARP or InfiniBand port keeps its GID when it loses an address.
        if (port.kind != netns::transport::roce &&
            namespaces_.at(net).table.current().owner_of(used.address) == nullptr) {
            return "the port has lost the link's address";
        }
        return std::any_of(port.gids.begin(), port.gids.end(), same) ? ""
                                                                     : "the port has lost the link's GID";
    }
    return "the device has left the namespace";
}

std::string ports::objection_to(const netns::rdma_port& port) {
    budget_.pin_limit = memlock_limit();
    const std::uint64_t least = queue_pair::own_memory() + 2 * link::memory_budget::least_ring;
    if (budget_.pin_limit < least) {
        return "memlock limit: " + std::to_string(budget_.pin_limit) + " bytes, and a link needs " +
               std::to_string(least) + " (ulimit -l)";
    }
    std::string why_not;
    return open_device(port, why_not) ? "" : why_not;
}

std::shared_ptr<device> ports::open_device(const netns::rdma_port& port, std::string& why_not) {
    std::erase_if(devices_, [](const auto& entry) { return entry.second.expired(); });
    auto opened = devices_[port.device_index].lock();
    if (opened && !opened->is_dead()) return opened;
    why_not = load_library();
    if (!why_not.empty()) return nullptr;
    const auto rescan = [this] {
        for (auto& [net, seen] : namespaces_) announce(net, seen.table.rescan(), true);
    };
    opened = device::open(loop_, takers_, port.device, rescan, why_not);
    if (!opened) return nullptr;
    devices_[port.device_index] = opened;
    probed_.push_back(opened);
    forget_probed_.expire_at(clock_now() + 1s);
    return opened;
}

std::unique_ptr<link::queue_pair> ports::open_link(const link_plan& plan, const netns::usable_port& port,
                                                   link::refusal& why_not) {
    why_not.why = diag::reason::internal_error;
    auto owner = open_device(port.port, why_not.detail);
    const std::uint8_t traffic_class = plan.style.traffic_class;
    auto pair =
        owner ? queue_pair::open(std::move(owner), port, plan.net, traffic_class, plan.target, why_not.detail)
              : nullptr;
    if (!pair || !plan.style.through_cm) return pair;

    why_not.why = diag::reason::cm_unavailable;
    std::shared_ptr<cm::service>& connector = namespaces_.at(plan.net).connector;
    if (!connector || connector->is_broken()) connector = cm::service::open(loop_, plan.net, why_not.detail);
    if (!connector) return nullptr;
    cm::managed_pair::parts device{
        .handle = pair->handle(), .receives = pair->receives(), .traffic_class = traffic_class};
    device.pair = std::move(pair);
    auto managed = std::make_unique<cm::managed_pair>(connector, std::move(device), plan.side, plan.on_state);
    if (managed->current() != link::queue_pair::state::failed) return managed;
    why_not = {managed->problem_reason(), managed->problem()};
    return nullptr;
}

}  // namespace usersmc::verbs
