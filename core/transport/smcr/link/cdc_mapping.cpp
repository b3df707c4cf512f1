#include "core/transport/smcr/link/cdc_mapping.hpp"

#include "core/wire/byte_io.hpp"

namespace usersmc::link {
namespace {

/// The message's reserved bytes.
template <class Io>
void lay_out(Io& io, wire::field_of<Io, lane_note> lane,
             wire::field_of<Io, std::uint32_t> grown_key) noexcept {
    io.flag(0, lane.offer_stands, 0x80);
    io.flag(0, lane.open, 0x40);
    io.flag(0, lane.has_tail, 0x20);
    io.flag(0, lane.offers_grown, 0x10);
    io.flag(0, lane.writes_grown, 0x08);
    io.flag(0, lane.prefers_tcp, 0x04);
    io.field(1, lane.offer);
    io.field(2, lane.answer);
    io.field(3, lane.acknowledgement_requests);
    io.field(4, lane.tcp_position);
    io.field(12, lane.grown_order);
    io.bits(13, lane.first_halvings, 5, 3);
    io.bits(13, lane.window_order, 0, 5);
    io.field(14, grown_key);
}

}  // namespace

cdc::message to_message(const stream_state& state, std::uint32_t grown_key) noexcept {
    cdc::message message{.writer_blocked = state.writer_blocked,
                         .urgent_pending = state.urgent_pending,
                         .urgent_present = state.urgent_present,
                         .done_writing = state.done_writing,
                         .closed = state.closed,
                         .aborted = state.aborted};
    wire::byte_writer out{std::as_writable_bytes(std::span{message.extension})};
    lay_out(out, state.lane, grown_key);
    return message;
}

void read_flags(const cdc::message& message, peer_news& state) noexcept {
    state.writer_blocked = message.writer_blocked;
    state.urgent_pending = message.urgent_pending;
    state.urgent_present = message.urgent_present;
    state.done_writing |= message.done_writing;
    state.closed |= message.closed;
    state.aborted |= message.aborted;
    wire::byte_reader in{std::as_bytes(std::span{message.extension})};
    lay_out(in, state.lane, state.grown_key);
}

}  // namespace usersmc::link
