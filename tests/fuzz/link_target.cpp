#include <stdexcept>

#include "core/stream/rfc_stream.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/unit/link/rig.hpp"
#include "tests/unit/wire/samples.hpp"

namespace usersmc::fuzz {
namespace {

enum action : std::uint8_t { connect, release, transfer, inject, cut, wait, settle, action_count };

/// A link group whose ends also hear messages that neither sent.
class scene {
public:
    explicit scene(unsigned shape)
        : rig_{(shape & 1U) != 0 ? wire::version::v2 : wire::version::v1, 1 + (shape >> 1U & 1U),
               1 + (shape >> 2U & 1U)} {
        for (testing::peer* end : {&rig_.server, &rig_.client})
            end->budget.send_size = end->budget.receive_size = 16384;
    }

    void act(input& data) {
        const unsigned code = take_byte(data);
        const unsigned detail = take_byte(data);
        switch (code % action_count) {
            case connect:
                return add_connection();
            case release:
                return release_connection();
            case transfer:
                return move_bytes(detail);
            case inject:
                return inject_message(detail, data);
            case cut:
                rig_.network.cut[detail % 4] = detail >= 128;
                return;
            case wait:
                return skip(detail * 200ms);
            default:
                return rig_.settle();
        }
    }

    /// Whatever it has heard, a group with no connections ends, and leaves no memory registered.
    void finish() {
        while (!connections_.empty()) release_connection();
        for (int i = 0; i < 6; ++i) skip(15min);
        for (testing::peer* end : {&rig_.server, &rig_.client}) {
            const link::link_group::phase reached = end->group->current();
            expect(has_abandoned_element_ || reached == link::link_group::phase::ended || !has_connected_);
            end->group.reset();
        }
        expect(rig_.network.regions == 0);
    }

private:
    struct connection {
        testing::rmb_elements rmb_elements;
        std::array<rfc_stream, 2> streams;
    };

    void skip(duration span) {
        rig_.settle();
        rig_.network.now += span;
        rig_.settle();
    }
    void add_connection() {
        using phase = link::link_group::phase;
        const phase wanted = has_connected_ ? phase::ready : phase::forming;
        const bool can = rig_.server.group->current() == wanted && rig_.client.group->current() == wanted;
        if (!can || has_abandoned_element_ || connections_.size() == 4) return;
        try {
            const testing::rmb_elements both = rig_.connect();
            const auto stream_on = [](link::smc_connection& line) {
                return rfc_stream{line.send_ring(), line.receive_ring()};
            };
            connections_.push_back({both, {stream_on(both.server->line), stream_on(both.client->line)}});
            has_connected_ = true;
        } catch (const std::runtime_error&) {
            has_abandoned_element_ = true;
        }
    }
    void release_connection() {
        if (connections_.empty()) return;
        rig_.release(connections_.back().rmb_elements);
        connections_.pop_back();
    }
    void move_bytes(unsigned detail) {
        if (connections_.empty()) return;
        connection& last = connections_.back();
        link::smc_connection& line =
            (detail % 2 == 0 ? last.rmb_elements.server : last.rmb_elements.client)->line;
        rfc_stream& stream = last.streams[detail % 2];
        std::vector<std::byte> buffer(detail * 100);
        const iovec part{buffer.data(), buffer.size()};
        io_cursor from{&part, buffer.size()};
        io_cursor into = from;
        stream.hear(line.fresh_news());
        expect(stream.available() <= line.receive_ring().size() &&
               stream.undelivered() <= line.send_ring().size());
        stream.send(from, detail % 16 == 3);
        stream.receive(into, false);
        line.tell(stream.mine());
    }
    void inject_message(unsigned detail, input& data) {
        const std::size_t wanted = take_byte(data);
        const std::size_t length = std::min(wanted, data.size());
        bytes message = as_seed(data.first(length));
        data = data.subspan(length);
        const bool to_server = detail % 2 == 0;
        // No mutation would guess a token.
        if (auto update = cdc::decode(message); update && !connections_.empty()) {
            const testing::rmb_elements& last = connections_.back().rmb_elements;
            update->alert_token = (to_server ? last.server : last.client)->line.token();
            message = samples::encoded(*update);
        }
        testing::peer& target = to_server ? rig_.server : rig_.client;
        const link::slot where = detail / 2 % link::slot_count;
        if (target.group->links()[where]) target.pair(where).inject(message);
    }

    testing::rig rig_;
    std::vector<connection> connections_;
    bool has_connected_ = false;
    /// The rig leaves its RMB elements taken when a connection fails.
    bool has_abandoned_element_ = false;
};

/// A byte for the group's shape, then actions.
void run_link_group(input data) {
    scene group{take_byte(data)};
    for (int steps = 0; steps < 64 && !data.empty(); ++steps) group.act(data);
    group.finish();
}

std::vector<bytes> link_group_seeds() {
    std::vector<bytes> all;
    const auto add = [&](wire::version protocol, const bytes& message) {
        if (message.size() > 255) return;
        const std::size_t shape = (protocol == wire::version::v2 ? 1 : 0) + all.size() % 4 * 2;
        const std::vector<std::size_t> before{shape, connect, 0,          transfer,
                                              200,   inject,  all.size(), message.size()};
        bytes& seed = all.emplace_back();
        for (const std::size_t code : before) seed.push_back(static_cast<std::byte>(code));
        seed.insert(seed.end(), message.begin(), message.end());
        for (const unsigned code : {+settle, 0, +connect, 0, +cut, 128, +transfer, 9, +wait, 50}) {
            seed.push_back(static_cast<std::byte>(code));
        }
    };
    for (const auto& message : samples::llc_messages()) add(message.protocol, samples::encoded(message));
    add(wire::version::v2,
        samples::encoded(cdc::message{.sequence = 9, .producer = {0, 100}, .urgent_present = true}));
    return all;
}

const target link_group_target{"link_group", run_link_group, link_group_seeds};

}  // namespace
}  // namespace usersmc::fuzz
