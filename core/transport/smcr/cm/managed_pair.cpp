#include "core/transport/smcr/cm/managed_pair.hpp"

namespace usersmc::cm {

managed_pair::managed_pair(std::shared_ptr<service> cm, parts device, link::role side,
                           std::function<void()> changed)
    : service_{std::move(cm)},
      device_{std::move(device.pair)},
      end_{.device = device_->port().port.device,
           .address = device_->port().address,
           .is_infiniband = device_->port().port.kind == netns::transport::infiniband,
           .pair = device.handle,
           .changed = std::move(changed),
           .traffic_class = device.traffic_class},
      local_{device_->local()} {
    if (device_->port().port.kind == netns::transport::iwarp)
        gate_ = std::make_unique<credit_gate>(*device_, device.receives);
    local_.gid = end_.address.bytes;
    if (side == link::role::client) return;
    session_ = service_->expect(end_);
    local_.mac = session_->ticket().token;
    local_.initial_psn = session_->ticket().listener.port;
}

void managed_pair::connect(const link::address& peer, link::role own) {
    introduced_ = true;
    if (own == link::role::server) return;
    const endpoint listener{{peer.gid}, static_cast<std::uint16_t>(peer.initial_psn)};
    session_ = service_->connect(end_, {listener, peer.mac});
}

link::queue_pair::state managed_pair::current() const noexcept {
    if (failed() != nullptr || device_->current() == state::failed) return state::failed;
    if (!introduced_) return state::unconnected;
    return session_->current() == session::state::established ? state::ready : state::connecting;
}

const failure* managed_pair::failed() const noexcept {
    if (!session_) return nullptr;
    const std::optional<failure>& cause = session_->why_failed();
    return cause ? &*cause : nullptr;
}

std::string managed_pair::problem() const {
    return failed() != nullptr ? failed()->detail() : device_->problem();
}

diag::reason managed_pair::problem_reason() const noexcept {
    return failed() != nullptr ? failed()->why : device_->problem_reason();
}

std::string_view managed_pair::path() const noexcept {
    if (!session_ || session_->path().empty()) return "rdma_cm";
    return session_->path();
}

}  // namespace usersmc::cm
