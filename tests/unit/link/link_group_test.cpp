#include <catch2/catch.hpp>

#include "tests/unit/link/rig.hpp"

using namespace usersmc;
using namespace usersmc::testing;
using link::group_type;
using phase = link::link_group::phase;

namespace {

wire::version either_version() {
    return GENERATE(wire::version::v1, wire::version::v2);
}

/// Whether a byte written by the client arrives.
bool carries(rig& ends, const rmb_elements& both, stream_state& state) {
    link::smc_connection& line = both.client->line;
    const auto value = static_cast<std::byte>(state.produced + 1);
    line.send_ring()[state.produced++] = value;
    line.tell(state);
    ends.wait(2s);
    return both.server->line.news().produced == state.produced &&
           both.server->line.receive_ring()[state.produced - 1] == value;
}

void inject(rig& ends, const llc::message& message, wire::version protocol) {
    std::array<std::byte, llc::max_size> bytes{};
    ends.server.pair(0).inject(std::span{bytes}.first(llc::encode(message, protocol, bytes)));
    ends.settle();
}

}  // namespace

TEST_CASE("a group's type follows the ports at its two ends") {
    const auto [server_ports, client_ports, at_server, at_client] =
        GENERATE(table<std::size_t, std::size_t, group_type, group_type>({
            {1, 1, group_type::single, group_type::single},
            {2, 1, group_type::asymmetric_peer, group_type::asymmetric_local},
            {1, 2, group_type::asymmetric_local, group_type::asymmetric_peer},
            {2, 2, group_type::symmetric, group_type::symmetric},
        }));
    rig ends{either_version(), server_ports, client_ports};
    ends.connect();
    CHECK(ends.server.group->current() == phase::ready);
    CHECK(ends.client.group->current() == phase::ready);
    CHECK(ends.server.group->type() == at_server);
    CHECK(ends.client.group->type() == at_client);
    CHECK(ends.server.log.empty());
    CHECK(ends.client.log.empty());
}

TEST_CASE("connections spread over both links, and each moves to a link that was added after it") {
    rig ends{either_version(), 2, 2};
    std::vector<rmb_elements> all;
    for (int count = 0; count < 8; ++count) all.push_back(ends.connect());
    CHECK(ends.server.group->links()[0]->connections == 4);
    CHECK(ends.server.group->links()[1]->connections == 4);
    std::vector<stream_state> states(all.size());
    const auto all_carry = [&] {
        for (std::size_t index = 0; index < all.size(); ++index)
            CHECK(carries(ends, all[index], states[index]));
    };

    ends.network.cut[0] = ends.network.cut[2] = true;
    all_carry();
    ends.network.cut = {};
    // Nothing tells the two ends that the path is back.
    ends.wait(40s);
    REQUIRE(ends.server.group->type() == group_type::symmetric);
    ends.network.cut[1] = true;
    all_carry();
}

TEST_CASE("after a failover a kernel peer has time to send again before it hears a new cursor") {
    rig ends{wire::version::v2, 2, 2};
    ends.terms.peer_is_kernel = GENERATE(true, false);
    const rmb_elements both = ends.connect();
    both.client->line.tell({.produced = 10});
    ends.settle();
    ends.server.group->fail_link(0, "cut", ends.network.now);
    ends.server.kick();
    both.server->line.tell({.produced = 1, .consumed = 10});
    ends.wait(link::time_limit::kernel_failover / 2);
    CHECK(both.client->line.news().consumed == (ends.terms.peer_is_kernel ? 0 : 10));
    ends.wait(link::time_limit::kernel_failover);
    CHECK(both.client->line.news().consumed == 10);
    CHECK(both.client->line.news().produced == 1);
}

TEST_CASE("a port that comes up at either end makes an asymmetric group symmetric") {
    const bool at_server = GENERATE(true, false);
    rig ends{either_version(), at_server ? 1U : 2U, at_server ? 2U : 1U};
    const std::array all{ends.connect(), ends.connect()};
    peer& lucky = at_server ? ends.server : ends.client;
    lucky.ports.push_back(at_server ? 1 : 3);
    lucky.group->ports_changed(ends.network.now);
    lucky.kick();
    ends.settle();
    CHECK(ends.server.group->type() == group_type::symmetric);
    CHECK(ends.client.group->type() == group_type::symmetric);
    CHECK(ends.network.pairs.size() == 4);
    CHECK(ends.client.log.empty());
    for (const rmb_elements& both : all) {
        stream_state state;
        CHECK(carries(ends, both, state));
    }
}

TEST_CASE("TEST LINK keeps a quiet link, and finds a dead one") {
    rig ends{either_version(), 1, 1};
    const rmb_elements both = ends.connect();
    ends.wait(200s);
    REQUIRE(ends.server.group->current() == phase::ready);
    ends.network.cut[0] = true;
    ends.wait(70s);
    CHECK(ends.server.group->cause().why == diag::reason::no_active_link);
    CHECK(both.server->line.news().lost);
    CHECK(both.client->line.news().lost);
}

TEST_CASE("a peer that takes messages but answers none loses its link") {
    rig ends{either_version(), 1, 1};
    ends.connect();
    for (int second = 0; second < 70; ++second, ends.network.now += 1s) {
        while (ends.network.run() || ends.server.serve()) continue;
    }
    CHECK(ends.server.has_logged("no answer to TEST LINK"));
}

TEST_CASE("a first link that is never confirmed ends the group") {
    rig ends{either_version(), 1, 1};
    ends.network.cut[0] = true;
    ends.connect();
    ends.wait(5s);
    CHECK(ends.server.group->cause().why == diag::reason::confirm_link_timeout);
    CHECK(ends.client.group->cause().why == diag::reason::confirm_link_timeout);
}

TEST_CASE("an empty group gives back its rings, and later ends at both ends") {
    rig ends{either_version(), 2, 2};
    std::vector<rmb_elements> all;
    for (int count = 0; count < 20; ++count) all.push_back(ends.connect());
    for (const rmb_elements& both : all) ends.release(both);
    ends.wait(11s);
    CHECK(ends.network.regions == 0);
    CHECK(ends.server.budget.mapped + ends.server.budget.pinned == 0);
    REQUIRE(ends.client.group->current() == phase::ready);
    ends.wait(591s);
    CHECK(ends.client.group->cause().detail == "the peer ended the group");
    ends.wait(2s);
    CHECK(ends.network.pairs.empty());
}

TEST_CASE("a group is full at its limit on connections") {
    rig ends{wire::version::v2, 1, 1};
    for (int count = 0; count < 254; ++count) ends.connect();
    CHECK_FALSE(ends.server.group->is_full());
    ends.connect();
    CHECK(ends.server.group->is_full());
}

TEST_CASE("a bad LLC message ends its link, and the other carries on") {
    const wire::version protocol = either_version();
    rig ends{protocol, 2, 2};
    const rmb_elements both = ends.connect();
    std::array<std::byte, llc::base_size> raw{std::byte{0x0f}, std::byte{llc::base_size}};
    const char* logged = "unexpected LLC message";
    SECTION("cut short") {
        ends.server.pair(0).inject(std::span{raw}.first(3));
        logged = "malformed LLC message";
    }
    SECTION("of an unknown type") {
        ends.server.pair(0).inject(raw);
    }
    SECTION("an answer to nothing") {
        inject(ends, llc::confirm_rkey{.reply = true}, protocol);
    }
    SECTION("a second CONFIRM LINK") {
        inject(ends, llc::confirm_link{.reply = true}, protocol);
    }
    stream_state state;
    CHECK(carries(ends, both, state));
    CHECK(ends.server.has_logged(logged));
    CHECK(ends.client.has_logged("the peer deleted it"));
}

TEST_CASE("an optional LLC message of an unknown type is dropped") {
    rig ends{wire::version::v1, 1, 1};
    ends.connect();
    ends.server.pair(0).inject(
        std::array<std::byte, llc::base_size>{std::byte{0x85}, std::byte{llc::base_size}});
    ends.settle();
    CHECK(ends.server.log.empty());
}

TEST_CASE("DELETE RKEY names the keys that were unknown") {
    const wire::version protocol = either_version();
    rig ends{protocol, 1, 1};
    const rmb_elements both = ends.connect();
    std::vector<std::vector<std::byte>> sent;
    ends.network.tap = &sent;
    inject(ends, llc::delete_rkey{.rkeys = {ends.client.group->disclose(*both.client).buffer.key, 9999}},
           protocol);
    const auto reply = std::get<llc::delete_rkey>(llc::decode(sent.at(0)).value().body);
    CHECK(reply.some_unknown);
    CHECK(reply.failures == (protocol == wire::version::v1 ? 0x40 : 1));

    both.server->line.tell({.produced = 1000});
    CHECK(both.server->line.news().lost);
}
