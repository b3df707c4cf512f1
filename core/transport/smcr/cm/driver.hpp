#pragma once
#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/clock.hpp"
#include "core/transport/smcr/cm/path_choice.hpp"

namespace usersmc::cm {

/// Only its driver looks inside.
using id = rdma_cm_id*;
using byte_view = std::span<const std::byte>;

struct event {
    rdma_cm_event_type type;
    /// For a connection request, a new id that the receiver must destroy.
    id about = nullptr;
    id listener = nullptr;
    /// A negative errno, or for a rejection on InfiniBand and RoCE the protocol's reason.
    int status = 0;
    /// Untrusted, and perhaps padded.
    std::vector<std::byte> private_data;
};

/// What RDMA CM has settled for an id so far.
struct binding {
    /// Empty if it is tied to none.
    std::string device;
    endpoint local;
    endpoint peer;
};

/// Where CM would have a responder's queue pair send.
struct return_path {
    lid destination = 0;
    bool routed = false;
};

/// RDMA CM, for queue pairs that the caller owns. Tests supply a fake. Calls that return int return 0 or a
/// negative errno, and what they start ends in an event.
class driver {
public:
    virtual ~driver() = default;

    /// Readable when there are events.
    [[nodiscard]] virtual int fd() const noexcept = 0;
    /// -EAGAIN when there is none.
    virtual int next_event(event& into) = 0;
    /// Lets go of devices that have been unplugged.
    virtual void forget_dead_devices() = 0;

    virtual int create(id& made, std::uint8_t traffic_class) = 0;
    /// Disconnects it too. None of its events follow.
    virtual void destroy(id which) noexcept = 0;
    [[nodiscard]] virtual binding binding_of(id which) const = 0;

    /// On a port of the kernel's choice.
    virtual int listen(id which, const ip_address& local) = 0;
    /// The source port is chosen with the destination known.
    virtual int resolve_address(id which, const ip_address& local, const endpoint& peer, duration limit) = 0;
    /// A resolver's answer; empty if there is no resolver, or it has none.
    virtual std::vector<std::byte> path_records(id which) = 0;
    virtual int set_path(id which, const ibv_path_data& record) = 0;
    virtual int resolve_route(id which, duration limit) = 0;
    virtual return_path return_path_of(id which) = 0;

    /// Takes the queue pair from INIT to RTS. A `destination` other than 0 replaces CM's DLID.
    virtual int make_ready(id which, ibv_qp* pair, lid destination) = 0;
    virtual int connect(id which, ibv_qp* pair, byte_view private_data) = 0;
    /// The requester's last step, after a CONNECT_RESPONSE. No event follows.
    virtual int establish(id which) = 0;
    virtual int accept(id which, ibv_qp* pair) = 0;
    virtual void reject(id which, byte_view private_data) = 0;
};

/// librdmacm, in the calling thread's namespace. Null on failure, with the cause in `why_not`.
std::unique_ptr<driver> open_librdmacm(std::string& why_not);

}  // namespace usersmc::cm
