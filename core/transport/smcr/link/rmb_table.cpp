#include "core/transport/smcr/link/rmb_table.hpp"

#include "core/transport/smcr/link/time_limits.hpp"

namespace usersmc::link {

rmb_element* rmb_table::take(slot on, std::uint32_t random, refusal& why_not) {
    const std::uint32_t token = demux_.lock()->connections().free_token(random);
    if (token == 0) {
        why_not = {diag::reason::rtoken_error, "the link group has no room for another connection"};
        return nullptr;
    }
    ring_pair* rings = rings_.take(why_not);
    if (rings == nullptr) return nullptr;
    // At first contact the Accept and the Confirm carry the keys of the only link.
    if (!links_.carrier()) rings->state = ring_pair::standing::confirmed;
    return &elements_.emplace_back(demux_, links_, *rings, token, on);
}

bool rmb_table::bind(rmb_element& place, const element& theirs, bool is_kernels, refusal& why_not) {
    const auto where = links_.find(theirs.link);
    if (!where) {
        why_not = {diag::reason::no_server_link, "the peer named a link that we do not have"};
        return false;
    }
    auto target = peer_rmbs_.learn(*where, theirs.buffer);
    if (!target) {
        why_not = {diag::reason::rtoken_error, "the peer has too many buffers"};
        return false;
    }
    place.bind(std::move(target), theirs, is_kernels);
    return true;
}

void rmb_table::refresh_routes() noexcept {
    for (rmb_element& place : elements_) place.refresh_routes();
}

instant rmb_table::sweep(instant now, bool group_ended) {
    instant next = never;
    elements_.remove_if([&](rmb_element& place) {
        if (!group_ended) place.follow_wishes(rings_, peer_rmbs_, now);
        const std::optional<instant> again = place.try_retire(now, group_ended);
        if (again) next = std::min(next, *again);
        return !again;
    });
    return std::min(next, sweep_rings(now, group_ended));
}

instant rmb_table::sweep_rings(instant now, bool group_ended) {
    using standing = ring_pair::standing;
    instant next = never;
    for (auto at = rings_.pairs().begin(); at != rings_.pairs().end();) {
        ring_pair& pair = *at++;
        if (pair.spare_since == never) continue;
        const instant limit = pair.spare_since + (pair.is_grown ? 0s : time_limit::spare_rings);
        if (pair.state == standing::refused || group_ended) {
            rings_.destroy(pair);
        } else if (pair.state == standing::confirmed && now >= limit) {
            pair.state = standing::retiring;
        } else if (pair.state == standing::confirmed) {
            next = std::min(next, limit);
        }
    }
    return next;
}

}  // namespace usersmc::link
