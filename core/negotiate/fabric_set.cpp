#include "core/negotiate/fabric_set.hpp"

#include "core/transport/smcr/verbs/verbs_fabric.hpp"

namespace usersmc {

fabric& fabric_set::rdma() {
    if (!rdma_) {
        rdma_ = make_verbs_fabric(loop_);
        polled_rdma_.store(rdma_.get());
    }
    return *rdma_;
}

void fabric_set::peer_gone(std::uint64_t peer_key) {
    shared_memory_.peer_gone(peer_key);
    if (rdma_) rdma_->peer_gone(peer_key);
}

}  // namespace usersmc
