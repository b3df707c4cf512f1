#pragma once
#include "base/mapping.hpp"
#include "core/transport/smcr/link/device.hpp"
#include "core/transport/smcr/verbs/device.hpp"
#include "core/transport/smcr/verbs/work_queues.hpp"
#include "netns/choice.hpp"

namespace usersmc::verbs {

/// A link's queue pair on a real device. Its protection domain is its own, so that a key given to one peer
/// is of no use to another.
class queue_pair final : public link::queue_pair {
public:
    /// In the INIT state, with its receives posted. Null, with `why_not`, on failure.
    static std::unique_ptr<queue_pair> open(std::shared_ptr<device> owner, const netns::usable_port& port,
                                            net_cookie net, std::uint8_t traffic_class,
                                            interrupt_target& target, std::string& why_not);
    ~queue_pair() override;

    /// The least that a link pins for its messages, apart from any ring.
    static std::size_t own_memory() noexcept;
    [[nodiscard]] ibv_qp* handle() const noexcept { return pair_; }
    [[nodiscard]] std::uint32_t receives() const noexcept { return shape_.receives; }

    [[nodiscard]] const link::address& local() const noexcept override { return local_; }
    [[nodiscard]] const netns::usable_port& port() const noexcept override { return port_; }
    std::unique_ptr<link::region> register_memory(std::span<std::byte> bytes, link::access use,
                                                  std::string& why_not) override;
    void connect(const link::address& peer, link::role own) override;
    [[nodiscard]] state current() const noexcept override {
        return device_->is_dead() ? state::failed : state_;
    }
    [[nodiscard]] std::string problem() const override { return problem_; }
    void halt() noexcept override;

    [[nodiscard]] std::size_t depth() const noexcept override { return shape_.sends; }
    link::post_result post(const link::work& request) noexcept override { return queues_->post(request); }
    void poll(link::completion_sink& sink) noexcept override { queues_->poll(sink); }
    void listen() noexcept override { queues_->listen(); }

private:
    queue_pair(std::shared_ptr<device> owner, netns::usable_port port, net_cookie net) noexcept;
    std::string create(interrupt_target& target);
    std::string read_limits();
    std::string start_receiving();

    std::shared_ptr<device> device_;
    netns::usable_port port_;
    net_cookie net_;
    link::address local_;
    device_limits limits_;
    link_shape shape_;
    std::uint32_t inline_size_ = 0;
    std::uint8_t traffic_class_ = 0;
    state state_ = state::unconnected;
    std::string problem_ = "the device has failed";
    ibv_pd* domain_ = nullptr;
    ibv_cq* completions_ = nullptr;
    ibv_qp* pair_ = nullptr;
    mapping messages_;
    ibv_mr* messages_region_ = nullptr;
    std::optional<work_queues> queues_;
};

}  // namespace usersmc::verbs
