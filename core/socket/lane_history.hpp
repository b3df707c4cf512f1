#pragma once
#include "core/socket/standstill.hpp"
#include "core/socket/switch_pace.hpp"

namespace usersmc {

/// What a connection remembers in order to open and close its lanes at the right times. It is made at the
/// first joining of a link group, so that connections which stay on TCP do not pay for it.
struct lane_history {
    switch_pace pace;
    /// The bytes sent on lanes, and on TCP, when the sending lane last opened.
    std::uint64_t on_earlier_lanes = 0;
    std::uint64_t sent_before_lane = 0;
    instant last_tcp_receive{};
    instant joined_at{};
    standstill idle_send;
    standstill idle_receive;
    standstill stall;
    instant next_idle_check = never;
};

}  // namespace usersmc
