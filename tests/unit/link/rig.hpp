#pragma once
#include <random>

#include "core/transport/smcr/link/link_group.hpp"
#include "tests/unit/link/fake_rdma.hpp"

namespace usersmc::testing {

/// One process's end of a link group on the fake network.
class peer final : public link::group_host {
public:
    peer(fake_network& network, link::role own, wire::version protocol, std::vector<std::uint8_t> own_ports);

    /// The control thread's turn, if it has any cause to take one. Returns whether it had.
    bool serve();
    [[nodiscard]] fake_pair& pair(link::slot where) const;
    [[nodiscard]] bool has_logged(std::string_view text) const;

    std::unique_ptr<link::queue_pair> open_link(const link::queue_pair& beside, bool same_port) override;
    void kick() noexcept override { kicked_ = true; }
    void on_link(link::link_event event, const link::link_record& link, std::string_view detail) override;
    void complain(std::string_view what) override { log.emplace_back(what); }
    wire::bounded_list<wire::gid, 8> own_gids() override { return {}; }
    std::uint32_t random() override { return static_cast<std::uint32_t>(random_()); }

    /// The ports that are up.
    std::vector<std::uint8_t> ports;
    link::memory_budget budget;
    /// Complaints, and why links failed.
    std::vector<std::string> log;
    std::optional<link::link_group> group;

private:
    fake_network& network_;
    std::minstd_rand random_;
    bool kicked_ = true;
    instant advance_at_ = never;
    instant tend_at_{};
};

struct rmb_elements {
    link::rmb_element* server = nullptr;
    link::rmb_element* client = nullptr;
};

/// Two ends of a link group, with CLC's part done by hand. The server has ports 0 and 1, the client 2 and 3.
struct rig {
    rig(wire::version protocol, std::size_t server_ports, std::size_t client_ports,
        std::size_t depth = link::queue_pair::least_depth);

    /// First contact, or a later one. Throws if it fails.
    rmb_elements connect();
    void release(const rmb_elements& both);
    /// Runs until nothing is left to do at this moment.
    void settle();
    void wait(duration span);

    link::group_terms terms;
    fake_network network;
    peer server;
    peer client;
};

}  // namespace usersmc::testing
