#include "core/config/pnet_text.hpp"

#include <catch2/catch.hpp>

using namespace usersmc;
using namespace std::string_literals;

namespace {

std::string rows_of(const std::string& text) {
    const config::pnet_reading reading =
        config::parse_pnet_table(text, [](std::string_view name) { return name == "lan"; });
    std::string rows = reading.problem;
    for (const auto& entry : reading.table.entries()) rows += config::to_row(entry) + '|';
    return rows;
}

}  // namespace

TEST_CASE("a PNET file is read however it was typed and saved") {
    const std::string text = GENERATE(
        "NET1 eth0 n/a 255\nNET1 n/a rxe0 1\nNET2 n/a rxe0 2\n"s, "net1 eth0 rxe0\nNet2 - rxe0 2"s,
        "\xef\xbb\xbf# ports\r\n\r\n  NET1\teth0  rxe0 # first\r\nNET2 N/A rxe0 2 \r\n"s,
        "NET1, eth0, rxe0,\rNET2,,rxe0,2,\r,,,\r"s, "\"NET1\";\"eth0\";\"rxe0\";\"\"\n'NET2';;'rxe0';2\n"s,
        "NET1 eth0\nNET1 eth0 rxe0 1\nNET2 n/a rxe0 2\n"s, "NET1\teth0\trxe0\t\nNET2\t\trxe0\t2\n\t\t\t\n"s,
        "\tNET1\t\teth0\t\trxe0\n\tNET2\t\t-\t\trxe0\t2\n"s, "NET1 eth0, rxe0\nNET2 - rxe0,2\n"s,
        "\"# ports, all\",,\n\"NET1\",\"eth0\",\"rxe0\",1.0\n\"NET2\",\"-\",\"rxe0\",2.0\n"s,
        "# caf\xe9\nNET1 eth0 rxe0\n\xef\xbb\xbfNET2 - rxe0 2\n"s);
    CAPTURE(text);
    CHECK(rows_of(text) == "NET1 eth0 n/a 255|NET1 n/a rxe0 1|NET2 n/a rxe0 2|");
}

TEST_CASE("a header says which column is which, and what stands above it is a title") {
    const std::string text = GENERATE(
        "ID,INTERFACE,DEVICE\nNET1,eth0,\nNET1,,rxe0\n"s, "id  interface  device\nNET1 eth0\nNET1 - rxe0\n"s,
        "ID\tINTERFACE\tDEVICE\r\nNET1\teth0\r\nNET1\t\trxe0\r\n"s,
        "ID\t\tINTERFACE\tDEVICE\nNET1\teth0\t\trxe0\n"s,
        "\xef\xbb\xbf\"PNET ID\";\"Net-Dev\";\"RDMA device\";\"Port\"\n\"NET1\";\"eth0\";\"rxe0\";\"\"\n"s,
        "port,device,interface,pnet_id\n1,rxe0,eth0,NET1\n"s, ",ID,INTERFACE,DEVICE\n,NET1,eth0,rxe0\n"s,
        "PNET table\n\nID INTERFACE DEVICE\nNET1 eth0 rxe0\n"s,
        "sep=,\nSite B2,,\nExported,2024-01-31,\n,,\nID,INTERFACE,DEVICE\nNET1,eth0,rxe0\n"s,
        "ID,Notes,INTERFACE,DEVICE\nNET1,Bob's rack #3; top,eth0,\nNET1,\"a \"\"b\"\", c\",,rxe0 # d, e\n"s,
        "Owner,ID,INTERFACE,DEVICE,PORT\nZo\xc3\xab,NET1,eth0,rxe0,1\n"s,
        "ID,INTERFACE\nNET1,eth0\nID,DEVICE\nNET1,rxe0\n"s);
    CAPTURE(text);
    CHECK(rows_of(text) == "NET1 eth0 n/a 255|NET1 n/a rxe0 1|");
}

TEST_CASE("an entry of plain words is taken where something shows that it is one") {
    const auto [text, rows] = GENERATE(table<std::string, std::string>({
        {"prod lan", "PROD lan n/a 255|"},
        {"prod uplink n/a", "PROD uplink n/a 255|"},
        {"prod - fast 2", "PROD n/a fast 2|"},
        {"PROD ETH0", "PROD ETH0 n/a 255|"},
        {"NET1 uplink", "NET1 uplink n/a 255|"},
        {"NET1 uplink\nNET2 backup", "NET1 uplink n/a 255|NET2 backup n/a 255|"},
        {"ID,INTERFACE\nprod,uplink", "PROD uplink n/a 255|"},
        {"ID interface n/a 255\nPNET n/a none 1", "ID interface n/a 255|PNET n/a none 1|"},
    }));
    CHECK(rows_of(text) == rows);
}

TEST_CASE("what can be read in two ways is refused") {
    const auto [text, words] = GENERATE(table<std::string, std::string>({
        {"PNET table\nNET1 eth0", "line 1: 'PNET' may start a title"},
        {"Site B2\nNET1 eth0", "line 1: 'Site' may start a title"},
        {"DC1 networks\nNET1 eth0", "line 1: 'DC1' may start a title"},
        {"Networks - production\nNET1 eth0", "line 1: 'Networks' may start a title"},
        {"Name,NIC,HCA\nNET1,eth0,rxe0", "line 1: 'Name' may start a title"},
        {"NET1 eth0\nStorage network\nNET2 eth1", "line 2: 'Storage' may start a title"},
        {"ID,INTERFACE\nNET1,eth0\nTotal,1", "line 3: 'Total' may start a title"},
        {"NET1\t\tmlx5_1", "line 1: the gap before 'mlx5_1' may be an empty field"},
        {"NET1  eth0  rxe0\nNET1        rxe1", "line 2: the gap before 'rxe1' may be an empty field"},
        {"NET1\teth0\trxe0\n\teth1\trxe1", "line 2: the first tab may stand for an empty PNET id"},
        {"NET1        rxe1\nNET1  eth0  rxe0", "line 1: the gap before 'rxe1' may be an empty field"},
        {"ID   INTERFACE DEVICE NOTE\nNET1 eth0             spare",
         "line 2: the row reaches the header's last"},
        {"NET1,NULL,rxe0,1", "line 1: 'NULL' does not look like a name"},
        {"NET1 = eth0", "line 1: '=' does not look like a name"},
        {"NET1,eth0 old,", "line 1: interface name 'eth0 old' is not valid"},
        {"NET1,eth0\nID,INTERFACE\nNET2,eth1", "line 1: this stands above the header of line 2"},
        {"ID,INTERFACE,HCA\nNET1,eth0,rxe0", "line 1: column 'HCA' is unknown"},
        {"ID,DEVICE,DEVICE\nNET1,rxe0,rxe1", "line 1: column 'DEVICE' is there twice"},
        {"ID,INTERFACE\nNET1,eth0,rxe0", "line 2: the header names no column for 'rxe0'"},
        {"ID,INTERFACE,NOTE\nNET1,eth0,\"was\nNET2,eth1,\"", "line 2: a quote is not closed"},
        {"Networks\nID,INTERFACE,DEVICE\n", "line 2: the header has no entries below it"},
    }));
    CHECK_THAT(rows_of(text), Catch::StartsWith(words) && !Catch::EndsWith("|"));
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
        {"NET2\xc2\xa0wan0", "'NET2\\xc2\\xa0wan0' is not plain ASCII: retype it, with ordinary spaces"},
        {"N\0E\0T\0"s, "a NUL byte: save the file as plain text"},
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
