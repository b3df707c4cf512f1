#pragma once
#include "core/transport/smcr/link/llc_flow.hpp"
#include "core/transport/smcr/link/rmb_table.hpp"

namespace usersmc::link {

/// CONFIRM RKEY and DELETE RKEY: each end tells the other of the RMBs that it gains and gives up.
class rkey_flow {
public:
    rkey_flow(link_table& links, llc_flow& flow, rmb_table& rmbs) noexcept
        : links_{links}, flow_{flow}, rmbs_{rmbs} {}

    /// No flow is running. Begins one if the peer has something to be told; new keys go first.
    void start(slot carrier, instant now);
    /// These two return false for a reply to nothing.
    bool handle(slot from, const llc::confirm_rkey& message);
    bool handle(slot from, const llc::delete_rkey& message);

private:
    void start_confirming(slot carrier, ring_pair& pair, instant now);

    link_table& links_;
    llc_flow& flow_;
    rmb_table& rmbs_;
    /// The rings that our request names. They are valid only while its flow runs.
    std::vector<ring_pair*> subjects_;
};

}  // namespace usersmc::link
