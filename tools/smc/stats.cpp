#include "tools/smc/stats.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstring>

#include "core/config/text.hpp"
#include "tools/common/snapshot.hpp"

namespace usersmc::tools {
namespace {

using words = diag::totals_words;

diag::stats_record read_record(int fd) {
    const std::string bytes = read_file(fd, sizeof(diag::stats_record));
    diag::stats_record record;
    std::memcpy(static_cast<void*>(&record), bytes.data(), bytes.size());
    return record;
}

template <class Combine>
void merge(namespace_stats& into, const diag::stats_record& record, Combine combine) {
    auto result = std::bit_cast<words>(into.counted);
    std::ranges::transform(result, std::bit_cast<words>(record.counted), result.begin(), combine);
    into.counted = std::bit_cast<diag::totals>(result);
    for (const diag::fallback_count& entry : record.fallbacks) {
        if (entry.code == 0) continue;
        const auto why = static_cast<diag::reason>(entry.code);
        diag::by_role& counts = into.fallbacks[why];
        std::ranges::transform(counts, entry.count, counts.begin(), combine);
        if (sum_of(counts) == 0) into.fallbacks.erase(why);
    }
}

/// Calls `visit` with each `PREFIX.VERSION.COOKIE.UID` of this release's version.
void for_each_record(std::string_view prefix,
                     const std::function<void(net_cookie, uid_t, const diag::stats_record&)>& visit) {
    for_each_run_file(prefix, [&](const std::string& name, int fd) {
        std::string_view rest = std::string_view{name}.substr(prefix.size());
        const auto version = config::parse_number<std::uint32_t>(config::take_until(rest, "."));
        const auto net = config::parse_number<net_cookie>(config::take_until(rest, "."));
        const auto user = config::parse_number<uid_t>(rest);
        if (version == diag::stats_version && net && user) return visit(*net, *user, read_record(fd));
        warn_unreadable(name, fmt::format("this tool reads only format version {}", diag::stats_version));
    });
}

std::size_t index_of(diag::mode fabric) {
    return std::min<std::size_t>(static_cast<std::size_t>(fabric), 2);
}

/// Whether an open connection's outcome is unlikely to change. It is counted ahead of its end only then.
bool is_decided(const diag::connection_status& connection) {
    const diag::reason cause =
        connection.peer_code != 0 ? diag::reason{connection.peer_code} : connection.why;
    if (cause == diag::reason::none) return connection.has_switched != 0;
    return cause != diag::reason::switched_off;
}

void add_process(stats_by_namespace& all, const process_status& process) {
    for (const auto& counts : process.counts) diag::add_counts(all[counts.net].counted, counts);
    for (const auto& fallbacks : process.fallbacks) {
        diag::stats_record record;
        std::ranges::copy(fallbacks.entries, record.fallbacks.begin());
        merge(all[fallbacks.net], record, std::plus{});
    }
    for (const auto& connection : process.connections) {
        namespace_stats& stats = all[connection.net];
        diag::add_traffic(stats.counted, connection);
        const diag::verdict outcome = diag::verdict_on(connection, !process.is_alive);
        if (connection.owes_outcome != 0 && (!process.is_alive || is_decided(connection))) {
            const diag::fallback_count fallback = diag::add_outcome(stats.counted, connection, outcome);
            if (fallback.code != 0)
                std::ranges::transform(stats.fallbacks[outcome.why], fallback.count,
                                       stats.fallbacks[outcome.why].begin(), std::plus{});
        }
        if (process.is_alive) ++stats.open_connections[index_of(outcome.transport)];
    }
    for (const auto& group : process.groups) {
        if (!process.is_alive) break;
        namespace_stats& stats = all[group.net];
        ++stats.link_groups[index_of(group.fabric)];
        stats.send_buffers[index_of(group.fabric)] += group.send_bytes;
        stats.receive_buffers[index_of(group.fabric)] += group.receive_bytes;
    }
}

}  // namespace

stats_by_namespace read_stats(const scope& where) {
    stats_by_namespace all{{where.own(), {}}};
    with_counts_at_rest([&] {
        for (const process_status& process : read_processes(where, include_dead::yes))
            add_process(all, process);
        for_each_record(diag::stats_prefix, [&](net_cookie net, uid_t, const diag::stats_record& record) {
            if (where.contains(net)) merge(all[net], record, std::plus{});
        });
    });
    for (auto& [net, stats] : all) {
        for (diag::fabric_totals* lanes : {&stats.counted.smcd, &stats.counted.smcr})
            lanes->smc_tx += lanes->taken_back;
    }
    return all;
}

void save_baseline(net_cookie net, const namespace_stats& stats) {
    diag::stats_record record{.counted = stats.counted};
    std::size_t used = 0;
    for (const auto& [why, counts] : stats.fallbacks) {
        if (used < record.fallbacks.size()) record.fallbacks[used++] = {diag::code_of(why), counts};
    }
    replace_run_file(fmt::format("baseline.{}.{}.{}", diag::stats_version, net, geteuid()),
                     {reinterpret_cast<const char*>(&record), sizeof record});
}

void subtract_baselines(stats_by_namespace& all) {
    for_each_record("baseline.", [&](net_cookie net, uid_t user, const diag::stats_record& record) {
        if (user != geteuid() || !all.contains(net)) return;
        merge(all[net], record,
              [](std::uint64_t now, std::uint64_t then) { return now - std::min(now, then); });
    });
}

void run_stats(request& asked) {
    const auto command = asked.words.take_one_of({"show", "reset", "json"});
    asked.words.expect_end();
    const stats_by_namespace absolute = read_stats(asked.where);
    stats_by_namespace shown = absolute;
    if (!asked.absolute) subtract_baselines(shown);
    if (asked.prometheus) {
        print_prometheus(shown, asked.where);
    } else if (asked.json) {
        print_stats_json(shown, asked);
    } else if (command == "json") {
        print_smc_tools_json(shown, asked);
    } else {
        print_stats_text(shown, asked);
    }
    if (command != "reset") return;
    for (const auto& [net, stats] : absolute) save_baseline(net, stats);
}

}  // namespace usersmc::tools
