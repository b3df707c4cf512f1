#pragma once
#include "netns/choice.hpp"
#include "netns/scan.hpp"

namespace usersmc::netns {

struct port_change {
    enum class kind : std::uint8_t {
        added,
        /// Unplugged, or moved to another namespace.
        removed,
        up,
        down,
        /// Its GIDs or its MAC changed: a link whose GID is no longer listed is lost.
        readdressed,
    };
    kind what;
    /// As it is now; as it last was, if removed.
    rdma_port port;
};

/// One namespace's interfaces and RDMA ports, kept up to date. One thread at a time; allocates.
class device_table {
public:
    explicit device_table(std::unique_ptr<device_source> source = kernel_devices());

    /// Its references last until the next `update` or `rescan`.
    [[nodiscard]] const inventory& current() const noexcept { return current_; }
    /// Call `update` whenever this is readable. Negative if there are no descriptors for it.
    [[nodiscard]] int fd() const { return source_->fd(); }
    /// Cheap if nothing has happened.
    std::vector<port_change> update();
    /// For what netlink does not announce, such as an InfiniBand port's state: call it on a verbs event.
    std::vector<port_change> rescan();

    /// `from` may be unspecified. Nothing if there is no route.
    std::optional<route> route_to(const ip_address& from, const ip_address& to) {
        return find_route(*source_, from, to);
    }
    /// choose_first, for the interface that carries this TCP connection.
    choice choose(const flow& ends, const pnet_table& pnets, const port_needs& needs);

    /// Two random bytes and a port's MAC; fixed once there has been a port, and zero until then. A forked
    /// child makes its own table, and so has a new one.
    [[nodiscard]] const std::array<std::uint8_t, 8>& peer_id() const noexcept { return peer_id_; }

private:
    std::unique_ptr<device_source> source_;
    inventory current_;
    std::array<std::uint8_t, 8> peer_id_{};
};

}  // namespace usersmc::netns
