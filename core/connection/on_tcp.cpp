#include "core/connection/on_tcp.hpp"

#include "core/transport/af_smc/af_smc_stream.hpp"

namespace usersmc::on_tcp {
namespace {

transfer count_sent(connection& ours, long result, const io_cursor& bytes) noexcept {
    const transfer put = transfer::from_kernel(result);
    if (!put.has_moved()) return put;
    ours.count_sent(put, bytes);
    ours.lanes()->notify({notice::kind::sent_on_tcp, put.count});
    return put;
}

}  // namespace

transfer send(connection& ours, io_cursor& from) noexcept {
    const io_cursor start = from;
    const transfer put = count_sent(ours, ours.socket.send(from), start);
    if (put.result != transfer::outcome::failed && from.left() > 0) ours.refuse_send();
    return put;
}

transfer receive(connection& ours, io_cursor& into, bool peek) noexcept {
    const io_cursor start = into;
    const transfer got = transfer::from_kernel(ours.socket.receive(into, peek));
    if (!got.has_moved() || peek) return got;
    ours.count_received(got, start);
    ours.lanes()->notify({notice::kind::received_on_tcp, got.count});
    return got;
}

bool wants_tagged_send(connection& ours) noexcept {
    return ours.identity.wants_header() && ours.is<state::seeking>() && ours.may_use_lanes() &&
           ours.outgoing.in_kernel == 0;
}

transfer send_tagged(connection& ours, io_cursor& from) noexcept {
    const io_cursor start = from;
    const long result = ours.identity.send_tagged(ours.socket, ours.ends, from);
    if (result == 0) return {transfer::outcome::use_tcp};
    ours.request_service();
    return count_sent(ours, result, start);
}

void leave_kernel(connection& ours, direction which, std::size_t count, bool would_block) noexcept {
    // A thread that was in the kernel at a fork's time does not exist in the child, but its handler may.
    std::uint32_t& inside = ours.account(which).in_kernel;
    inside -= std::min<std::uint32_t>(inside, 1);
    if (count > 0) ours.upgrade.count_call(count);
    if (which == direction::send) {
        ours.report.sent_on_tcp(count);
        ours.lanes()->notify({notice::kind::sent_on_tcp, count});
        if (would_block) ours.refuse_send();
        return;
    }
    ours.total_received += count;
    ours.report.received_on_tcp(count);
    ours.lanes()->notify({notice::kind::received_on_tcp, count});
}

bool masks_ending(connection& ours) noexcept {
    ours.lanes()->notify({notice::kind::socket_event});
    return ours.fate.is_active();
}

void keep_error(connection& ours, int error) noexcept {
    if (auto* lane = ours.as<af_smc_stream>()) return lane->rings()->keep_reset();
    ours.fate.fail(error);
}

unsigned poll(connection& ours, unsigned wanted) noexcept {
    ours.identity.drop_headers(ours.socket);
    const unsigned found = ours.socket.events(wanted);
    // A killed peer's reset may have come since the last look, and reads must then find the socket.
    if ((found & POLLERR) != 0 && (found & POLLHUP) != 0)
        ours.lanes()->notify({notice::kind::socket_event, found});
    if ((found & POLLERR) == 0 || !masks_ending(ours)) return found;
    return ours.fate.events(ours.outgoing.is_shut_down) & (wanted | events::broken);
}

unsigned saw(connection& ours, unsigned reported) noexcept {
    if ((reported & POLLERR) != 0 && ours.identity.has_tagged()) reported &= ~POLLERR | poll(ours, 0);
    if ((reported & (events::incoming | events::broken)) != 0)
        ours.lanes()->notify({notice::kind::socket_event, reported});
    return reported;
}

std::uint64_t arrived(connection& ours) noexcept {
    const bool is_counted = ours.is<state::joined>() && ours.incoming.in_kernel == 0;
    return is_counted ? ours.total_received + ours.socket.unread() : 0;
}

}  // namespace usersmc::on_tcp
