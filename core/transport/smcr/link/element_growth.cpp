#include "core/transport/smcr/link/element_growth.hpp"

namespace usersmc::link {

void element_growth::side::give_back(instant now) noexcept {
    if (rings != nullptr) rings->spare_since = now;
    *this = {};
}

void element_growth::give_back(instant now) noexcept {
    send_.give_back(now);
    receive_.give_back(now);
}

grown_rings element_growth::follow(grown_sizes wanted, const peer_news& peer, ring_pool& pool,
                                   const peer_buffers& theirs, instant now) {
    if (std::exchange(send_number_, wanted.send_number) != wanted.send_number || wanted.send != send_.wish) {
        send_.give_back(now);
        send_.wish = target_size_ = wanted.send;
        target_ = wanted.send != 0 ? theirs.find(peer.grown_key_link, peer.grown_key) : nullptr;
        send_.limit = diag::window_limit::peer;
        if (target_) send_.rings = pool.take_grown(access::send, wanted.send, send_.limit);
    }
    if (wanted.receive != receive_.wish) {
        receive_.give_back(now);
        receive_.wish = wanted.receive;
        if (wanted.receive != 0)
            receive_.rings = pool.take_grown(access::receive, wanted.receive, receive_.limit);
    }
    if (receive_.rings != nullptr && receive_.rings->state == ring_pair::standing::refused) {
        std::exchange(receive_.rings, nullptr)->spare_since = now;
        receive_.limit = diag::window_limit::peer;
    }

    grown_rings ready{.send = {.is_decided = send_.wish != 0, .limit = send_.limit},
                      .receive = {.is_decided = receive_.wish != 0, .limit = receive_.limit},
                      .peer_size = target_size_};
    if (send_.rings != nullptr) ready.send.bytes = send_.rings->send.bytes();
    if (receive_.rings == nullptr) return ready;
    ready.receive.is_decided = receive_.rings->state == ring_pair::standing::confirmed;
    if (ready.receive.is_decided) ready.receive.bytes = receive_.rings->receive.bytes();
    return ready;
}

void element_growth::add_keys(slot where, routes& ways) const noexcept {
    if (send_.rings != nullptr) ways.grown = {send_.rings->on[where].send->local, (*target_)[where]};
    if (receive_.rings != nullptr) ways.own_grown_key = receive_.rings->on[where].receive->remote.key;
}

}  // namespace usersmc::link
