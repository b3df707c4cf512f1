#include "netns/choice.hpp"

#include <catch2/catch.hpp>

#include "netns/scan.hpp"
#include "tests/unit/netns/fake_kernel.hpp"

using namespace usersmc;
using namespace usersmc::testing;
using family = netns::port_needs::family;

namespace {

/// Two adapters: a on eth0, with VLAN 5 above it, and b on eth1.
struct two_adapters {
    fake_kernel kernel;
    netns::pnet_table pnets;
    netns::port_needs needs;

    two_adapters() {
        kernel.links = {{1, "lo", {"127.0.0.1/8"}},
                        {2, "eth0", {"198.51.100.1/24", "192.0.2.1/24", "2001:db8::1/64"}},
                        {3, "eth1", {"203.0.113.1/24"}},
                        {4, "eth0.5", {"198.18.5.1/24"}, "vlan", 2, false, 5},
                        {5, "veth", {"192.0.2.77/24"}, "veth", 2}};
        const fake_port first{2,
                              {{0, {"fe80::1", "eth0", "IB/RoCE v1"}},
                               {1, {"fe80::1", "eth0"}},
                               {2, {"2001:db8::1", "eth0"}},
                               {3, {"198.51.100.1", "eth0"}},
                               {4, {"192.0.2.1", "eth0"}},
                               {5, {"198.18.5.1", "eth0.5"}}}};
        kernel.devices = {{1, "a", {first}}, {2, "b", {{3, {{0, {"203.0.113.1", "eth1"}}}}}}};
    }

    static std::string outcome(const netns::choice& made) {
        if (!made.port) return made.explain();
        return made.port->port.label() + " gid " + std::to_string(made.port->gid.index);
    }
    netns::choice choose(const std::string& local) {
        const netns::inventory seen = netns::scan(kernel);
        return netns::choose_first(seen, pnets, seen.owner_of(ip(local))->index, ip(local), needs);
    }
    std::string first(const std::string& local) { return outcome(choose(local)); }
    std::string alternate(const std::string& local) {
        return outcome(
            netns::choose_alternate(netns::scan(kernel), pnets, choose(local).port.value(), needs));
    }
};

}  // namespace

TEST_CASE_METHOD(two_adapters, "with no entry the interface's own port is used, with the address's GID") {
    CHECK(first("192.0.2.1") == "a/1 gid 4");
    CHECK(first("2001:db8::1") == "a/1 gid 2");
    CHECK(first("203.0.113.1") == "b/1 gid 0");
    CHECK(first("198.18.5.1") == "a/1 gid 5");
    CHECK(choose("198.18.5.1").port->vlan == 5);
    CHECK(first("192.0.2.77") ==
          "a/1: not on veth, which has no PNET id; b/1: not on veth, which has no PNET id");
}

TEST_CASE_METHOD(two_adapters, "the caller's needs narrow the GID") {
    needs.address_family = family::ipv4;
    CHECK(first("2001:db8::1") == "a/1 gid 3");
    needs = {.roce_v2 = false};
    CHECK(first("192.0.2.1") == "a/1 gid 0");
    CHECK_THAT(first("198.18.5.1"), Catch::StartsWith("a/1: no GID for RoCEv1 in VLAN 5"));
}

TEST_CASE_METHOD(two_adapters, "a VLAN on a bond uses the first member whose port is up") {
    kernel.links[1].master = kernel.links[2].master = 8;
    kernel.links.push_back({8, "bond0", {}, "bond"});
    kernel.links.push_back({9, "bond0.7", {"198.18.7.1/24"}, "vlan", 8, false, 7});
    for (fake_device& device : kernel.devices) device.ports[0].gids[9] = {"198.18.7.1", "bond0.7"};
    CHECK(first("198.18.7.1") == "a/1 gid 9");
    kernel.devices[0].ports[0].active = false;
    CHECK(first("198.18.7.1") == "b/1 gid 9");
}

TEST_CASE_METHOD(two_adapters, "a PNET id lends ports to any number of interfaces") {
    pnets.add({"NET1", "VETH"});
    pnets.add({"NET1", "lo"});
    pnets.add({"NET1", "", "a"});
    pnets.add({"NET2", "", "b"});
    CHECK(first("192.0.2.77") == "a/1 gid 4");
    CHECK(first("127.0.0.1") == "a/1 gid 3");
    CHECK(alternate("192.0.2.77") == "b/1: PNET id differs (NET2, not NET1)");

    needs.objection = [](const netns::rdma_port&) { return "memlock limit"; };
    CHECK(first("192.0.2.77") == "a/1: memlock limit; b/1: PNET id differs (NET2, not NET1)");
    kernel.devices[0].ports[0].active = false;
    CHECK_THAT(first("192.0.2.77"), Catch::StartsWith("a/1: port down; "));
}

TEST_CASE_METHOD(two_adapters, "a port has its interface's id, and the connection's own port comes first") {
    pnets.add({"NET1", "eth0"});
    pnets.add({"NET1", "eth1"});
    CHECK(first("203.0.113.1") == "b/1 gid 0");
    CHECK(choose("198.18.5.1").port->pnet_id == "NET1");
    kernel.devices[1].ports[0].active = false;
    CHECK(first("203.0.113.1") == "a/1 gid 3");
}

TEST_CASE_METHOD(two_adapters, "an alternate is like the first port, and on another device if it can be") {
    pnets.add({"NET1", "eth0"});
    pnets.add({"NET1", "eth1"});
    kernel.devices[0].ports.push_back({3, {{0, {"203.0.113.1", "eth1"}}}});
    CHECK(alternate("192.0.2.1") == "b/1 gid 0");
    CHECK_THAT(alternate("2001:db8::1"), Catch::Contains("b/1: no GID for RoCEv2 on IPv6"));
    kernel.devices[1].ports[0].active = false;
    CHECK(alternate("192.0.2.1") == "a/2 gid 0");
}

TEST_CASE_METHOD(two_adapters,
                 "with no PNET id an alternate must be in the same subnet, and not on loopback") {
    CHECK(alternate("192.0.2.1") == "b/1: in another subnet, and with no PNET id");
    kernel.links[2].addresses.emplace_back("192.0.2.2/24");
    kernel.devices[1].ports[0].gids[1] = {"192.0.2.2", "eth1"};
    CHECK(alternate("192.0.2.1") == "b/1 gid 1");
    kernel.devices[1].ports[0].interface = 1;
    CHECK(alternate("192.0.2.1") == "b/1: on the loopback interface");
}

TEST_CASE_METHOD(two_adapters, "another namespace's devices need an entry, and exclusive mode hides them") {
    kernel.links = {{2, "eth0", {"192.0.2.77/24"}, "veth"}};
    kernel.devices.pop_back();
    kernel.devices[0].ports[0].interface = 0;
    CHECK(first("192.0.2.77") == "a/1: its interface is in another namespace, and eth0 has no PNET id");
    pnets.add({"NET1", "eth0"});
    pnets.add({"NET1", "", "a"});
    CHECK(first("192.0.2.77") == "a/1 gid 4");

    kernel.devices.clear();
    CHECK(first("192.0.2.77") == "there is no RDMA device; a/1: no such device or port");
    kernel.exclusive = true;
    CHECK(first("192.0.2.77") ==
          "RDMA is in exclusive mode, which hides the devices of another namespace; a/1: absent or in "
          "another namespace");
}

TEST_CASE_METHOD(two_adapters, "a container's macvlan uses the port that has its address as a GID") {
    kernel.links = {{2, "net1", {"192.0.2.50/24"}, "macvlan", 2, true}};
    for (fake_device& device : kernel.devices) device.ports[0].interface = 0;
    kernel.devices[1].ports[0].gids[3] = {"192.0.2.50", "net1"};
    CHECK(first("192.0.2.50") == "b/1 gid 3");
    CHECK(choose("192.0.2.50").port->port.mac == netns::mac_address{2, 0, 0, 0, 0, 2});

    SECTION("beyond the gap that departed containers have left") {
        auto& gids = kernel.devices[1].ports[0].gids;
        gids[60] = gids.extract(3).mapped();
        CHECK(first("192.0.2.50") == "b/1 gid 60");
    }
}

TEST_CASE_METHOD(two_adapters,
                 "InfiniBand and iWARP need RDMA CM, and take an address from their interface") {
    const ip_address gid = ip("fe80::2:c903:1:2");
    std::vector<std::uint8_t> ipoib(4);
    ipoib.insert(ipoib.end(), gid.bytes.begin(), gid.bytes.end());
    kernel.links.push_back(
        {.index = 6, .name = "ib0", .addresses = {"198.18.6.1/24"}, .hardware_address = ipoib});
    kernel.devices = {{1, "hca", {{0, {{0, {"fe80::2:c903:1:2", "", "IB/RoCE v1"}}}}}, "ib"},
                      {2, "siw0", {{3, {{0, {"200:0:3::", "eth1", "IB/RoCE v1"}}}}}, "iw"}};
    CHECK_THAT(first("198.18.6.1"), Catch::StartsWith("hca/1: InfiniBand needs usersmc at both ends"));
    needs.connection_manager = true;
    for (const char* local : {"198.18.6.1", "203.0.113.1"})
        CHECK(choose(local).port.value().address == ip(local));
    CHECK(alternate("198.18.6.1") == "siw0/1: not InfiniBand");
}
