#include "core/transport/smcr/verbs/ring_growth.hpp"

#include <bit>

namespace usersmc::verbs {
namespace {

using diag::window_limit;

/// Never 0, which stands for no answer.
std::uint8_t order_of(std::size_t size) noexcept {
    return static_cast<std::uint8_t>(std::countr_zero(std::max<std::size_t>(size, 2)));
}

}  // namespace

ring_growth::ring_growth(link::smc_connection& line, stream_state& mine) noexcept : line_{line}, mine_{mine} {
    const int halvings = order_of(line.peer_ring_size()) - order_of(line.send_ring().size());
    mine.lane.first_halvings = static_cast<std::uint8_t>(std::clamp(halvings, 0, 7));
}

bool ring_growth::follow(const peer_news& peer, bool reader_rests, bool writer_is_open) noexcept {
    const link::grown_sizes before = wanted_;
    const bool was_agreed = is_agreed_;
    if (wanted_.send != 0 || wanted_.receive != 0) has_ = line_.grown();
    follow_as_reader(peer, reader_rests);
    follow_as_writer(peer, writer_is_open);
    if (wanted_ != before) {
        // The data path has to know first that no lane is in a ring.
        line_.tell(mine_);
        line_.want_grown(wanted_);
    }
    return is_agreed_ != was_agreed;
}

void ring_growth::follow_as_reader(const peer_news& peer, bool rests) noexcept {
    const std::size_t theirs = link::size_of_order(peer.lane.window_order);
    if (wanted_.receive == 0) {
        if (theirs == 0) wanted_.receive = wish_;
        return;
    }
    if (!has_.receive.is_decided) return;
    const std::size_t own = has_.receive.bytes.size();
    const std::size_t first = first_window(peer);
    if (own > first) {
        mine_.lane.grown_order = order_of(own);
        if (theirs == 0) return;
    }
    receive_limit_ = own > first && theirs < own       ? window_limit::peer
                     : own == link::largest_grown_ring ? window_limit::largest
                                                       : has_.receive.limit;
    if (std::min(own, theirs) <= first) wish_ = 0;
    is_agreed_ = wish_ != 0;
    if (is_agreed_ || (mine_.lane.offers_grown && !rests)) return;
    // What the last lane left in the ring has come on TCP.
    if (std::exchange(mine_.lane.offers_grown, false)) mine_.consumed = peer.produced;
    mine_.lane.grown_order = 0;
    wanted_.receive = 0;
    has_.receive = {};
}

void ring_growth::follow_as_writer(const peer_news& peer, bool is_open) noexcept {
    const std::size_t theirs = link::size_of_order(peer.lane.grown_order);
    if (wanted_.send == 0) {
        wanted_.send = theirs;
        wanted_.send_number += theirs != 0 ? 1 : 0;
    } else if (theirs != 0 && has_.send.is_decided) {
        mine_.lane.window_order = order_of(has_.send.bytes.size());
        send_limit_ = has_.send.limit != window_limit::none ? has_.send.limit
                      : theirs == link::largest_grown_ring  ? window_limit::largest
                                                            : window_limit::peer;
    } else if (theirs == 0 && (!mine_.lane.writes_grown || (!is_open && peer.consumed == mine_.produced))) {
        mine_.lane.writes_grown = false;
        mine_.lane.window_order = 0;
        wanted_.send = 0;
        has_.send = {};
    }
}

window ring_growth::sending(bool is_grown) const noexcept {
    return {is_grown ? has_.send.bytes.size() : std::min(line_.send_ring().size(), line_.peer_ring_size()),
            send_limit_};
}

window ring_growth::receiving(const peer_news& peer) const noexcept {
    return {mine_.lane.offers_grown ? link::size_of_order(peer.lane.window_order) : first_window(peer),
            receive_limit_};
}

}  // namespace usersmc::verbs
