#include "tests/unit/wire/samples.hpp"

namespace usersmc::samples {
namespace {

using wire::version;

constexpr wire::peer_id peer{1, 2, 3, 4, 5, 6, 7, 8};
constexpr wire::mac_address mac{2, 0, 0, 0, 0, 9};
constexpr wire::gid gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 1};

clc::proposal fullest_proposal() {
    clc::proposal full{.v1_modes = clc::offer::both,
                       .v2_modes = clc::offer::both,
                       .peer = peer,
                       .gid = gid,
                       .mac = mac,
                       .v1_ism = {0x1122334455667788, 7},
                       .vendor = {{1, 2, 3}, {4, 5, 6, 7, 8}},
                       .prefixes = {{192, 0, 2, 0}, 24},
                       .v2 = {1, true, gid, 255, 2, 1, {}, clc::smcd_v2_offer{clc::name::of("SEID")}}};
    for (std::uint8_t i = 0; i < 8; ++i) {
        full.prefixes.ipv6.push_back({{0x20, 0x01, 0x0d, 0xb8, i}, 64});
        full.v2.user_eids.push_back(clc::name::of("EID"));
        full.v2.smcd->devices.push_back({i, i});
    }
    return full;
}

/// `value` at later contact in v1 and v2, and at first contact in v1, v2.0 and v2.1.
template <class Message>
void add_contacts(std::vector<clc::message>& all, Message value) {
    value.protocol = version::v1;
    all.push_back(value);
    value.first_contact = true;
    all.push_back(value);
    value.protocol = version::v2;
    value.first_contact = false;
    value.eid = clc::name::of("USERSMC");
    if constexpr (std::is_base_of_v<clc::smcd_parameters, Message>)
        value.channel_id = value.gid_extension = 0xfffe;
    all.push_back(value);
    value.first_contact = true;
    if constexpr (std::is_same_v<clc::smcr_confirm, Message>) value.client_gids = {gid, gid};
    value.extension = {true, clc::os_type::aix, 0, clc::name::of("host")};
    all.push_back(value);
    value.extension = {true, clc::os_type::zos, 1, clc::name::of("host"), 255, 2, 1, {1, 2, 3, 4}};
    all.push_back(value);
}

}  // namespace

std::vector<clc::message> clc_messages() {
    std::vector<clc::message> all{
        clc::proposal{version::v1, clc::offer::smcr, clc::offer::none, peer, gid, mac, true},
        clc::proposal{.v1_modes = clc::offer::smcr, .prefixes = {{192, 0, 2, 0}, 24}},
        clc::proposal{.v2_modes = clc::offer::smcr, .v2 = {.user_eids = {clc::name::of("A")}}},
        fullest_proposal(),
        clc::decline{version::v1, true, peer, 0x03030000},
        clc::decline{version::v2, false, peer, 0x0a000001, clc::os_type::zos, {1, 2, 3, 4}},
    };
    const clc::smcr_parameters smcr{version::v1,
                                    false,
                                    peer,
                                    gid,
                                    mac,
                                    0x010203,
                                    0x04050607,
                                    8,
                                    0x090a0b0c,
                                    5,
                                    wire::mtu::bytes_4096,
                                    0x1112131415161718,
                                    0x191a1b};
    const clc::smcd_parameters smcd{version::v1, false, 0x0102030405060708, 0x1112131415161718,
                                    3,           6,     0x21222324};
    add_contacts(all, clc::smcr_accept{smcr});
    add_contacts(all, clc::smcr_confirm{smcr});
    add_contacts(all, clc::smcd_accept{smcd});
    add_contacts(all, clc::smcd_confirm{smcd});
    return all;
}

std::vector<llc::decoded> llc_messages() {
    constexpr llc::rkey_pair pair{1, 2, 0x0304050607080910};
    constexpr llc::link_rkey other{2, 0x11121314, 0x2122232425262728};
    const llc::add_link add{true, false, {}, mac, gid, 0x010203, 2, wire::mtu::bytes_2048, 0x040506};
    llc::add_link rejection = add;
    rejection.rejected = true;
    rejection.rejection = llc::add_link_rejection::bad_mtu;
    llc::add_link longest = add;
    longest.direct = true;
    longest.client_target_gid = gid;
    llc::delete_rkey many;
    while (longest.rkeys.push_back(pair)) many.rkeys.push_back(many.rkeys.size());

    std::vector<llc::decoded> all{
        {version::v1, rejection},
        {version::v1, llc::add_link_continuation{true, 2, 5, {pair, pair}}},
        {version::v2, longest},
        {version::v2, many},
        {version::v2, llc::request_add_link{false, {gid, gid, gid}}},
    };
    for (const version protocol : {version::v1, version::v2}) {
        all.push_back({protocol, llc::confirm_link{true, true, mac, gid, 0x010203, 1, 0x04050607, 2, 255}});
        all.push_back({protocol, add});
        all.push_back({protocol, llc::delete_link{true, true, true, 3, llc::delete_reason::no_such_group}});
        all.push_back(
            {protocol, llc::confirm_rkey{true, true, true, 2, 7, 0x0102030405060708, {other, other}}});
        all.push_back({protocol, llc::confirm_rkey_continuation{true, true, 3, {other, other, other}}});
        all.push_back({protocol, llc::test_link{true, gid}});
        all.push_back({protocol, llc::delete_rkey{true, true, 0x81, {1, 2, 3, 4, 5, 6, 7, 8}}});
    }
    return all;
}

cdc::message cdc_message() {
    return {0x0102, 0x03040506, {7, 8}, {9, 10}, true, true, true, true, true, true, true, true, {1, 2, 3}};
}

bytes encoded(const clc::message& message) {
    const clc::packet packet = clc::encode(message);
    return {packet.bytes().begin(), packet.bytes().end()};
}

bytes encoded(const llc::decoded& message) {
    bytes out(llc::max_size, std::byte{0xee});
    out.resize(llc::encode(message.body, message.protocol, out));
    return out;
}

bytes encoded(const cdc::message& message) {
    bytes out(cdc::size, std::byte{0xee});
    cdc::encode(message, std::span{out}.first<cdc::size>());
    return out;
}

}  // namespace usersmc::samples
