#pragma once
#include "core/transport/smcr/cm/credit_gate.hpp"
#include "core/transport/smcr/cm/service.hpp"

namespace usersmc::cm {

/// A queue pair that RDMA CM connects.
///
/// CM has no use for a link's GID, MAC and first sequence number, so CLC and LLC messages carry the
/// invitation in their place: the IP address as the GID and, from the server, the token as the MAC and the
/// listener's port as the sequence number.
class managed_pair final : public link::queue_pair {
public:
    struct parts {
        /// In INIT.
        std::unique_ptr<link::queue_pair> pair;
        ibv_qp* handle = nullptr;
        std::uint32_t receives = 0;
        std::uint8_t traffic_class = 0;
    };

    /// A server's starts to listen at once, and may have `failed` already. `changed` is link_end's.
    managed_pair(std::shared_ptr<service> cm, parts device, link::role side, std::function<void()> changed);

    [[nodiscard]] const link::address& local() const noexcept override { return local_; }
    [[nodiscard]] const netns::usable_port& port() const noexcept override { return device_->port(); }
    std::unique_ptr<link::region> register_memory(std::span<std::byte> bytes, link::access use,
                                                  std::string& why_not) override {
        return device_->register_memory(bytes, use, why_not);
    }
    void connect(const link::address& peer, link::role own) override;
    [[nodiscard]] state current() const noexcept override;
    [[nodiscard]] std::string problem() const override;
    [[nodiscard]] diag::reason problem_reason() const noexcept override;
    [[nodiscard]] std::string_view path() const noexcept override;
    void halt() noexcept override { device_->halt(); }

    [[nodiscard]] std::size_t depth() const noexcept override {
        return gate_ ? gate_->depth() : device_->depth();
    }
    link::post_result post(const link::work& request) noexcept override {
        return gate_ ? gate_->post(request) : device_->post(request);
    }
    void poll(link::completion_sink& sink) noexcept override {
        gate_ ? gate_->poll(sink) : device_->poll(sink);
    }
    void listen() noexcept override { device_->listen(); }

private:
    [[nodiscard]] const failure* failed() const noexcept;

    std::shared_ptr<service> service_;
    std::unique_ptr<link::queue_pair> device_;
    std::unique_ptr<credit_gate> gate_;
    link_end end_;
    link::address local_;
    std::unique_ptr<session> session_;
    /// The peer's half of the handshake has come.
    bool introduced_ = false;
};

}  // namespace usersmc::cm
