#pragma once
#include "core/transport/smcr/link/rmb_element.hpp"

namespace usersmc::link {

/// A link group's RMB elements, with the memory behind them at both ends.
class rmb_table {
public:
    rmb_table(const link_table& links, demultiplexer& demux, memory_budget& budget) noexcept
        : links_{links}, demux_{demux}, rings_{budget} {}

    /// On link `on`, with a token made of `random` bits. Null, with `why_not`, on failure.
    rmb_element* take(slot on, std::uint32_t random, refusal& why_not);
    /// `theirs` is untrusted.
    bool bind(rmb_element& place, const element& theirs, bool is_kernels, refusal& why_not);
    /// Follows a change of the links or of the peer's keys.
    void refresh_routes() noexcept;
    /// Grows rings, drops the elements that both ends have left, and retires rings that have long been spare.
    /// Returns when to call again.
    instant sweep(instant now, bool group_ended);

    /// With those that are released and wait for the peer.
    [[nodiscard]] std::size_t size() const noexcept { return elements_.size(); }
    [[nodiscard]] ring_pool& rings() noexcept { return rings_; }
    [[nodiscard]] const ring_pool& rings() const noexcept { return rings_; }
    [[nodiscard]] peer_buffers& peer_rmbs() noexcept { return peer_rmbs_; }

private:
    instant sweep_rings(instant now, bool group_ended);

    const link_table& links_;
    demultiplexer& demux_;
    ring_pool rings_;
    peer_buffers peer_rmbs_;
    std::list<rmb_element> elements_;
};

}  // namespace usersmc::link
