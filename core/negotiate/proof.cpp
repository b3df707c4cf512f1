#include "core/negotiate/proof.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>

#include <boost/uuid/name_generator_sha1.hpp>

#include "base/random.hpp"
#include "base/sys.hpp"
#include "core/config/settings.hpp"
#include "core/negotiate/meeting.hpp"
#include "netns/socket_lookup.hpp"

namespace usersmc::proof {
namespace {

/// Addresses move between namespaces, so a proof does not last.
constexpr duration proof_lifetime = 10s;
constexpr duration resend_interval = 20ms;
constexpr duration queue_interval = 500us;
constexpr int longest_queueing = 20;
constexpr std::size_t max_offers = 16;

hidden_fd new_udp_socket(int family) noexcept {
    return hidden_fd::open(
        [&] { return sys::call(SYS_socket, family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

hidden_fd namespace_of(int socket) noexcept {
    return hidden_fd::open([&] { return sys::call(SYS_ioctl, socket, SIOCGSKNS); });
}

/// For a program whose threads have entered other namespaces, which takes the privilege that this needs.
hidden_fd new_udp_socket_beside(int tcp_socket, int own_socket, int family) noexcept {
    const hidden_fd there = namespace_of(tcp_socket);
    const hidden_fd here = namespace_of(own_socket);
    if (!there || !here || sys::call(SYS_setns, there.get(), CLONE_NEWNET) < 0) return {};
    hidden_fd made = new_udp_socket(family);
    sys::call(SYS_setns, here.get(), CLONE_NEWNET);
    return made;
}

/// In one namespace the kernel can also say whose the far socket is. Root may have dropped its privileges
/// before or after making the socket.
bool is_another_users(const flow& ends, const session& peer) {
    const uid_t claimant = peer.credentials().uid;
    if (claimant == 0) return false;
    const std::optional<uid_t> owner = netns::tcp_socket_owner({ends.net, ends.peer, ends.local});
    return owner && *owner != claimant && *owner != 0;
}

std::uint64_t digest_of(std::uint32_t sequence, std::uint32_t attempt) noexcept {
    const std::array words{sequence, attempt};
    const boost::uuids::uuid digest = boost::uuids::name_generator_sha1{{}}(words.data(), sizeof words);
    return std::bit_cast<std::array<std::uint64_t, 2>>(digest)[1];
}

}  // namespace

message::claim make_claim(connection& ours, std::uint32_t attempt) noexcept {
    message::claim made;
    if (const auto sequence = ours.identity.first_sequence()) {
        made = {digest_of(*sequence, attempt), message::claim::basis::sequence};
    } else if (const auto clock = ours.identity.read_clock(ours.socket)) {
        made = {0, message::claim::basis::clock, *clock};
    }
    return made;
}

bool accepts_claim(connection& ours, const message::claim& claim, std::uint32_t attempt) noexcept {
    if (claim.rests_on == message::claim::basis::clock) return ours.identity.has_seen(claim.clock);
    const auto sequence = ours.identity.first_sequence();
    return claim.rests_on == message::claim::basis::sequence && sequence &&
           claim.sequence_digest == digest_of(*sequence, attempt);
}

nonce_socket nonce_socket::open(connection& beside) noexcept {
    const std::lock_guard guard{beside};
    if (!beside.is<state::seeking>()) return {.failure = diag::reason::short_lived};
    socket_address address = endpoint{beside.ends.local.address, 0}.to_socket_address();
    hidden_fd fd = new_udp_socket(address.any.sa_family);
    if (!fd) return {.failure = diag::reason::no_descriptors};
    if (net_cookie_of(fd.get()) != beside.ends.net) {
        fd = new_udp_socket_beside(beside.socket.fd(), fd.get(), address.any.sa_family);
        if (!fd) return {.failure = diag::reason::namespace_unreachable};
    }
    // A link-local or VRF address means something only on the connection's device.
    int device = 0;
    sys::get_option(beside.socket.fd(), SOL_SOCKET, SO_BINDTOIFINDEX, device);
    if (device != 0) sys::set_option(fd.get(), SOL_SOCKET, SO_BINDTOIFINDEX, device);
    const bool bound = sys::call(SYS_bind, fd.get(), &address.any, address.length) == 0;
    const std::optional<endpoint> local = bound ? endpoint::local_of(fd.get()) : std::nullopt;
    if (!local) return {.failure = diag::reason::peer_unproven};
    return {std::move(fd), local->port};
}

verifier::verifier(reactor& loop, session& peer, connection& ours, const message::subject& about,
                   const std::optional<clc::meeting>& place,
                   std::function<void(session&, const session::proved_peer&)> on_proved)
    : peer_{peer},
      ours_{ours},
      claim_{about},
      attempt_{static_cast<std::uint32_t>(random_word())},
      has_met_{place.has_value()},
      reach_{ours.ends.net, ours.ends.local.address, ours.ends.peer.address},
      on_proved_{std::move(on_proved)},
      nonce_{random_word()},
      timer_{loop, [this] { step(); }} {
    if (place) {
        // Addresses prove nothing here, so this proof must not serve another connection.
        reach_.peer = {place->name};
        nonce_ = meeting::answer(*place, attempt_, peer, false, !ours.socket.is_client());
    }
    timer_.expire_at(instant{});
}

verifier::~verifier() {
    const auto entry = peer_.proving.find(reach_);
    if (has_challenged_ && --entry->second == 0) peer_.proving.erase(entry);
}

void verifier::step() {
    const instant now = clock_now();
    if (const auto known = peer_.proved.find(reach_);
        known != peer_.proved.end() && known->second.until > now) {
        return conclude(known->second);
    }
    if (has_challenged_) {
        for (const message::nonce_port& offer : offers_) send_nonce(offer);
    } else if (peer_.proving.contains(reach_) && ++turns_waited_ < longest_queueing) {
        // One proof serves all the connections of a burst.
        return timer_.expire_at(now + queue_interval);
    } else {
        ++peer_.proving[reach_];
        has_challenged_ = true;
        message::subject about = claim_;
        about.attempt = attempt_;
        peer_.send(message::challenge{about, ours_.socket.is_client() ? 0U : 1U});
    }
    timer_.expire_at(now + resend_interval);
}

void verifier::on_port(const message::nonce_port& offer) {
    if (!socket_.fd && !has_met_) socket_ = nonce_socket::open(ours_);
    doubt_ = socket_.fd || has_met_ ? diag::reason::peer_unproven : socket_.failure;
    if (offers_.size() == max_offers) return;
    offers_.push_back(offer);
    send_nonce(offer);
}

void verifier::send_nonce(const message::nonce_port& offer) const noexcept {
    if (!socket_.fd) return;
    const message::nonce_datagram datagram{nonce_, offer.net, attempt_, peer_.listener_token(),
                                           peer_.we_dialled() ? 1U : 0U};
    const socket_address target = endpoint{reach_.peer, offer.port}.to_socket_address();
    sys::call(SYS_sendto, socket_.fd.get(), &datagram, sizeof datagram, MSG_DONTWAIT, &target.any,
              target.length);
}

void verifier::on_echo(const message::nonce_echo& echo) {
    const auto offer = std::ranges::find(offers_, echo.net, &message::nonce_port::net);
    if (!expects(echo) || offer == offers_.end()) return;
    const instant now = clock_now();
    std::erase_if(peer_.proved, [&](const auto& entry) { return entry.second.until < now; });
    conclude(peer_.proved[reach_] = {echo.net, offer->wants_rdma != 0, now + proof_lifetime});
}

void verifier::conclude(session::proved_peer proved) {
    timer_.expire_at(never);
    if (proved.net == reach_.net && is_another_users(ours_.ends, peer_)) {
        doubt_ = diag::reason::peer_unproven;
        return;
    }
    const auto report = on_proved_;
    report(peer_, proved);
}

void answer_from_meeting(session& peer, connection& ours, const clc::meeting& place, std::uint32_t attempt) {
    const net_cookie net = ours.ends.net;
    peer.send(message::nonce_port{net, attempt});
    peer.send(message::nonce_echo{meeting::answer(place, attempt, peer, true, ours.socket.is_client()), net,
                                  attempt});
}

prover::prover(reactor& loop, session& peer, nonce_socket socket, net_cookie net, std::uint32_t attempt)
    : peer_{peer},
      socket_{std::move(socket.fd)},
      net_{net},
      attempt_{attempt},
      watch_{loop, socket_.get(), [this] { echo_nonce(); }} {
    const bool wants_rdma = config::current().fabric == config::fabric_choice::rdma;
    peer_.send(message::nonce_port{net, attempt, socket.port, static_cast<std::uint16_t>(wants_rdma)});
}

void prover::echo_nonce() {
    message::nonce_datagram datagram;
    const long size =
        sys::call(SYS_recvfrom, socket_.get(), &datagram, sizeof datagram, MSG_DONTWAIT, nullptr, nullptr);
    if (size == sizeof datagram && datagram.net == net_ && datagram.attempt == attempt_ &&
        datagram.listener == peer_.listener_token() && (datagram.dialled != 0) != peer_.we_dialled()) {
        has_echoed_ = true;
        peer_.send(message::nonce_echo{datagram.nonce, net_, attempt_});
    }
}

}  // namespace usersmc::proof
