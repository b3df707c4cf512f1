#pragma once
#include <map>
#include <string>
#include <vector>

#include "netns/device_source.hpp"

namespace usersmc::testing {

ip_address ip(const std::string& text);

struct fake_link {
    int index = 0;
    std::string name;
    /// As `192.0.2.1/24`.
    std::vector<std::string> addresses;
    std::string kind;
    int lower = 0;
    bool lower_is_elsewhere = false;
    std::uint16_t vlan = 0;
    int master = 0;
    /// If empty, 02:00:00:00:00:INDEX.
    std::vector<std::uint8_t> hardware_address;
};

struct fake_gid {
    std::string value;
    std::string interface;
    std::string type = "RoCE v2";
};

struct fake_port {
    int interface = 0;
    std::map<int, fake_gid> gids;
    bool active = true;
};

struct fake_device {
    std::uint32_t index = 0;
    std::string name;
    std::vector<fake_port> ports;
    std::string protocol = "roce";
};

/// One namespace of a kernel. It speaks only in netlink messages and sysfs lines.
class fake_kernel final : public netns::device_source {
public:
    std::vector<fake_link> links;
    std::vector<fake_device> devices;
    bool exclusive = false;
    bool has_sysfs = true;
    int rdma_error = 0;
    int route_interface = 0;
    bool route_is_local = false;
    bool alarm_is_set = false;
    bool lost_events = false;

    void announce_link();
    void announce_uevent(const std::string& action, const std::string& subsystem);
    void ring_alarm();

    [[nodiscard]] net_cookie net() const override { return 7; }
    int ask(int protocol, const netns::netlink_request& request,
            const netns::message_handler& on_reply) override;
    std::optional<std::string> read(const std::string& path) override;
    [[nodiscard]] int fd() const override { return -1; }
    bool drain(const event_handler& on_event) override;
    void set_alarm(duration /*delay*/) override { alarm_is_set = true; }

private:
    void answer_route(int type, const netns::message_handler& on_reply) const;
    void answer_rdma(const netns::netlink_message& request, const netns::message_handler& on_reply) const;
    std::vector<std::pair<int, std::string>> events_;
    bool rung_ = false;
};

}  // namespace usersmc::testing
