#pragma once
#include <memory>
#include <string_view>
#include <variant>

#include "core/socket/tcp_end.hpp"
#include "core/transport/stream.hpp"

namespace usersmc {

/// What a socket is doing. docs/architecture.md has the diagram.
namespace state {

struct unconnected {};
struct listening {};
struct connecting {
    /// An option_wait, if the socket has sent the TCP option.
    std::unique_ptr<stream> lanes;
};
/// Its stream begins with CLC.
struct in_clc {
    std::unique_ptr<stream> lanes;
};
/// On TCP, until it proves busy enough for another upgrade check.
struct dormant {};
/// On TCP, while the control thread looks for the peer or talks to it.
struct seeking {};
/// In a link group, or finishing the lanes that it had there.
struct joined {
    std::unique_ptr<stream> lanes;
};
/// Pinned to TCP, or closed.
struct finished {};

using any = std::variant<unconnected, listening, connecting, in_clc, dormant, seeking, joined, finished>;

}  // namespace state

/// What can change a state.
namespace event {

struct listened {
    flow ends;
};
struct began_connecting {
    bool awaits_option = false;
};
struct established {
    flow ends;
    bool is_client;
    /// Another process has made the connection, and counted it.
    bool is_inherited = false;
};
struct met_by_option {
    bool peer_is_kernel;
};
struct began_search {};
/// The search, the stream or the exchange has ended, or has to.
struct came_to_rest {};
/// There is no lane, for now.
struct declined {
    diag::reason why;
    std::string_view detail;
    std::uint32_t peer_code = 0;
};
/// The peer has agreed. Control thread only.
struct joined {
    std::unique_ptr<stream> lanes;
    std::uint32_t link_group;
};
/// Code that we cannot see may use the socket, now or once it has connected. Follow with a settling.
struct pinned {
    diag::reason why;
    std::string_view detail;
    /// We will be able to tell when that is over.
    bool is_loan = false;
};
/// The loan is over.
struct reclaimed {};
/// The first call since a fork.
struct forked {
    bool is_child;
};
/// The process is about to close its last descriptor, or to end.
struct closed {
    diag::take_back_cause cause;
};

using any = std::variant<listened, began_connecting, established, met_by_option, began_search, came_to_rest,
                         declined, joined, pinned, reclaimed, forked, closed>;

}  // namespace event

/// The state's own stream, or null.
std::unique_ptr<stream>* stream_in(state::any& some) noexcept;
inline bool is_connected(const state::any& some) noexcept {
    return !std::holds_alternative<state::unconnected>(some) &&
           !std::holds_alternative<state::listening>(some) &&
           !std::holds_alternative<state::connecting>(some);
}

/// Does what `happened` calls for to `end` and to the stream in `now`. Returns the next state, if it differs.
std::optional<state::any> transition(tcp_end& end, state::any& now, event::any happened) noexcept;

}  // namespace usersmc
