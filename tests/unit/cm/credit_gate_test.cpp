#include "core/transport/smcr/cm/credit_gate.hpp"

#include <catch2/catch.hpp>
#include <deque>
#include <random>

using namespace usersmc;
using link::post_result;

namespace {

using message = std::vector<std::byte>;

/// As on iWARP: a send completes when it has left, and one that finds no receive is fatal.
class strict_pair final : public link::queue_pair {
public:
    strict_pair* peer = nullptr;
    std::uint32_t receives = 0;

    [[nodiscard]] const link::address& local() const noexcept override { return address_; }
    [[nodiscard]] const netns::usable_port& port() const noexcept override { return port_; }
    std::unique_ptr<link::region> register_memory(std::span<std::byte> /*bytes*/, link::access /*use*/,
                                                  std::string& /*why_not*/) override {
        return nullptr;
    }
    void connect(const link::address& /*peer*/, link::role /*own*/) override {}
    [[nodiscard]] state current() const noexcept override { return state::ready; }
    [[nodiscard]] std::string problem() const override { return {}; }
    void halt() noexcept override {}
    void listen() noexcept override {}
    [[nodiscard]] std::size_t depth() const noexcept override { return least_depth; }

    post_result post(const link::work& request) noexcept override {
        const bool overruns = peer->inbox_.size() == peer->receives || request.id - completed_ >= depth();
        if (overruns) return post_result::failed;
        peer->inbox_.emplace_back(request.message.begin(), request.message.end());
        if (request.signalled) signalled_.push_back(request.id);
        return post_result::posted;
    }
    void poll(link::completion_sink& sink) noexcept override {
        for (const std::uint64_t id : std::exchange(signalled_, {})) {
            completed_ = id + 1;
            sink.on_sent(id);
        }
        for (const message& next : std::exchange(inbox_, {})) sink.on_message(next);
    }

private:
    link::address address_;
    netns::usable_port port_;
    std::deque<message> inbox_;
    std::vector<std::uint64_t> signalled_;
    std::uint64_t completed_ = 0;
};

message numbered(std::uint64_t number) {
    return message(number % 50 == 7 ? 500 : 44,
                   static_cast<std::byte>(number));  // NOLINT(modernize-return-braced-init-list)
}

struct party final : link::completion_sink {
    explicit party(std::uint32_t receives) : gate{device, receives} { device.receives = receives; }

    void send() {
        if (sent - completed == gate.depth()) return;
        const post_result result = gate.post({{}, numbered(sent), sent, sent % 4 == 3});
        faults += result == post_result::failed ? 1 : 0;
        sent += result == post_result::posted ? 1 : 0;
    }
    void on_sent(std::uint64_t id) noexcept override {
        faults += id < completed || id >= sent ? 1 : 0;
        completed = id + 1;
    }
    void on_message(std::span<const std::byte> bytes) noexcept override {
        faults += std::ranges::equal(bytes, numbered(received++)) ? 0 : 1;
    }
    void on_failure(const char* /*cause*/) noexcept override { ++faults; }

    strict_pair device;
    cm::credit_gate gate;
    std::uint64_t sent = 0;
    std::uint64_t completed = 0;
    std::uint64_t received = 0;
    int faults = 0;
};

}  // namespace

TEST_CASE("a slow reader's receives never run out, and every message arrives in order") {
    const unsigned seed = GENERATE(range(0U, 12U));
    CAPTURE(seed);
    std::mt19937 random{seed};
    std::array<party, 2> parties{party{16}, party{seed % 2 == 0 ? 17U : 256U}};
    parties[0].device.peer = &parties[1].device;
    parties[1].device.peer = &parties[0].device;

    for (int turn = 0; turn < 200; ++turn) {
        party& busy = parties[random() % 2];
        for (auto steps = random() % 400; steps > 0; --steps) {
            if (random() % 8 == 0) busy.gate.poll(busy);
            busy.send();
        }
    }
    for (int round = 0; round < 20; ++round) {
        for (party& each : parties) each.gate.poll(each);
    }
    for (const int side : {0, 1}) {
        CHECK(parties[side].faults == 0);
        CHECK(parties[side].sent > 300);
        CHECK(parties[side].sent == parties[1 - side].received);
        CHECK(parties[side].sent - parties[side].completed < 4);
    }
}
