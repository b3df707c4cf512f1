#include "core/config/pnet_text.hpp"

#include <catch2/catch.hpp>

using namespace usersmc;
using namespace std::string_literals;

namespace {

std::string rows_of(const std::string& text) {
    const config::pnet_reading reading = config::parse_pnet_table(text);
    std::string rows = reading.problem;
    for (const auto& entry : reading.table.entries()) rows += config::to_row(entry) + '|';
    return rows;
}

std::string utf16(const std::string& text) {
    std::string wide = "\xff\xfe";
    for (const char letter : text) wide += {letter, '\0'};
    return wide;
}

}  // namespace

TEST_CASE("a PNET file is read however it was typed and saved") {
    const std::string text = GENERATE(
        "NET1 eth0 n/a 255\nNET1 n/a rxe0 1\nNET2 n/a rxe0 2\n"s, "net1 eth0 rxe0\nNet2 - rxe0 2"s,
        "\xef\xbb\xbf# ports\r\n\r\n  NET1\teth0  rxe0 # first\r\nNET2 N/A rxe0 2 \r\n"s,
        "NET1, eth0, rxe0,\rNET2,,rxe0,2,\r,,,\r"s, "\"NET1\";\"eth0\";\"rxe0\";\"\"\n'NET2';;'rxe0';2\n"s,
        "NET1\xc2\xa0"
        "eth0\nNET1 eth0 rxe0 1\nNET2 n/a rxe0 2\n"s,
        utf16("NET1 eth0 rxe0\r\nNET2 n/a rxe0 2\r\n"));
    CAPTURE(text);
    CHECK(rows_of(text) == "NET1 eth0 n/a 255|NET1 n/a rxe0 1|NET2 n/a rxe0 2|");
}

TEST_CASE("a mistake in a PNET file is named with its line, and gives no entries") {
    const auto [row, words] = GENERATE(table<std::string, std::string>({
        {"NET2", "no interface or device: a row is"},
        {"NET2 eth1 rxe1 1 more", "too many fields"},
        {"NET2 \"eth1", "a quote is not closed"},
        {"NET2 rxe1 1", "'1' stands where the device belongs"},
        {"NET2 eth1 n/a 2", "a port with no device"},
        {"NET2 eth1 rxe1 257", "the port must be 1 or 2"},
        {"NET_2 eth1", "PNET id 'NET_2' is not valid"},
        {"NET2 ETH0", "interface ETH0 already has PNET id NET1"},
        {"NET2 eth1:0", "interface name 'eth1:0' is not valid"},
        {"NET2 eth\x1b", "'eth\\x1b' is not plain ASCII"},
        {"NET2 eth\\x00", "interface name 'eth\\x00' is not valid"},
        {"# usersmc PNET table, version 2", "the table has version 2"},
    }));
    const std::string outcome = rows_of("NET1 eth0\r\n\r\n" + row);
    CHECK_THAT(outcome, Catch::StartsWith("line 3: " + words) && !Catch::EndsWith("|"));
}

TEST_CASE("every name that a table takes survives being written and read") {
    for (int byte = 1; byte < 256; ++byte) {
        netns::pnet_table table;
        const std::string name(1, static_cast<char>(byte));
        if (!config::add_pnet_entry(table, {"N", name}).empty()) continue;
        REQUIRE(config::add_pnet_entry(table, {"N", "", name + name, 2}).empty());
        CAPTURE(byte);
        REQUIRE(config::parse_pnet_table(config::to_text(table)).table.entries() == table.entries());
    }
}
