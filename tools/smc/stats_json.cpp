#include <fmt/core.h>

#include "tools/common/json.hpp"
#include "tools/smc/stats.hpp"

namespace usersmc::tools {
namespace {

json own_form(const namespace_stats& stats, diag::mode fabric) {
    const diag::fabric_totals& lanes = stats.counted.of(fabric);
    json object;
    object["mode"] = diag::name_in(diag::mode_names, fabric);
    object["connections"] = sum_of(stats.counted.connections);
    object["smc_connections"] = sum_of(lanes.switched);
    object["smc_tx"] = lane_bytes_sent(lanes);
    object["smc_rx"] = lanes.smc_rx;
    object["tcp_tx"] = stats.counted.tcp_tx;
    object["tcp_rx"] = stats.counted.tcp_rx;
    object["taken_back"] = lanes.taken_back;
    object["lane_share"] = lane_share(stats.counted, fabric);
    object["ring_bytes"] = ring_bytes(stats, fabric);
    object["spin_seconds"] = spin_seconds(lanes);
    object["wake_ups"] = lanes.wake_ups;
    for (std::size_t cause = 0; cause < diag::take_back_cause_names.size(); ++cause) {
        object["take_backs"][std::string{diag::take_back_cause_names[cause]}] = lanes.take_backs[cause];
    }
    object["fallbacks"] = json::array();
    for (const auto& [why, counts] : stats.fallbacks) {
        object["fallbacks"].push_back({{"reason", code_text(diag::code_of(why))},
                                       {"why", diag::name_of(why)},
                                       {"count", sum_of(counts)},
                                       {"client", counts[client_index]},
                                       {"server", counts[server_index]}});
    }
    return object;
}

void add_direction(json& object, std::string_view direction, const diag::size_histogram& rings,
                   const diag::size_histogram& requests) {
    for (std::size_t i = 0; i < rings.size(); ++i) {
        const std::string size = i + 1 < rings.size() ? fmt::format("{}K", 8U << i) : "G_1024K";
        object[fmt::format("SMC_INT_{}_BUF_{}", direction, size)] = rings[i];
        object[fmt::format("SMC_USR_{}_BUF_{}", direction, size)] = requests[i];
    }
    object[fmt::format("SMC_{}_CNT", direction)] = sum_of(requests);
}

/// Scripts written for smc-tools index these keys. The library does not count them.
void add_uncounted(json& object) {
    for (const char* event : {"SIZE_SM_PEER", "SIZE_SM", "FULL_PEER", "FULL", "REUSE", "ALLOC", "DGRADE"}) {
        for (const char* direction : {"TX", "RX"})
            object[fmt::format("SMC_INT_{}_BUF_{}_CNT", direction, event)] = 0;
    }
    for (const char* event :
         {"CLNT_V1_SUCC", "SRV_V1_SUCC", "SENDPAGE", "URG_DATA", "SPLICE", "CORK", "NDLY"}) {
        object[fmt::format("SMC_{}_CNT", event)] = 0;
    }
}

json smc_tools_form(const namespace_stats& stats, diag::mode fabric) {
    const diag::fabric_totals& lanes = stats.counted.of(fabric);
    json object;
    add_direction(object, "TX", lanes.send_rings, lanes.sends);
    add_direction(object, "RX", lanes.receive_rings, lanes.receives);
    object["SMC_CLNT_V2_SUCC_CNT"] = lanes.switched[client_index];
    object["SMC_SRV_V2_SUCC_CNT"] = lanes.switched[server_index];
    object["SMC_TX_BYTES"] = lane_bytes_sent(lanes);
    object["SMC_RX_BYTES"] = lanes.smc_rx;
    object["SMC_TX_RMB_USAGE"] = stats.send_buffers[static_cast<std::size_t>(fabric)];
    object["SMC_RX_RMB_USAGE"] = stats.receive_buffers[static_cast<std::size_t>(fabric)];
    add_uncounted(object);
    return {{diag::name_in(diag::mode_names, fabric), object}};
}

/// One object, or an array of them for all namespaces.
void print_each(const stats_by_namespace& all, const request& asked,
                json (*form)(const namespace_stats&, diag::mode), bool always_names_namespace) {
    json list = json::array();
    for (const auto& [net, stats] : all) {
        list.push_back(form(stats, asked.fabric));
        if (always_names_namespace || asked.where.is_all()) list.back()["net"] = net;
        asked.where.add_fields(list.back(), net);
    }
    print_json(asked.where.is_all() ? list : list.front());
}

}  // namespace

void print_stats_json(const stats_by_namespace& all, const request& asked) {
    print_each(all, asked, own_form, true);
}

void print_smc_tools_json(const stats_by_namespace& all, const request& asked) {
    print_each(all, asked, smc_tools_form, false);
}

}  // namespace usersmc::tools
