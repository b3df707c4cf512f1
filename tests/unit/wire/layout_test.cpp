// The expected bytes follow the figures of RFC 7609, appendix A, one group for each field.
#include <catch2/catch.hpp>

#include "core/wire/signal.hpp"
#include "tests/unit/wire/samples.hpp"

using namespace usersmc;
using samples::bytes;
using wire::version;

namespace {

/// Spaces are skipped, and zeros are added up to `length`.
bytes from_hex(std::string digits, std::size_t length = 0) {
    std::erase(digits, ' ');
    bytes out(std::max(length, digits.size() / 2));
    for (std::size_t i = 0; i < digits.size(); i += 2) {
        out[i / 2] = static_cast<std::byte>(std::stoi(digits.substr(i, 2), nullptr, 16));
    }
    return out;
}

void check_clc(const clc::message& message, const std::string& digits) {
    CHECK(samples::encoded(message) == from_hex(digits));
    CHECK((clc::decode(from_hex(digits)) == message));
}

void check_llc(const llc::message& body, const std::string& digits) {
    const llc::decoded message{version::v1, body};
    CHECK(samples::encoded(message) == from_hex(digits, 44));
    CHECK((llc::decode(from_hex(digits, 44)) == message));
}

constexpr wire::peer_id peer{0xab, 0xcd, 2, 0, 0, 0, 0, 1};
constexpr wire::mac_address mac{2, 0, 0, 0, 0, 1};
constexpr wire::gid gid{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xfe, 0, 0, 1};
const std::string gid_digits = " fe80000000000000000000fffe000001 ";
const std::string identity = " abcd020000000001" + gid_digits + "020000000001 ";

}  // namespace

TEST_CASE("a v1 Proposal has the RFC's layout") {
    clc::proposal proposal{version::v1, clc::offer::smcr, clc::offer::none, peer, gid, mac, true};
    proposal.prefixes = {{255, 255, 255, 0}, 24};
    check_clc(proposal, "e2d4c3d9 01 0034 10" + identity + "0000 ffffff00 18 0000 00 e2d4c3d9");
    proposal.prefixes = {.ipv6 = {{gid, 64}}};
    check_clc(proposal,
              "e2d4c3d9 01 0045 10" + identity + "0000 00000000 00 0000 01" + gid_digits + "40 e2d4c3d9");
}

TEST_CASE("a v1 Accept, Confirm and Decline have the RFC's layouts") {
    clc::smcr_parameters end{version::v1,
                             true,
                             peer,
                             gid,
                             mac,
                             0x010203,
                             0x04050607,
                             8,
                             0x090a0b0c,
                             2,
                             wire::mtu::bytes_4096,
                             0x1112131415161718,
                             0x191a1b};
    const std::string rest =
        identity + "010203 04050607 08 090a0b0c 25 00 1112131415161718 00 191a1b e2d4c3d9";
    check_clc(clc::smcr_accept{end}, "e2d4c3d9 02 0044 18" + rest);
    end.first_contact = false;
    check_clc(clc::smcr_confirm{end}, "e2d4c3d9 03 0044 10" + rest);
    check_clc(clc::decline{version::v1, true, peer, 0x04000000},
              "e2d4c3d9 04 001c 18 abcd020000000001 04000000 00000000 e2d4c3d9");
}

TEST_CASE("SMC-D messages have Linux's layout and sizes") {
    clc::smcd_accept accept{{version::v1, true, 0x0102030405060708, 0x1112131415161718, 3, 6, 0x21222324}};
    check_clc(accept,
              "e2d4c3c4 02 0030 19 0102030405060708 1112131415161718 03 60 0000 21222324"
              "000000000000000000000000 e2d4c3c4");
    accept.protocol = version::v2;
    CHECK(clc::encode(accept).length == 78 + 52);
    accept.extension.release = 0;
    CHECK(clc::encode(accept).length == 78 + 36);
    accept.first_contact = false;
    CHECK(clc::encode(accept).length == 78);
}

TEST_CASE("v1 LLC messages have the RFC's layouts") {
    check_llc(llc::confirm_link{true, false, mac, gid, 0x010203, 4, 0x05060708, 2},
              "01 2c 00 80 020000000001" + gid_digits + "010203 04 05060708 02");
    check_llc(llc::add_link_continuation{true, 2, 1, {{{0x01020304, 0x05060708, 0x1112131415161718}}}},
              "03 2c 00 80 02 01 0000 01020304 05060708 1112131415161718");
    check_llc(llc::delete_link{false, true, true, 3, llc::delete_reason::by_program},
              "04 2c 00 60 03 00030000");
    const llc::link_rkey other{2, 0x21222324, 0x3132333435363738};
    check_llc(
        llc::confirm_rkey{true, true, true, 2, 0x01020304, 0x1112131415161718, {other, other}},
        "06 2c 00 b0 02 01020304 1112131415161718 02 21222324 3132333435363738 02 21222324 3132333435363738");
    check_llc(llc::test_link{true, gid}, "07 2c 00 80" + gid_digits);
    check_llc(llc::confirm_rkey_continuation{true, true, 1, {other}},
              "08 2c 00 a0 01 02 21222324 3132333435363738");
    check_llc(llc::delete_rkey{true, true, 0x40, {0x01020304, 0x05060708}},
              "09 2c 00 a0 02 40 0000 01020304 05060708");
}

TEST_CASE("v1 ADD LINK has Linux's two bytes of padding, which the RFC lacks") {
    check_llc(llc::add_link{true, true, llc::add_link_rejection::bad_mtu, mac, gid, 0x010203, 4,
                            wire::mtu::bytes_512, 0x050607},
              "02 2c 02 c0 020000000001 0000" + gid_digits + "010203 04 02 050607");
}

TEST_CASE("a CDC message has the RFC's layout") {
    cdc::message message{0x0102, 0x03040506, {0x0708, 0x090a0b0c}, {0x0d0e, 0x0f101112}};
    const auto [flag, digits] = GENERATE(table<bool cdc::message::*, std::string>({
        {&cdc::message::writer_blocked, "8000"},
        {&cdc::message::urgent_pending, "4000"},
        {&cdc::message::urgent_present, "2000"},
        {&cdc::message::consumer_requested, "1000"},
        {&cdc::message::failover_validation, "0800"},
        {&cdc::message::done_writing, "0080"},
        {&cdc::message::closed, "0040"},
        {&cdc::message::aborted, "0020"},
    }));
    message.*flag = true;
    const bytes expected = from_hex("fe 2c 0102 03040506 0000 0708 090a0b0c 0000 0d0e 0f101112" + digits, 44);
    CHECK(samples::encoded(message) == expected);
    CHECK((cdc::decode(expected) == message));
}

TEST_CASE("a greeting keeps the layout that this release sends, and may grow") {
    const clc::signal greeting{clc::signal::type::greeting, {gid, {1, 2}}, {.port = 0x1234, .token = 5}};
    const std::string fields = gid_digits + "01020000000000000000000000000000";
    const std::string card = "01 00 1234 0000000000000005";
    const clc::packet sent = clc::encode_signal(greeting);
    CHECK(bytes{sent.bytes().begin(), sent.bytes().end()} ==
          from_hex("e2d4c3d9 f1 0038 10" + fields + card + "e2d4c3d9"));
    CHECK((clc::decode_signal(from_hex("e2d4c3d9 f1 003c 10" + fields + card + "ffffffff e2d4c3d9")) ==
           greeting));
    const auto older = clc::decode_signal(from_hex("e2d4c3d9 f1 002c 10" + fields + "e2d4c3d9"));
    CHECK(older.value().sender.revision == 0);
}
