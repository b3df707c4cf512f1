#include "core/transport/smcr/link/cdc_mapping.hpp"

namespace usersmc::link {
namespace {

// Offsets in the message's reserved bytes.
enum : std::size_t {
    flags_at,
    offer_at,
    answer_at,
    requests_at,
    position_at,
    position_end = position_at + 8
};
constexpr std::uint8_t offer_stands_flag = 0x80;
constexpr std::uint8_t open_flag = 0x40;

}  // namespace

cdc::message to_message(const stream_state& state) noexcept {
    cdc::message message{.writer_blocked = state.writer_blocked,
                         .urgent_pending = state.urgent_pending,
                         .urgent_present = state.urgent_present,
                         .done_writing = state.done_writing,
                         .closed = state.closed,
                         .aborted = state.aborted};
    const lane_note& lane = state.lane;
    auto& out = message.extension;
    out[flags_at] = (lane.offer_stands ? offer_stands_flag : 0) | (lane.open ? open_flag : 0);
    out[offer_at] = lane.offer;
    out[answer_at] = lane.answer;
    out[requests_at] = lane.acknowledgement_requests;
    for (std::size_t at = position_at; at < position_end; ++at) {
        out[at] = static_cast<std::uint8_t>(lane.tcp_position >> (8 * (position_end - 1 - at)));
    }
    return message;
}

void read_flags(const cdc::message& message, stream_state& state) noexcept {
    state.writer_blocked = message.writer_blocked;
    state.urgent_pending = message.urgent_pending;
    state.urgent_present = message.urgent_present;
    state.done_writing |= message.done_writing;
    state.closed |= message.closed;
    state.aborted |= message.aborted;
    const auto& in = message.extension;
    state.lane = {.offer = in[offer_at],
                  .offer_stands = (in[flags_at] & offer_stands_flag) != 0,
                  .answer = in[answer_at],
                  .open = (in[flags_at] & open_flag) != 0,
                  .acknowledgement_requests = in[requests_at]};
    for (std::size_t at = position_at; at < position_end; ++at) {
        state.lane.tcp_position = state.lane.tcp_position << 8 | in[at];
    }
}

}  // namespace usersmc::link
