#pragma once
#include <deque>
#include <map>
#include <utility>
#include <variant>
#include <vector>

#include "base/clock.hpp"
#include "core/transport/smcr/link/device.hpp"

namespace usersmc::testing {

class fake_pair;

/// A network of RDMA ports in which nothing moves until it is stepped.
struct fake_network {
    instant now = instant{} + 1h;
    std::map<std::uint32_t, fake_pair*> pairs;
    /// Ports that pass nothing, by their number.
    std::array<bool, 4> cut{};
    std::uint32_t next_number = 1;
    std::size_t depth = link::queue_pair::least_depth;
    std::size_t largest_region = SIZE_MAX;
    std::size_t regions = 0;
    std::size_t access_errors = 0;
    std::size_t completions = 0;
    /// Every SEND that has arrived.
    std::vector<std::vector<std::byte>>* tap = nullptr;

    /// Moves everything that can move. Returns whether anything did.
    bool run();
};

/// Keeps what a reliable connection promises, and no more: each work request lands on its own, reads its
/// source only then, and is acknowledged later still.
class fake_pair final : public link::queue_pair {
public:
    fake_pair(fake_network& network, std::uint8_t port);
    ~fake_pair() override;

    /// Each of these returns whether it did anything.
    bool transmit();
    bool acknowledge();
    bool take_interrupt() { return std::exchange(interrupted_, false); }
    /// As if the peer had sent it.
    void inject(std::span<const std::byte> message) { complete(std::vector(message.begin(), message.end())); }

    [[nodiscard]] const link::address& local() const noexcept override { return local_; }
    [[nodiscard]] const netns::usable_port& port() const noexcept override { return port_; }
    std::unique_ptr<link::region> register_memory(std::span<std::byte> bytes, link::access use,
                                                  std::string& why_not) override;
    void connect(const link::address& peer, link::role own) override;
    [[nodiscard]] state current() const noexcept override {
        return peer_ == 0 ? state::unconnected : state::ready;
    }
    [[nodiscard]] std::string problem() const override { return {}; }
    void halt() noexcept override;
    [[nodiscard]] std::size_t depth() const noexcept override { return network_.depth; }
    link::post_result post(const link::work& request) noexcept override;
    void poll(link::completion_sink& sink) noexcept override;
    void listen() noexcept override { listening_ = true; }

private:
    class fake_region;
    struct send_request {
        std::vector<std::byte> message;
        std::uint64_t id;
        bool signalled;
    };
    using completion = std::variant<std::uint64_t, std::vector<std::byte>, const char*>;

    [[nodiscard]] fake_pair* reachable_peer() const;
    bool wait_for_peer();
    std::byte* resolve(link::memory_key key, std::size_t size, link::access use);
    void complete(completion entry);
    void fail(const char* cause);

    fake_network& network_;
    netns::usable_port port_;
    link::address local_;
    std::uint32_t peer_ = 0;
    std::map<std::uint32_t, std::pair<std::span<std::byte>, link::access>> regions_;
    std::deque<std::variant<link::write_request, send_request>> unsent_;
    std::deque<send_request> unacknowledged_;
    /// The work requests of each post that the owner has not seen complete.
    std::map<std::uint64_t, std::size_t> outstanding_;
    std::deque<completion> completions_;
    instant stuck_since_ = never;
    bool halted_ = false;
    bool listening_ = false;
    bool interrupted_ = false;
};

}  // namespace usersmc::testing
