#include "core/negotiate/recall.hpp"

#include <linux/tcp.h>

#include <bit>

#include "base/random.hpp"
#include "base/sys.hpp"
#include "core/inband/dialogue.hpp"
#include "core/negotiate/meeting.hpp"

namespace usersmc {
namespace {

using diag::reason;
using signal_type = clc::signal::type;

/// For a call to get through and be proven.
constexpr duration proof_limit = 2s;

}  // namespace

hidden_fd recall::dial(const flow& ends, std::uint16_t port) noexcept {
    const socket_address from = endpoint{ends.local.address, 0}.to_socket_address();
    const socket_address to = endpoint{ends.peer.address, port}.to_socket_address();
    hidden_fd socket = hidden_fd::open([&] {
        return sys::call(SYS_socket, to.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    });
    if (!socket || net_cookie_of(socket.get()) != ends.net) return {};
    sys::set_option(socket.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (sys::call(SYS_bind, socket.get(), &from.any, from.length) < 0) return {};
    const long result = sys::call(SYS_connect, socket.get(), &to.any, to.length);
    return result == 0 || result == -EINPROGRESS ? std::move(socket) : hidden_fd{};
}

recall::recall(reactor& loop, fabric_set& fabrics, owner& home, hidden_fd socket, connection* ours)
    : fabrics_{fabrics},
      owner_{home},
      socket_{std::move(socket)},
      is_outgoing_{ours != nullptr},
      step_{is_outgoing_ ? step::hello : step::call},
      watch_{std::in_place, loop, socket_.get(), [this] { on_readable(); }},
      deadline_{loop, [this] {
                    is_talking() ? refuse(reason::peer_timed_out, "no answer to a CLC message")
                                 : finish(outcome::missed);
                }} {
    sys::set_option(socket_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    deadline_.expire_at(clock_now() + proof_limit);
    if (ours != nullptr) {
        attach(*ours);
        return;
    }
    hello_.place.name = std::bit_cast<decltype(hello_.place.name)>(std::array{random_word(), random_word()});
    hello_.sender = call_port::card_for(
        {net_cookie_of(socket_.get()), endpoint::local_of(socket_.get()).value_or(endpoint{})});
    write(clc::encode_signal(hello_));
}

void recall::attach(connection& ours) {
    const std::lock_guard guard{ours};
    ours_ = ref{ours};
    search_ = ours.upgrade.search_number();
    peer_ = *ours.remote;
    is_client_ = ours.socket.is_client();
}

bool recall::is_wanted() const noexcept {
    return ours_->is<state::seeking>() && ours_->upgrade.search_number() == search_;
}

// A new socket has room for the whole exchange, and a failure shows at the next read.
void recall::write(const clc::packet& packet) noexcept {
    const auto bytes = packet.bytes();
    sys::call(SYS_sendto, socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL, nullptr, 0);
}

void recall::on_readable() {
    const std::size_t had = input_.size();
    input_.resize(had + clc::max_size);
    const long count =
        sys::call(SYS_recvfrom, socket_.get(), &input_[had], clc::max_size, 0, nullptr, nullptr);
    input_.resize(had + static_cast<std::size_t>(std::max(count, 0L)));
    if (count == -EAGAIN) return;
    // One end may be ready, and hang up, while the other's side of the link is not.
    if (count <= 0)
        return is_confirmed_ ? watch_.reset()
                             : finish(step_ == step::hello ? outcome::missed : outcome::turned_away);
    while (!is_done()) {
        using enum inband::frame::shape;
        const inband::frame head = inband::read_frame(input_, true);
        if (head.found == foreign || head.found == malformed) return finish(outcome::missed);
        if (head.found != whole) return;
        input_.erase(input_.begin(), input_.begin() + static_cast<long>(head.length));
        on_frame(head);
    }
}

void recall::on_frame(const inband::frame& frame) {
    if (step_ == step::hello && frame.holds(signal_type::hello)) return on_hello(*frame.signal);
    if (step_ == step::call && frame.holds(signal_type::call)) return on_call(*frame.signal);
    if (step_ == step::answer &&
        frame.signal == proven(signal_type::answer, peer_.place, !is_client_, hello_.sender))
        return begin_talking();
    if (!is_talking() || !frame.message) return finish(outcome::missed);
    deadline_.expire_at(clock_now() + inband::step_limit);
    is_confirmed_ = is_confirmed_ || frame.holds<clc::smcr_confirm>();
    machine_->receive(*frame.message);
    if (const auto* declined = std::get_if<clc::decline>(&*frame.message))
        give_up(reason::peer_declined, diag::name_of(reason{declined->code}), declined->code);
}

// The port's number is part of it, so whoever has taken over an old port cannot pass a call on to the new
// one.
clc::signal recall::proven(signal_type kind, const clc::meeting& place, bool from_client,
                           const clc::card& card) const noexcept {
    clc::signal made{kind, {place.name, hello_.place.name}, card, from_client};
    clc::signal covered = made;
    covered.place.name =
        std::bit_cast<decltype(place.name)>(std::array<std::uint64_t, 2>{hello_.sender.port});
    made.place.secret = meeting::vouch(place, clc::encode_signal(covered).bytes());
    return made;
}

void recall::on_hello(const clc::signal& hello) {
    if (hello.sender != peer_.card) return finish(outcome::missed);
    hello_ = hello;
    step_ = step::answer;
    write(clc::encode_signal(
        proven(signal_type::call, peer_.place, is_client_, call_port::card_for(ours_->ends))));
}

void recall::on_call(const clc::signal& call) {
    connection* ours = owner_.find(call.place, !call.from_client);
    if (ours == nullptr) return finish(outcome::void_call);
    std::unique_lock guard{*ours};
    const clc::meeting place = ours->remote->place;
    guard.unlock();
    if (call != proven(signal_type::call, place, call.from_client, call.sender) ||
        !owner_.admit(*ours, call.sender, began_))
        return finish(outcome::void_call);
    attach(*ours);
    write(clc::encode_signal(proven(signal_type::answer, place, is_client_, hello_.sender)));
    begin_talking();
}

void recall::begin_talking() {
    step_ = step::talking;
    deadline_.expire_at(clock_now() + inband::step_limit);
    clc_machine::carrier& way = *this;
    machine_.emplace(fabrics_, way, *ours_, clc_machine::peer_facts{});
    if (is_client_) machine_->propose(true);
}

void recall::transmit(const clc::message& message) {
    if (is_done()) return;
    is_confirmed_ = is_confirmed_ || std::holds_alternative<clc::smcr_confirm>(message);
    write(clc::encode(message));
    deadline_.expire_at(clock_now() + inband::step_limit);
}

void recall::agreed(std::unique_ptr<stream> lanes, std::uint32_t link_group) {
    if (is_done()) return;
    {
        const std::lock_guard guard{*ours_};
        if (is_wanted()) ours_->on(event::joined{std::move(lanes), link_group});
    }
    finish(outcome::joined);
}

void recall::refuse(reason why, std::string_view detail) {
    transmit(clc::decline{.code = diag::code_of(why)});
    give_up(why, detail);
}

void recall::give_up(reason why, std::string_view detail, std::uint32_t peer_code) {
    if (is_done()) return;
    {
        const std::lock_guard guard{*ours_};
        // A lost link stays the reason, whichever step it then fails.
        if (is_wanted() && ours_->report.why() != reason::no_active_link)
            ours_->on(event::declined{why, detail, peer_code});
    }
    finish(outcome::declined);
}

void recall::finish(outcome how) {
    if (std::exchange(step_, step::done) == step::done) return;
    watch_.reset();
    socket_.reset();
    deadline_.expire_at(never);
    owner_.on_done(*this, ours_ ? how : outcome::void_call);
}

}  // namespace usersmc
