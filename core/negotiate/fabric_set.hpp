#pragma once
#include <atomic>
#include <memory>

#include "core/transport/shm/shm_fabric.hpp"

namespace usersmc {

/// The process's fabrics. RDMA's is made on first need, so that no device is opened before.
class fabric_set {
public:
    fabric_set(reactor& loop, shm::note_sender& notes) : loop_{loop}, shared_memory_{loop, notes} {}

    shm::shm_fabric& shared_memory() noexcept { return shared_memory_; }
    fabric& rdma();
    void peer_gone(std::uint64_t peer_key);
    /// From any thread. Null until it has been needed.
    [[nodiscard]] fabric* rdma_in_use() const noexcept { return polled_rdma_.load(); }
    /// From any thread; see fabric::poll.
    void poll(bool thorough) noexcept {
        shared_memory_.poll(thorough);
        if (fabric* verbs = rdma_in_use()) verbs->poll(thorough);
    }

private:
    reactor& loop_;
    shm::shm_fabric shared_memory_;
    std::unique_ptr<fabric> rdma_;
    std::atomic<fabric*> polled_rdma_{nullptr};  // Stored once `rdma_` is whole.
};

}  // namespace usersmc
