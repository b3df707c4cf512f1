#include <algorithm>

#include "core/config/options.hpp"
#include "core/config/pnet_text.hpp"
#include "core/config/ueid.hpp"
#include "tests/fuzz/target.hpp"

namespace usersmc::fuzz {
namespace {

/// A byte that picks the variable, then its value.
void run_settings(input data) {
    const config::option& option = config::options()[take_byte(data) % config::option_count];
    const std::string variable = std::string{option.name} + "=" + std::string{as_text(data)};
    const std::array<const char*, 2> environment{variable.c_str(), nullptr};
    config::settings result;
    config::complaints refused;
    config::read_environment(environment.data(), result, refused);
    for (const std::size_t ring : {result.receive_ring, result.send_ring}) {
        expect(ring >= 16384 && ring <= 512U << 20U && (ring & (ring - 1)) == 0);
    }
    for (const auto& complaint : refused) expect(complaint.about == nullptr || complaint.about == &option);
}

std::vector<bytes> settings_seeds() {
    std::vector<bytes> all;
    char index = 0;
    for (const config::option& option : config::options()) {
        const bool takes_rules = option.name == "SMC_ALLOW" || option.name == "SMC_DENY";
        const auto value = takes_rules ? "192.0.2.0/24:80, [2001:db8::/32]:1-1023,:22" : option.default_value;
        all.push_back(as_seed(index++ + std::string{value}));
    }
    return all;
}

void run_pnet(input data) {
    const config::pnet_reading first = config::parse_pnet_table(as_text(data));
    expect(first.problem.empty() || first.table.entries().empty());
    expect(
        std::none_of(first.problem.begin(), first.problem.end(), [](char c) { return c >= 0 && c < ' '; }));
    const config::pnet_reading second = config::parse_pnet_table(config::to_text(first.table));
    expect(second.problem.empty() && second.table.entries() == first.table.entries());
}

std::vector<bytes> pnet_seeds() {
    config::pnet_table table;
    table.add({"NET1", "eth0", ""});
    table.add({"NET1", "", "rxe0", 2});
    return {as_seed(config::to_text(table)), as_seed("\xef\xbb\xbfnet2,eth1,mlx5_0,1\r\n# comment\r\n"),
            as_seed("Our networks\n\"PNET ID\";Device;Port;Note\nNET1;rxe0;2.0;\"a; b\"\n"),
            as_seed("ID\tINTERFACE\tDEVICE\nNET1\t\trxe0\n"), as_seed("NET1\t\trxe0\t2\nNET2  uplink\n")};
}

void run_ueid(input data) {
    const auto list = config::ueid_list::parse(as_text(data));
    for (const auto& id : list.ids()) expect(config::ueid_list::is_valid(id.view()));
}

const target settings_target{"settings", run_settings, settings_seeds};
const target pnet_target{"pnet", run_pnet, pnet_seeds};
const target ueid_target{"ueid", run_ueid, [] { return std::vector<bytes>{as_seed("USERSMC\nA.B-1\n")}; }};

}  // namespace
}  // namespace usersmc::fuzz
