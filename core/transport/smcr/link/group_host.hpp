#pragma once
#include <string_view>

#include "core/transport/smcr/link/link_table.hpp"

namespace usersmc::link {

/// A link ends in one of two ways: it has `failed`, or it is `removed` in good order.
enum class link_event : std::uint8_t { activated, failed, removed };

/// What a link group needs of its surroundings.
class group_host {
public:
    /// A queue pair for another link: on the port of `beside`, or on the best other one. Null if there is
    /// none.
    virtual std::unique_ptr<queue_pair> open_link(const queue_pair& beside, bool same_port) = 0;
    /// Has the control thread call link_group::advance soon. From any thread, under the group's lock.
    virtual void kick() noexcept = 0;
    virtual void on_link(link_event event, const link_record& link, std::string_view detail) = 0;
    /// Something went wrong that removed no link.
    virtual void complain(std::string_view what) = 0;
    /// The GIDs of the ports that links of this group could use.
    virtual wire::bounded_list<wire::gid, 8> own_gids() = 0;
    virtual std::uint32_t random() = 0;

protected:
    ~group_host() = default;
};

/// What the two ends agreed at first contact.
struct group_terms {
    std::uint8_t max_links = 2;
    std::uint8_t max_connections = 255;
    bool direct = true;
    bool peer_is_kernel = false;
    /// On a v2 server: the client's GIDs.
    wire::bounded_list<wire::gid, 8> client_gids;
};

}  // namespace usersmc::link
