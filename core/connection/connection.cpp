#include "core/connection/connection.hpp"

#include "base/immortal.hpp"

namespace usersmc {
namespace {

constinit immortal<stream> plain_tcp;

void explain_reset(const tcp_end& end) noexcept {
    if (end.was_left_with_parent)
        end.log_reset("FORKED", "a child cannot use an RDMA lane that its parent could not leave");
}

}  // namespace

connection::connection(int fd) noexcept : tcp_end{fd}, stream_{&*plain_tcp} {}

void connection::on(event::any happened) noexcept {
    const auto* forked = std::get_if<event::forked>(&happened);
    const bool is_new_child = forked != nullptr && forked->is_child;
    if (std::holds_alternative<event::pinned>(happened)) explain_reset(*this);
    // Their destructors would act for the parent.
    if (is_new_child) std::ignore = retired.release();
    const bool had_service =
        !is_new_child && (is<state::seeking>() || is<state::in_clc>() || stream_->is_served ||
                          stream_->what == stream::kind::option_wait);
    std::optional<state::any> next = transition(*this, state_, std::move(happened));
    if (!next) return;
    // Before the old stream goes, since a waiter may sleep on a word in its memory.
    if (!is_plain() || stream_in(*next) != nullptr || std::holds_alternative<state::seeking>(*next)) wake();
    if (stream_->is_served) {
        stream* old = stream_in(state_)->release();
        if (!is_new_child) old->next_retired = std::exchange(retired, std::unique_ptr<stream>{old});
    }
    state_ = std::move(*next);
    const std::unique_ptr<stream>* own = stream_in(state_);
    stream_ = own != nullptr && *own ? own->get() : &*plain_tcp;
    if (stream_->needs_polling()) has_had_polled_stream.store(true);
    if (had_service || is<state::seeking>() || stream_->is_served || may_recall()) request_service();
}

transfer connection::send_after_end(io_cursor& from) noexcept {
    explain_reset(*this);
    const transfer put = fate.send(from.left(), outgoing.is_shut_down);
    if (put.result != transfer::outcome::tcp) return put;
    from.skip(put.count);
    report.sent_on_tcp(put.count);
    wake();
    return put;
}

transfer connection::receive_without_stream(io_cursor& into, bool peek, transfer first) noexcept {
    if (fate.is_active()) {
        explain_reset(*this);
        if (socket.unread() == 0) return fate.receive();
    } else if (first.result != transfer::outcome::use_tcp || !is<state::seeking>() ||
               options().non_blocking) {
        return first;
    }
    // While seeking, a reader must not block in the kernel, where no lane could be offered around it.
    const io_cursor start = into;
    const transfer got = transfer::from_kernel(socket.receive(into, peek));
    if (got.has_moved() && !peek) count_received(got, start);
    return got;
}

readiness connection::look(unsigned wanted, std::size_t at_least, unsigned reported) noexcept {
    readiness seen = lanes()->look(wanted, at_least);
    if (fate.is_active()) return {.ready = fate.events(outgoing.is_shut_down), .hides_socket = true};
    if (identity.may_loop() && !is<state::seeking>()) identity.is_quiet(socket);
    const bool is_in_doubt = drops_bytes && (reported & seen.trusted & wanted & events::readable) != 0;
    if (is_in_doubt && (socket.events(POLLIN) & POLLIN) == 0) seen.trusted &= ~events::readable;
    return seen;
}

instant connection::serve(instant now, std::unique_ptr<stream>& spent) noexcept {
    instant next = lanes()->serve(now);
    for (std::unique_ptr<stream>* link = &retired; *link;) {
        const instant due = (*link)->serve(now);
        next = std::min(next, due);
        if (due != never) {
            link = &(*link)->next_retired;
            continue;
        }
        std::unique_ptr<stream> done = std::exchange(*link, std::move((*link)->next_retired));
        done->next_retired = std::move(spent);
        spent = std::move(done);
    }
    return next;
}

}  // namespace usersmc
