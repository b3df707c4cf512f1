#include "tests/unit/link/rig.hpp"

#include <stdexcept>

namespace usersmc::testing {
namespace {

std::vector<std::uint8_t> ports_from(std::uint8_t first, std::size_t count) {
    std::vector<std::uint8_t> numbers{first, static_cast<std::uint8_t>(first + 1)};
    numbers.resize(count);
    return numbers;
}

}  // namespace

peer::peer(fake_network& network, link::role own, wire::version protocol, std::vector<std::uint8_t> own_ports)
    : ports{std::move(own_ports)}, network_{network}, random_{ports[0] + 1U} {
    group.emplace(*this, budget, own, protocol, 0x100U << ports[0],
                  std::make_unique<fake_pair>(network, ports[0]));
}

bool peer::serve() {
    if (!group) return false;
    bool interrupted = false;
    for (link::slot where = 0; where < link::slot_count; ++where) {
        if (group->links()[where]) interrupted |= pair(where).take_interrupt();
    }
    const bool tends = interrupted || network_.now >= tend_at_;
    if (tends) tend_at_ = group->demux().tend(interrupted, false) ? network_.now + 1ms : never;
    const bool advances = std::exchange(kicked_, false) || network_.now >= advance_at_;
    if (advances) advance_at_ = group->advance(network_.now);
    return tends || advances;
}

fake_pair& peer::pair(link::slot where) const {
    return static_cast<fake_pair&>(*group->links().at(where).value().device);
}

bool peer::has_logged(std::string_view text) const {
    return std::any_of(log.begin(), log.end(),
                       [&](const auto& line) { return line.find(text) != line.npos; });
}

std::unique_ptr<link::queue_pair> peer::open_link(const link::queue_pair& beside, bool same_port) {
    for (const std::uint8_t port : ports) {
        if ((port == beside.port().port.device_index) == same_port)
            return std::make_unique<fake_pair>(network_, port);
    }
    return nullptr;
}

void peer::on_link(link::link_event event, const link::link_record& /*link*/, std::string_view detail) {
    if (event == link::link_event::failed) log.emplace_back(detail);
}

rig::rig(wire::version protocol, std::size_t server_ports, std::size_t client_ports, std::size_t depth)
    : network{.depth = depth},
      server{network, link::role::server, protocol, ports_from(0, server_ports)},
      client{network, link::role::client, protocol, ports_from(2, client_ports)} {}

rmb_elements rig::connect() {
    const bool first = server.group->current() == link::link_group::phase::forming;
    link::refusal why_not;
    const auto need = [&](bool done) {
        if (!done) throw std::runtime_error{"no connection: " + why_not.detail};
    };
    const auto announce = [&](peer& end, link::rmb_element& place) {
        end.kick();
        settle();
        need(end.group->state_of(place, why_not) == link::link_group::element_state::ready);
        return end.group->disclose(place);
    };
    rmb_elements both{server.group->take_element(std::nullopt, why_not)};
    need(both.server != nullptr);
    const link::element accept = announce(server, *both.server);

    both.client = client.group->take_element(client.group->find_link(accept.link), why_not);
    need(both.client != nullptr);
    if (first) client.group->start(accept.link, terms, network.now);
    need(client.group->bind(*both.client, accept, why_not));
    const link::element confirm = announce(client, *both.client);

    if (first) server.group->start(confirm.link, terms, network.now);
    need(server.group->bind(*both.server, confirm, why_not));
    server.kick();
    settle();
    return both;
}

void rig::release(const rmb_elements& both) {
    server.group->release(*both.server, network.now);
    client.group->release(*both.client, network.now);
    settle();
}

void rig::settle() {
    for (bool moved = true; moved;) {
        moved = network.run();
        moved |= server.serve();
        moved |= client.serve();
    }
}

void rig::wait(duration span) {
    for (const instant end = network.now + span; settle(), network.now < end;) network.now += 100ms;
}

}  // namespace usersmc::testing
