#pragma once

namespace usersmc {

/// How the peer last waited. It may be stale or false, so it decides only whether to spin.
struct peer_hint {
    bool shares_cpu = false;
    bool leads_trial = false;  ///< It spins in the hope that we will too: see wait_policy.
};

}  // namespace usersmc
