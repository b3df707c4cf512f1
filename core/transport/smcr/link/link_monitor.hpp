#pragma once
#include "core/transport/smcr/link/demultiplexer.hpp"
#include "core/transport/smcr/link/link_table.hpp"

namespace usersmc::link {

/// Keeps each link's LLC messages moving, and finds out when the link no longer works, by TEST LINK if need
/// be.
class link_monitor {
public:
    link_monitor(link_table& links, demultiplexer& demux) noexcept : links_{links}, demux_{demux} {}

    /// Brings the link's record up to date. Returns why the link has failed, or nothing.
    [[nodiscard]] std::string check(slot where, instant now);
    /// Tests a silent link, and posts its outbox. Returns when to call again.
    instant transmit(slot where, instant now);
    /// Sends TEST LINK, unless one is under way.
    void test(slot where, instant now);
    void handle(slot from, const llc::test_link& message);

private:
    link_table& links_;
    demultiplexer& demux_;
};

}  // namespace usersmc::link
