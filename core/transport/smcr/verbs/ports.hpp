#pragma once
#include <map>

#include "core/transport/smcr/cm/service.hpp"
#include "core/transport/smcr/link/buffers.hpp"
#include "core/transport/smcr/verbs/device.hpp"
#include "netns/device_table.hpp"

namespace usersmc::verbs {

/// How a group's links are connected.
struct link_style {
    bool through_cm = false;
    /// Of the packets that this end sends.
    std::uint8_t traffic_class = 0;
    bool operator==(const link_style&) const = default;
};

/// What all the links of a group have in common.
struct link_plan {
    net_cookie net;
    link::role side;
    link_style style;
    /// RDMA CM calls it when a link comes up or fails.
    std::function<void()> on_state;
    interrupt_target& target;
};

/// The RDMA ports that each namespace may use, and the queue pairs on them. Control thread only.
class ports {
public:
    /// `on_change` follows any change of a namespace's ports, and says whether one may have become usable.
    ports(reactor& loop, std::function<void(net_cookie net, bool gained)> on_change);

    /// The port for a connection. Nothing, with each device's objection in `why_not`, if none fits.
    std::optional<netns::usable_port> choose(const flow& ends, netns::port_needs needs,
                                             link::refusal& why_not);
    /// These need an earlier `choose` in that namespace.
    std::optional<netns::usable_port> alternate_to(net_cookie net, const netns::usable_port& used);
    wire::bounded_list<wire::gid, 8> gids_beside(net_cookie net, const netns::usable_port& used);
    /// Why a link on `used` cannot go on, or nothing.
    [[nodiscard]] std::string_view fault_of(net_cookie net, const netns::usable_port& used) const;
    netns::device_table& table(net_cookie net) { return namespaces_.at(net).table; }

    /// The one maker of queue pairs. Null, with `why_not`, on failure.
    std::unique_ptr<link::queue_pair> open_link(const link_plan& plan, const netns::usable_port& port,
                                                link::refusal& why_not);
    interrupts& takers() noexcept { return takers_; }
    link::memory_budget& budget() noexcept { return budget_; }

private:
    struct view {
        explicit view(std::unique_ptr<netns::device_source> source) : table{std::move(source)} {}
        netns::device_table table;
        std::optional<fd_watch> watch;
        /// Opened on first need.
        std::shared_ptr<cm::service> connector;
    };

    view* view_of(net_cookie net);
    void announce(net_cookie net, const std::vector<netns::port_change>& changes, bool regardless);
    std::shared_ptr<device> open_device(const netns::rdma_port& port, std::string& why_not);
    std::string objection_to(const netns::rdma_port& port);

    reactor& loop_;
    std::function<void(net_cookie, bool)> on_change_;
    interrupts takers_;
    link::memory_budget budget_;
    std::map<net_cookie, view> namespaces_;
    /// By the kernel's index.
    std::map<std::uint32_t, std::weak_ptr<device>> devices_;
    /// Keeps the devices that a choice has opened until the link is made.
    std::vector<std::shared_ptr<device>> probed_;
    timer forget_probed_;
};

}  // namespace usersmc::verbs
