#include <fmt/core.h>

#include "core/diag/escape.hpp"
#include "tools/smc/stats.hpp"

namespace usersmc::tools {
namespace {

/// The format has escapes only for backslash, quote and newline, so any other is shown as text.
std::string label(std::string_view name, std::string_view value) {
    std::string text = fmt::format("{}=\"", name);
    while (!value.empty()) {
        const auto piece = diag::take_escaped(value);
        if (piece.view().starts_with("\\u") || piece.view() == "\\t") text += '\\';
        text += piece.view();
    }
    return text + '"';
}

/// Collects samples by family, since the format wants each family's together.
class exposition {
public:
    template <class Number>
    void add(std::string_view name, std::string_view help, std::string_view labels, Number value) {
        std::string& family = families_[name];
        if (family.empty()) {
            family = fmt::format("# HELP usersmc_{0} {1}\n# TYPE usersmc_{0} {2}\n", name, help,
                                 name.ends_with("_total") ? "counter" : "gauge");
        }
        family += fmt::format("usersmc_{}{{{}}} {}\n", name, labels, value);
    }
    void print() const {
        for (const auto& [name, text] : families_) fmt::print("{}", text);
    }

private:
    std::map<std::string_view, std::string> families_;
};

void add_fabric(exposition& out, const std::string& labels, const namespace_stats& stats, diag::mode fabric) {
    const diag::fabric_totals& lanes = stats.counted.of(fabric);
    const auto index = static_cast<std::size_t>(fabric);
    out.add("switches_total", "Connections whose outcome is a lane.", labels, sum_of(lanes.switched));
    out.add("taken_back_bytes_total", "Bytes sent on a lane and then again on TCP.", labels,
            lanes.taken_back);
    out.add("link_groups", "Link groups.", labels, stats.link_groups[index]);
    out.add("buffer_bytes", "Buffer memory that link groups hold.", labels, ring_bytes(stats, fabric));
    out.add("lane_bytes_ratio", "The share of all bytes so far that moved on lanes.", labels,
            lane_share(stats.counted, fabric));
    out.add("spin_seconds_total", "Time that threads spent spinning for a lane.", labels,
            spin_seconds(lanes));
    out.add("wake_ups_total", "Waits for a lane in which a thread slept.", labels, lanes.wake_ups);
    for (std::size_t cause = 0; cause < diag::take_back_cause_names.size(); ++cause) {
        out.add("take_backs_total", "Sending lanes given up, by cause.",
                labels + ',' + label("cause", diag::take_back_cause_names[cause]), lanes.take_backs[cause]);
    }
}

void add_namespace(exposition& out, const std::string& labels, const namespace_stats& stats) {
    out.add("connections_total", "TCP connections made or accepted.", labels,
            sum_of(stats.counted.connections));
    for (const auto& [why, counts] : stats.fallbacks) {
        out.add("fallbacks_total", "Connections whose outcome is TCP, by reason.",
                fmt::format("{},{},{}", labels, label("reason", code_text(diag::code_of(why))),
                            label("why", diag::name_of(why))),
                sum_of(counts));
    }
    for (const diag::mode transport : {diag::mode::tcp, diag::mode::smcd, diag::mode::smcr}) {
        const std::string with_mode =
            labels + ',' + label("mode", diag::name_in(diag::mode_names, transport));
        const bool is_tcp = transport == diag::mode::tcp;
        const diag::totals& counted = stats.counted;
        out.add("open_connections", "Open connections.", with_mode,
                stats.open_connections[static_cast<std::size_t>(transport)]);
        out.add("sent_bytes_total", "Bytes sent; those taken back count on their lane and on TCP.", with_mode,
                is_tcp ? counted.tcp_tx : counted.of(transport).smc_tx);
        out.add("received_bytes_total", "Bytes received.", with_mode,
                is_tcp ? counted.tcp_rx : counted.of(transport).smc_rx);
        if (!is_tcp) add_fabric(out, with_mode, stats, transport);
    }
}

}  // namespace

void print_prometheus(const stats_by_namespace& all, const scope& where) {
    exposition out;
    for (const auto& [net, stats] : all) {
        std::string labels = label("net", std::to_string(net));
        if (where.is_all()) labels += ',' + label("netns", where.name_of(net));
        add_namespace(out, labels, stats);
    }
    out.print();
}

}  // namespace usersmc::tools
