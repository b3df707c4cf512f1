#include "tests/simulation/kernel/tcp.hpp"

#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <linux/tcp.h>

#include <utility>

namespace usersmc::simulation {
namespace {

constexpr std::size_t segment_size = 1448;
constexpr int send_buffer_is_locked = 1;

}  // namespace

tcp_socket::tcp_socket(int network_namespace)
    : namespace_{network_namespace},
      send_buffer_{os->settings.send_buffer},
      receive_buffer_{os->settings.receive_buffer},
      clock_offset_{static_cast<std::uint32_t>(cpu->chance().next())} {}

std::size_t tcp_socket::room() const noexcept {
    const std::size_t limit = os->is_short_of_memory ? page_size : send_buffer_;
    return limit - std::min(limit, queued());
}

unsigned tcp_socket::events() {
    if (state_ == state::listening) return backlog.empty() ? 0 : readable;
    unsigned found = error_ != 0 ? POLLERR : 0;
    if (state_ == state::closed || (is_shut_for_sending_ && is_shut_for_receiving_)) found |= POLLHUP;
    if (is_shut_for_receiving_) found |= readable | POLLRDHUP;
    if (unread_.size() >= std::min(low_water_, receive_buffer_)) found |= readable;
    if (is_shut_for_sending_ || is_writable()) return found | writable;
    owes_room_ = true;
    return found;
}

long tcp_socket::receive(msghdr& into, int flags) {
    if ((flags & MSG_ERRQUEUE) != 0) return -EAGAIN;
    const std::size_t size = size_of(into);
    const std::size_t enough = (flags & MSG_WAITALL) != 0 ? size : std::min(size, low_water_);
    into.msg_controllen = into.msg_namelen = 0;
    for (std::size_t done = 0;;) {
        const bytes next = unread_.front(size - done);
        if ((flags & MSG_TRUNC) == 0) scatter(next, into, done);
        done += next.size();
        if ((flags & MSG_PEEK) == 0 && !next.empty()) {
            os->read_from_tcp += next.size();
            unread_.drop(next.size());
            peer_->transmit();
        }
        const bool is_over = error_ != 0 || is_shut_for_receiving_ || state_ == state::closed;
        if (done < size && unread_.size() > 0 && (flags & MSG_PEEK) == 0) continue;
        if (done >= enough || (done > 0 && (is_over || (flags & (MSG_DONTWAIT | MSG_PEEK)) != 0)))
            return static_cast<long>(done);
        if (has_fin_) return 0;
        if (error_ != 0) return -std::exchange(error_, 0);
        if (is_over) return is_shut_for_receiving_ ? 0 : -ENOTCONN;
        if ((flags & MSG_DONTWAIT) != 0) return -EAGAIN;
        cpu->sleep_until(
            [this] { return unread_.size() > 0 || is_shut_for_receiving_ || state_ == state::closed; });
    }
}

long tcp_socket::send(const msghdr& from, int flags) {
    if (from.msg_controllen != 0) return -EINVAL;
    const std::size_t size = size_of(from);
    for (std::size_t done = 0;;) {
        if (error_ != 0 || !can_send()) {
            if (done > 0) return static_cast<long>(done);
            return error_ != 0 ? -std::exchange(error_, 0) : -EPIPE;
        }
        done += gather(from, unsent_, done, room());
        owes_room_ = owes_room_ || done < size;
        transmit();
        if (done == size) return static_cast<long>(done);
        if ((flags & MSG_DONTWAIT) != 0) return done > 0 ? static_cast<long>(done) : -EAGAIN;
        cpu->sleep_until([this] { return is_writable() || !can_send(); });
    }
}

long tcp_socket::queue_length(unsigned long request) {
    if (request == SIOCINQ) return static_cast<long>(unread_.size());
    if (request == SIOCOUTQNSD) return static_cast<long>(unsent_.size());
    return request == SIOCOUTQ ? static_cast<long>(queued()) + (owes_fin_ ? 1 : 0) : -ENOTTY;
}

long tcp_socket::bind(const sockaddr* address) {
    port_ = ntohs(reinterpret_cast<const sockaddr_in*>(address)->sin_port);
    if (port_ == 0) port_ = os->next_port++;
    return 0;
}

long tcp_socket::listen() {
    state_ = state::listening;
    os->ports[port_] = this;
    return 0;
}

long tcp_socket::connect(const sockaddr* address) {
    if (address->sa_family == AF_UNSPEC) {
        disconnect();
        return 0;
    }
    if (peer_ != nullptr) return -EISCONN;
    if (option(IPPROTO_TCP, TCP_FASTOPEN_CONNECT) != 0) return 0;
    auto* listener =
        dynamic_cast<tcp_socket*>(os->ports[ntohs(reinterpret_cast<const sockaddr_in*>(address)->sin_port)]);
    if (listener == nullptr || listener->state_ != state::listening) return -ECONNREFUSED;
    if (port_ == 0) port_ = os->next_port++;
    is_client_ = true;
    peer_ = &os->make<tcp_socket>(listener->namespace_);
    peer_->peer_ = this;
    peer_->port_ = listener->port_;
    peer_->options_ = listener->options_;
    peer_->state_ = state_ = state::established;
    peer_->last_heard_ = last_heard_ = cpu->now();
    if (listener->option(IPPROTO_TCP, TCP_SAVE_SYN) != 0) {
        // An IP header, of which nothing matters; TCP's, eight words long; and its timestamp option.
        const auto sequence = static_cast<std::uint32_t>(cpu->chance().next());
        const std::uint32_t both_ports = std::uint32_t{port_} << 16 | listener->port_;
        peer_->saved_syn_ = {0x45000034, 0,          0, 0,          0,           both_ports, sequence,
                             0,          0x8002ffff, 0, 0x0101080a, timestamp(), 0};
        for (std::uint32_t& word : peer_->saved_syn_) word = htonl(word);
    }
    peer_->acquire();
    listener->backlog.push_back(peer_);
    listener->notify(readable);
    notify();
    return blocks() ? 0 : -EINPROGRESS;
}

long tcp_socket::shut_down(int how) {
    is_shut_for_receiving_ = is_shut_for_receiving_ || how != SHUT_WR;
    is_shut_for_sending_ = is_shut_for_sending_ || how != SHUT_RD;
    const long result = state_ == state::closed ? -ENOTCONN : 0;
    if (how != SHUT_RD) finish_sending();
    notify();
    return result;
}

void tcp_socket::finish_sending() {
    if (!can_send()) return;
    state_ = state_ == state::established ? state::fin_wait_1 : state::last_ack;
    owes_fin_ = true;
    transmit();
}

void tcp_socket::close() {
    is_orphan_ = true;
    if (peer_ == nullptr || state_ == state::closed) return become_closed();
    if (unread_.size() > 0 && unsent_.size() > 0) os->has_dropped_queue = true;
    if (unread_.size() > 0 || (linger_.l_onoff != 0 && linger_.l_linger == 0)) return disconnect();
    is_shut_for_receiving_ = is_shut_for_sending_ = true;
    finish_sending();
}

void tcp_socket::disconnect() {
    const bool resets = peer_ != nullptr && state_ != state::closed;
    become_closed();
    unread_.clear();
    is_shut_for_receiving_ = is_shut_for_sending_ = has_fin_ = false;
    is_disconnected_ = true;
    if (!resets) return;
    error_ = ECONNRESET;
    emit({.is_reset = true});
}

void tcp_socket::become_closed() {
    state_ = state::closed;
    is_shut_for_receiving_ = is_shut_for_sending_ = true;
    owes_fin_ = false;
    notify();
}

void tcp_socket::transmit() {
    while (state_ != state::closed && (unsent_.size() > 0 || owes_fin_)) {
        const std::size_t taken = peer_->unread_.size() + (transmitted_ - peer_->received_);
        const std::size_t window = peer_->receive_buffer_ - std::min(peer_->receive_buffer_, taken);
        const bytes next =
            unsent_.front(std::min(window, segment_size * cpu->chance().among({1, 10, 45, 45})));
        if (next.empty() && unsent_.size() > 0) return;
        segment made{{next.begin(), next.end()}};
        unsent_.drop(next.size());
        made.is_fin = made.payload.empty() && std::exchange(owes_fin_, false);
        has_sent_fin_ = made.is_fin;
        transmitted_ += made.is_fin ? 1 : made.payload.size();
        emit(std::move(made));
    }
}

void tcp_socket::emit(segment sent) {
    sent.acknowledged = vouched_for_ = received_;
    // With no latency it arrives before any thread runs again, as on a veth.
    last_arrival_ = std::max(last_arrival_, cpu->now() + os->settings.latency);
    cpu->at(last_arrival_, [to = peer_, got = std::move(sent)] { to->arrive(got); });
}

void tcp_socket::acknowledge() {
    if (vouched_for_ != received_ && state_ != state::closed) emit({});
}

void tcp_socket::arrive(const segment& got) {
    if (state_ == state::closed) {
        if (!got.is_reset && (got.is_fin || !got.payload.empty())) emit({.is_reset = true});
        return;
    }
    last_heard_ = cpu->now();
    const bool is_unwanted = !got.payload.empty() && is_shut_for_receiving_ && is_shut_for_sending_;
    if (got.is_reset || is_unwanted) {
        if (is_unwanted) emit({.is_reset = true});
        if (is_unwanted && unsent_.size() > 0) os->has_dropped_queue = true;
        error_ = state_ == state::close_wait ? EPIPE : ECONNRESET;
        return become_closed();
    }
    take_acknowledgement(got.acknowledged);
    if (got.is_fin) {
        ++received_;
        has_fin_ = is_shut_for_receiving_ = true;
        acknowledge();
        if (state_ == state::fin_wait_2) return become_closed();
        state_ = state_ == state::established ? state::close_wait : state::closing;
        notify();
    } else if (!got.payload.empty()) {
        const bool is_timed = vouched_for_ != received_;
        unread_.push(got.payload);
        received_ += got.payload.size();
        if (os->settings.ack_delay == duration{} || received_ - vouched_for_ > segment_size) {
            acknowledge();
        } else if (!is_timed) {
            cpu->at(cpu->now() + os->settings.ack_delay, [this] { acknowledge(); });
        }
        if (unread_.size() >= std::min(low_water_, receive_buffer_)) notify(readable);
    }
}

void tcp_socket::take_acknowledgement(std::uint64_t count) {
    acknowledged_ = count;
    offer_room();
    if (!has_sent_fin_ || acknowledged_ != transmitted_ || state_ == state::fin_wait_2) return;
    if (state_ != state::fin_wait_1) return become_closed();
    state_ = state::fin_wait_2;
    notify();
}

void tcp_socket::offer_room() {
    if (is_writable() && std::exchange(owes_room_, false)) notify(writable);
}

long tcp_socket::name(bool of_peer, void* address, socklen_t* length) {
    if (of_peer && (peer_ == nullptr || state_ == state::closed)) return -ENOTCONN;
    const tcp_socket& named = of_peer ? *peer_ : *this;
    return give(address_in(named.namespace_, named.port_), address, length);
}

std::uint32_t tcp_socket::timestamp() const noexcept {
    return clock_offset_ + static_cast<std::uint32_t>(cpu->now().time_since_epoch() / 1ms);
}

long tcp_socket::describe(void* value, socklen_t* length) const {
    tcp_info info{};
    info.tcpi_state = static_cast<std::uint8_t>(state_);
    info.tcpi_options = TCPI_OPT_TIMESTAMPS;
    info.tcpi_snd_mss = segment_size;
    // The path never fails, so a keepalive probe would have been answered.
    info.tcpi_last_data_recv = static_cast<std::uint32_t>((cpu->now() - last_heard_) / 1ms);
    info.tcpi_last_ack_recv = info.tcpi_last_data_recv % 1000;
    if (peer_ != nullptr && !is_disconnected_) {
        info.tcpi_snd_wnd = static_cast<std::uint32_t>(peer_->receive_buffer_);
        info.tcpi_bytes_acked = acknowledged_ + (is_client_ ? 1 : 0);
        info.tcpi_bytes_received = received_;
        info.tcpi_bytes_sent = transmitted_ - (has_sent_fin_ ? 1 : 0);
        info.tcpi_notsent_bytes = static_cast<std::uint32_t>(unsent_.size());
    }
    return give(info, value, length);
}

long tcp_socket::give_saved_syn(void* value, socklen_t* length) {
    *length = static_cast<socklen_t>(saved_syn_.size() * sizeof saved_syn_[0]);
    std::ranges::copy(std::exchange(saved_syn_, {}), static_cast<std::uint32_t*>(value));
    return 0;
}

long tcp_socket::get_option(int level, int name, void* value, socklen_t* length) {
    const auto answer = [&](auto number) { return give(static_cast<int>(number), value, length); };
    if (level == IPPROTO_TCP) {
        if (name == TCP_INFO) return describe(value, length);
        if (name == TCP_SAVED_SYN) return give_saved_syn(value, length);
        if (name == TCP_TIMESTAMP) return answer(timestamp());
        // Beyond Linux's own are those of BPF programs, and none is attached.
        return name > TCP_TX_DELAY ? -ENOPROTOOPT : answer(option(level, name));
    }
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    memory[SK_MEMINFO_WMEM_QUEUED] = static_cast<std::uint32_t>(queued());
    memory[SK_MEMINFO_SNDBUF] = static_cast<std::uint32_t>(send_buffer_);
    switch (name) {
        case SO_MEMINFO:
            return give(memory, value, length);
        case SO_LINGER:
            return give(linger_, value, length);
        case SO_RCVTIMEO:
        case SO_SNDTIMEO:
            return give(timeval{}, value, length);
        case SO_NETNS_COOKIE:
            return give(static_cast<std::uint64_t>(namespace_) + 1, value, length);
        case SO_ERROR:
            return answer(std::exchange(error_, 0));
        case SO_SNDBUF:
            return answer(send_buffer_);
        case SO_RCVBUF:
            return answer(receive_buffer_);
        case SO_RCVLOWAT:
            return answer(low_water_);
        case SO_TYPE:
            return answer(SOCK_STREAM);
        case SO_DOMAIN:
            return answer(AF_INET);
        case SO_PROTOCOL:
            return answer(IPPROTO_TCP);
        case SO_ACCEPTCONN:
            return answer(state_ == state::listening);
        default:
            return answer(option(level, name));
    }
}

long tcp_socket::set_option(int level, int name, const void* value) {
    int number = 0;
    std::memcpy(&number, value, sizeof number);
    const auto size = static_cast<std::size_t>(number);
    option(level, name) = number;
    if (level == IPPROTO_TCP && name == TCP_QUICKACK) acknowledge();
    if (level != SOL_SOCKET) return 0;
    if (name == SO_LINGER) std::memcpy(&linger_, value, sizeof linger_);
    if (name == SO_SNDBUF) {
        send_buffer_ = 2 * std::min(size, os->settings.wmem_max);
        option(SOL_SOCKET, SO_BUF_LOCK) |= send_buffer_is_locked;
        offer_room();
    }
    if (name == SO_RCVLOWAT) {
        low_water_ = std::clamp<std::size_t>(size, 1, os->settings.rmem_max / 2);
        receive_buffer_ = std::max(receive_buffer_, 2 * low_water_);
        if (unread_.size() >= low_water_) notify(readable);
        if (peer_ != nullptr) peer_->transmit();
    }
    return 0;
}

}  // namespace usersmc::simulation
