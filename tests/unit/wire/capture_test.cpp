#include <catch2/catch.hpp>
#include <fstream>
#include <iterator>

#include "tests/unit/wire/samples.hpp"

using namespace usersmc;
using samples::bytes;

namespace {

struct traffic {
    std::vector<bytes> clc;
    std::vector<bytes> llc;
    std::vector<bytes> cdc;
};

/// Sorts one Ethernet frame of IPv4 by what it carries.
void add_frame(traffic& found, std::span<const std::byte> frame) {
    const auto ip = frame.subspan(14);
    const auto number = [&](std::size_t at) { return std::to_integer<std::size_t>(ip[at]); };
    const std::size_t header = (number(0) & 0x0f) * 4;
    const auto end = ip.begin() + static_cast<long>(number(2) << 8 | number(3));
    const auto from = [&](std::size_t offset) { return ip.begin() + static_cast<long>(header + offset); };
    constexpr std::size_t tcp = 6;
    constexpr std::size_t send_only = 4;
    if (number(9) == tcp) {
        const bytes payload{from((number(header + 12) >> 4) * 4), end};
        if (!payload.empty() && payload[0] == std::byte{0xe2}) found.clc.push_back(payload);
    } else if (number(header + 8) == send_only) {
        const bytes payload{from(8 + 12), end - 4};  // Between the transport header and the checksum.
        (cdc::is_cdc(payload) ? found.cdc : found.llc).push_back(payload);
    }
}

traffic read_capture(const std::string& name) {
    std::ifstream file{USERSMC_CAPTURES "/" + name, std::ios::binary};
    const std::string text{std::istreambuf_iterator<char>{file}, {}};
    REQUIRE(text.size() > 24);
    traffic found;
    for (auto rest = std::as_bytes(std::span{text}).subspan(24); !rest.empty();) {
        const auto length = std::to_integer<std::size_t>(rest[8]) | std::to_integer<std::size_t>(rest[9])
                                                                        << 8;
        add_frame(found, rest.subspan(16, length));
        rest = rest.subspan(16 + length);
    }
    return found;
}

template <class Decode>
void check_round_trips(const std::vector<bytes>& messages, std::size_t expected, Decode decode) {
    CHECK(messages.size() == expected);
    for (const bytes& original : messages) {
        const auto message = decode(original);
        REQUIRE(message);
        CHECK(samples::encoded(*message) == original);
    }
}

}  // namespace

TEST_CASE("every message in the kernel's captures decodes, and encodes back to the same bytes") {
    // The counts are tshark's.
    const auto [name, clc_count, llc_count, cdc_count] = GENERATE(table<std::string, int, int, int>({
        {"kernel-v2-declines.pcap", 7, 0, 0},
        {"kernel-v2-two-connections.pcap", 6, 19, 14},
        {"kernel-v2-two-links.pcap", 6, 27, 17},
    }));
    INFO(name);
    const traffic found = read_capture(name);
    check_round_trips(found.clc, clc_count, clc::decode);
    check_round_trips(found.llc, llc_count, llc::decode);
    check_round_trips(found.cdc, cdc_count, cdc::decode);
}

TEST_CASE("the kernel's first contact reads as it was set up") {
    const traffic found = read_capture("kernel-v2-two-links.pcap");
    const wire::gid client{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 2};

    const auto proposal = std::get<clc::proposal>(clc::decode(found.clc.at(0)).value());
    CHECK(proposal.v1_modes == clc::offer::none);
    CHECK(proposal.v2_modes == clc::offer::smcr);
    CHECK(proposal.v2.roce_gid == client);
    CHECK(proposal.v2.user_eids[0].text() == "USERSMC");
    CHECK(proposal.v2.max_connections == 255);
    CHECK(proposal.v2.max_links == 2);

    const auto accept = std::get<clc::smcr_accept>(clc::decode(found.clc.at(1)).value());
    CHECK(accept.first_contact);
    CHECK(accept.extension.direct);
    CHECK(accept.extension.os == clc::os_type::gnu_linux);
    CHECK(clc::buffer_size(accept.size_code) == 65536);
    CHECK(accept.mtu == wire::mtu::bytes_1024);

    const auto confirm = std::get<clc::smcr_confirm>(clc::decode(found.clc.at(2)).value());
    CHECK(confirm.client_gids.size() == 2);
    CHECK(confirm.client_gids[0] == client);

    const auto add = std::get<llc::add_link>(llc::decode(found.llc.at(2)).value().body);
    CHECK(add.link_number == 2);
    CHECK(add.direct);
    REQUIRE(add.rkeys.size() == 1);
    CHECK(add.rkeys[0].rkey == accept.rkey);
    CHECK(add.rkeys[0].new_address == accept.rmb_address);

    const auto first_request = cdc::decode(found.cdc.at(0)).value();
    CHECK(first_request.sequence == 1);
    CHECK(first_request.alert_token == accept.alert_token);
}
