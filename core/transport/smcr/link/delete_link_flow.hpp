#pragma once
#include "core/transport/smcr/link/llc_flow.hpp"

namespace usersmc::link {

/// DELETE LINK. The server leads; a client's request only tells it to.
class delete_link_flow {
public:
    delete_link_flow(link_owner& group, link_table& links, llc_flow& flow)
        : group_{group}, links_{links}, flow_{flow} {}

    /// Tells the peer of a link that we have removed: a client at once, a server at its next `start`.
    void announce(slot carrier, std::uint8_t link_number, llc::delete_reason reason);
    [[nodiscard]] bool is_due() const noexcept { return !owed_.empty(); }
    /// It is due, and no flow is running.
    void start(slot carrier, instant now);
    void handle(slot from, const llc::delete_link& message, instant now);

private:
    link_owner& group_;
    link_table& links_;
    llc_flow& flow_;
    /// Server: deletions that the client has not been told of.
    std::deque<llc::delete_link> owed_;
};

}  // namespace usersmc::link
