#include "tools/smc/request.hpp"

#include <fmt/format.h>

#include "core/config/text.hpp"
#include "tools/launch/printable.hpp"

namespace usersmc::tools {
namespace {

bool abbreviates(std::string_view word, std::string_view whole) {
    return !word.empty() && config::same_word(word, whole.substr(0, word.size()));
}

std::optional<std::uint32_t> parse_id(std::string_view text) {
    text = config::trimmed(text);
    if (abbreviates("0x", text)) text.remove_prefix(2);
    return config::parse_number<std::uint32_t>(text, 16);
}

/// smc-tools spells its options with one dash and any prefix: -de, -ddetails, -abs, -ver.
std::string with_short_options(const std::string& argument) {
    for (const auto& [whole, meaning] : {std::pair{"-details", "-d"},
                                         {"-ddetails", "-dd"},
                                         {"-absolute", "-a"},
                                         {"-version", "-v"},
                                         {"-help", "-h"}}) {
        if (argument.size() > 1 && std::string_view{whole}.starts_with(argument)) return meaning;
    }
    return argument;
}

std::string objects_help(bool rdma) {
    const std::string_view filters = rdma ? " [ibdev DEV] [netdev DEV]" : "";
    return fmt::format(R"(Objects and their commands; any prefix of a word will do:
  linkgroup [show|link-show] [all|LG-ID]{0}
  device [show] [all]{0}
  info [show]
  stats [show|reset|json]
  ueid [show|add EID|del EID|flush]
  seid [show|enable|disable])",
                       filters);
}

void dispatch(request& asked) {
    const auto object = asked.words.take_one_of({"device", "linkgroup", "info", "stats", "ueid", "seid"});
    if (asked.prometheus && (object != "stats" || asked.json)) {
        throw usage_error{"--prometheus is for stats, and excludes --json"};
    }
    if (object == "device") run_device(asked);
    if (object == "linkgroup") run_linkgroup(asked);
    if (object == "info") run_info(asked);
    if (object == "stats") run_stats(asked);
    if (object == "ueid") run_ueid(asked);
    if (object == "seid") run_seid(asked);
}

}  // namespace

std::string_view word_reader::take_if(std::initializer_list<std::string_view> choices) {
    for (const std::string_view choice : choices) {
        if (at_end() || !abbreviates(words_[next_], choice)) continue;
        ++next_;
        return choice;
    }
    return {};
}

std::string_view word_reader::take_one_of(std::initializer_list<std::string_view> choices) {
    if (at_end()) return *choices.begin();
    if (const std::string_view choice = take_if(choices); !choice.empty()) return choice;
    throw usage_error{
        fmt::format("'{}' is not valid; valid: {}", printable(words_[next_]), fmt::join(choices, ", "))};
}

std::string word_reader::take_value(std::string_view what) {
    if (at_end())
        throw usage_error{fmt::format("'{}' must be followed by {}", printable(words_.back()), what)};
    return words_[next_++];
}

void word_reader::expect_end() const {
    if (!at_end()) throw usage_error{fmt::format("unexpected word '{}'", printable(words_[next_]))};
}

filter filter::read(request& asked, bool takes_id) {
    filter result;
    word_reader& words = asked.words;
    while (!words.at_end()) {
        if (!words.take_if({"all"}).empty()) continue;
        if (const auto key = asked.is_rdma() ? words.take_if({"ibdev", "netdev"}) : ""; !key.empty()) {
            (key == "ibdev" ? result.ib_device : result.net_device) = words.take_value("a device's name");
            continue;
        }
        const std::string word = words.take_value("a filter");
        if (takes_id) result.link_group = parse_id(word);
        if (result.link_group) continue;
        throw usage_error{fmt::format("'{}' is not valid; valid: show, {}all{}", printable(word),
                                      takes_id ? "link-show, a hexadecimal LG-ID, " : "",
                                      asked.is_rdma() ? ", ibdev DEV, netdev DEV" : "")};
    }
    return result;
}

int run_smc(diag::mode fabric, word_list arguments) {
    const bool rdma = fabric == diag::mode::smcr;
    int details = 0;
    bool absolute = false;
    bool all_namespaces = false;
    bool as_json = false;
    bool prometheus = false;
    word_list words;

    command_line cli{rdma ? "smcr" : "smcd",
                     fmt::format("Shows the link groups, devices and totals of {}.",
                                 rdma ? "SMC-R (RDMA)" : "SMC-D (shared memory)"),
                     objects_help(rdma)};
    cli.counter("-d,--details", details, "Show more; -dd shows more still");
    cli.flag("-a,--absolute", absolute, "Ignore the baseline that stats reset saved");
    cli.flag("--all-namespaces", all_namespaces, "Show every network namespace");
    cli.flag("--json", as_json, "Print JSON");
    cli.flag("--prometheus", prometheus, "Print stats in Prometheus's text format");
    cli.words("OBJECT", words, "An object, then a command for it");

    std::ranges::transform(arguments, arguments.begin(), with_short_options);
    return cli.run(arguments, [&] {
        if (words.empty())
            throw usage_error{"no object given; valid: device, linkgroup, info, stats, ueid, seid"};
        if (abbreviates(words.front(), "help")) {
            fmt::print("{}", cli.help());
            return 0;
        }
        request asked{fabric,  word_reader{words}, scope{all_namespaces}, details, absolute,
                      as_json, prometheus};
        dispatch(asked);
        return 0;
    });
}

}  // namespace usersmc::tools
