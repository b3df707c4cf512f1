#pragma once
#include <list>
#include <map>

#include "core/negotiate/recall.hpp"

namespace usersmc {

/// Every recall of the process: answers at the call ports, calls for the connections that seek a peer on
/// another host, and spaces the calls that fail.
class recalls final : private recall::owner {
public:
    recalls(reactor& loop, fabric_set& fabrics);

    /// Starts or ends the call of `ours`, whichever its state asks for, and keeps it known to callers.
    void follow(connection& ours);
    void drop_all() noexcept;

private:
    using end_name = std::pair<decltype(clc::meeting::name), bool>;

    connection* find(const clc::meeting& place, bool is_client) override;
    bool admit(connection& ours, const clc::card& caller, instant since) override;
    void on_done(recall& call, recall::outcome how) override;

    void watch_ports();
    void accept(std::size_t port);
    void call(connection& ours, const clc::card& card);
    void rest(connection& ours, recall::outcome how);
    [[nodiscard]] bool has_room(bool outgoing) const;
    recall* call_of(const connection& ours);

    reactor& loop_;
    fabric_set& fabrics_;
    std::array<std::optional<fd_watch>, call_port::most> ports_;
    std::map<end_name, ref<connection>> known_;
    std::list<recall> calls_;
    /// By a card's token: after a Decline, the peer's other connections would get one too.
    std::map<std::uint64_t, instant> quiet_until_;
    timer reaper_;
    timer accept_retry_;
};

}  // namespace usersmc
