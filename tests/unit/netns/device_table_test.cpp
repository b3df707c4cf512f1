#include "netns/device_table.hpp"

#include <catch2/catch.hpp>
#include <set>

#include "tests/unit/netns/fake_kernel.hpp"

using namespace usersmc;
using namespace usersmc::testing;
using strings = std::vector<std::string>;

namespace {

fake_device adapter(std::uint32_t index) {
    return {index, "mlx5_0", {{2, {{0, {"fe80::ff:fe00:2", "eth0"}}, {1, {"192.0.2.1", "eth0"}}}}}};
}

struct watched_namespace {
    std::unique_ptr<fake_kernel> owner = std::make_unique<fake_kernel>();
    fake_kernel& kernel = *owner;
    netns::device_table table{std::move(owner)};

    watched_namespace() { kernel.links = {{1, "lo", {"127.0.0.1/8"}}, {2, "eth0", {"192.0.2.1/24"}}}; }

    strings news() {
        constexpr std::array names{"added", "removed", "up", "down", "readdressed"};
        strings lines;
        for (const auto& [what, port] : table.update())
            lines.push_back(port.label() + ' ' + names.at(static_cast<int>(what)));
        return lines;
    }
    void plug(const fake_device& device) {
        kernel.devices.push_back(device);
        kernel.announce_uevent("add", "infiniband");
    }
};

}  // namespace

TEST_CASE_METHOD(watched_namespace, "a device is followed as it comes, changes and goes") {
    plug(adapter(3));
    CHECK(news() == strings{"mlx5_0/1 added"});
    CHECK(table.current().ports.at(0).mac == netns::mac_address{2, 0, 0, 0, 0, 2});

    kernel.devices[0].ports[0].active = false;
    kernel.announce_link();
    CHECK(news() == strings{"mlx5_0/1 down"});
    kernel.devices[0].ports[0].active = true;
    kernel.announce_link();
    CHECK(news() == strings{"mlx5_0/1 up"});

    kernel.devices.clear();
    plug(adapter(4));
    CHECK(news() == strings{"mlx5_0/1 removed", "mlx5_0/1 added"});
}

TEST_CASE_METHOD(watched_namespace, "what the kernel does after announcing it is still noticed") {
    kernel.exclusive = true;
    plug(adapter(3));
    news();
    kernel.announce_uevent("remove", "infiniband");
    CHECK(news().empty());

    SECTION("a move to another namespace") {
        kernel.devices.clear();
        kernel.ring_alarm();
        CHECK(news() == strings{"mlx5_0/1 removed"});
    }
    SECTION("a GID that follows its address") {
        kernel.devices[0].ports[0].gids[2] = {"192.0.2.9", "eth0"};
        kernel.ring_alarm();
        CHECK(news() == strings{"mlx5_0/1 readdressed"});
    }
    CHECK_FALSE(kernel.alarm_is_set);
}

TEST_CASE_METHOD(watched_namespace, "other subsystems cause no scan, and lost events do") {
    kernel.devices = {adapter(3)};
    kernel.announce_uevent("add", "block");
    CHECK(news().empty());
    kernel.lost_events = true;
    CHECK(news() == strings{"mlx5_0/1 added"});
}

TEST_CASE_METHOD(watched_namespace, "ports 1 and 2 are listed, with GIDs beyond a hole") {
    plug({5, "three", {{2, {{0, {"fe80::1", "eth0"}}, {30, {"192.0.2.1", "eth0"}}}}, {}, {}}});
    plug({6, "usnic_0", {{}}, "usnic"});
    CHECK(news() == strings{"three/1 added", "three/2 added"});
    CHECK(table.current().ports.at(0).gids.at(1).index == 30);
}

TEST_CASE_METHOD(watched_namespace, "a port whose interface is elsewhere has the MAC in its first GID") {
    plug({1, "rxe0", {{0, {{0, {"fe80::1034:56ff:fe78:9abc", "eth0"}}}}}});
    news();
    CHECK(table.current().ports.at(0).mac == netns::mac_address{0x12, 0x34, 0x56, 0x78, 0x9a, 0xbc});
}

TEST_CASE("the peer id is two random bytes and a MAC, and outlives the device") {
    std::set<int> instances;
    for (int process = 0; process < 8; ++process) {
        watched_namespace space;
        space.plug(adapter(3));
        space.news();
        const auto id = space.table.peer_id();
        CHECK(std::equal(id.begin() + 2, id.end(), space.table.current().ports.at(0).mac.begin()));
        instances.insert(id[0] << 8 | id[1]);
        space.kernel.devices.clear();
        space.table.rescan();
        CHECK(space.table.peer_id() == id);
    }
    CHECK(instances.size() > 4);
}

TEST_CASE_METHOD(watched_namespace,
                 "a connection's interface is its route's, or within a namespace its address's") {
    plug(adapter(3));
    news();
    flow ends{kernel.net(), {ip("192.0.2.1"), 80}, {ip("192.0.2.2"), 4000}};
    kernel.route_interface = 2;
    CHECK(table.choose(ends, {}, {}).port.has_value());
    kernel.route_interface = 1;
    CHECK_FALSE(table.choose(ends, {}, {}).port.has_value());
    kernel.route_is_local = true;
    CHECK(table.choose(ends, {}, {}).port.has_value());

    ++ends.net;
    CHECK(table.choose(ends, {}, {}).explain() ==
          "the socket belongs to another namespace than the process; mlx5_0/1: another namespace");
}

TEST_CASE_METHOD(watched_namespace, "what hinders the listing is named") {
    plug(adapter(3));
    SECTION("netlink") {
        kernel.rdma_error = -EPERM;
        news();
        CHECK(table.current().problem == "netlink cannot list RDMA devices: Operation not permitted");
    }
    SECTION("sysfs") {
        kernel.has_sysfs = false;
        news();
        CHECK_THAT(table.current().problem, Catch::Contains("/sys is not mounted"));
    }
}

TEST_CASE("the real kernel lists loopback and routes to it") {
    netns::device_table table;
    const netns::interface* loopback = table.current().owner_of(ip("127.0.0.1"));
    REQUIRE(loopback != nullptr);
    CHECK(loopback->is_loopback);
    const auto route = table.route_to(ip("127.0.0.1"), ip("127.0.0.2"));
    REQUIRE(route);
    CHECK((route->is_local && route->interface_index == loopback->index && !route->gateway));
    CHECK(table.fd() >= 0);
}
