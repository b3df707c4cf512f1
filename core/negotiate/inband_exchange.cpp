#include "core/negotiate/inband_exchange.hpp"

#include <sys/epoll.h>

#include <bit>

#include "base/random.hpp"
#include "base/sys.hpp"
#include "core/config/settings.hpp"
#include "core/negotiate/meeting.hpp"
#include "core/negotiate/peer_registry.hpp"

namespace usersmc {
namespace {

using diag::reason;
using ending_in = inband::verdict::outcome;

/// The program's SO_RCVLOWAT can keep a short message from waking us.
constexpr duration longest_sleep = 100ms;

clc::meeting random_meeting() noexcept {
    return std::bit_cast<clc::meeting>(
        std::array{random_word(), random_word(), random_word(), random_word()});
}

/// After a fork, the rest of an exchange is for whichever process reads the socket.
bool is_left_to_program(connection& ours) noexcept {
    const clc_phase* held = ours.inband().held();
    return held == nullptr || (held->is_released && ours.sharers().is_shared());
}

bool may_use_shared_memory() noexcept {
    return config::current().fabric != config::fabric_choice::rdma;
}

}  // namespace

inband_exchange::inband_exchange(reactor& loop, fabric_set& fabrics, connection& ours,
                                 reactor::callback on_due)
    : fabrics_{fabrics},
      ours_{ours},
      ends_{ours.ends()},
      is_client_{ours.socket().is_client()},
      is_kernel_{ours.inband().held()->is_kernel},
      due_{loop, std::move(on_due)} {
    ours.inband().held()->is_driven = true;
    ours.wake();
}

inband_exchange::~inband_exchange() {
    const std::lock_guard guard{*ours_};
    if (lanes_) lanes_->detach(false);
    if (af_smc_stream_) af_smc_stream_->stream()->abort();
    clc_phase* held = ours_->inband().held();
    if (held == nullptr) return;
    held->is_driven = false;
    const std::string_view detail = "it was stopped during the CLC exchange";
    if (!held->is_released && held->is_kernel && handshake_) {
        ours_->inband().reset(reason::no_control_thread, detail);
    } else if (!held->is_released) {
        ours_->inband().withdraw(reason::no_control_thread, detail);
    }
    ours_->wake();
}

template <class Action>
void inband_exchange::with_clc_phase(Action act) {
    const std::lock_guard guard{*ours_};
    if (clc_phase* held = ours_->inband().held(); held != nullptr && !held->talk.result()) act(*held);
    due_.expire_at(instant{});
}

bool inband_exchange::advance() {
    if (!std::exchange(has_opened_, true)) open();
    std::unique_lock guard{*ours_};
    if (is_left_to_program(*ours_)) return is_pending_ = false;
    ours_->inband().follow_clc();
    join_if_agreed();
    clc_phase* held = ours_->inband().held();
    is_pending_ = held != nullptr && !held->talk.result();
    if (held == nullptr) return false;
    const std::optional<inband::frame> turn = std::exchange(held->turn, std::nullopt);
    due_.expire_at(std::min(held->talk.deadline(), is_pending_ ? clock_now() + longest_sleep : never));
    if (!is_pending_ && lanes_) std::exchange(lanes_, nullptr)->detach(false);
    guard.unlock();
    if (!is_pending_) handshake_.reset();
    if (is_pending_ && turn) take_turn(*turn);
    return true;
}

void inband_exchange::open() {
    if (is_client_ && is_kernel_) answer_greeting({});
    if (is_client_ || is_kernel_) return;
    const clc::meeting place = random_meeting();
    // Only a client that shares the run directory can see this.
    if (may_use_shared_memory()) peer_registry::leave_stamp(meeting::tuple_named(place), false);
    with_clc_phase([&](clc_phase& held) {
        ours_->inband().set_meeting(place);
        held.talk.greet({clc::signal::type::greeting, place}, clock_now());
    });
}

void inband_exchange::take_turn(const inband::frame& turn) {
    if (turn.signal) return answer_greeting(turn.signal->place);
    if (const auto* proposal = std::get_if<clc::proposal>(&*turn.message)) {
        if (begin_handshake()) handshake_->on_proposal(*proposal);
    } else if (is_client_) {
        handshake_->on_accept(*turn.message);
    } else {
        handshake_->on_confirm(*turn.message);
    }
}

void inband_exchange::answer_greeting(const clc::meeting& place) {
    if (!is_kernel_ && may_use_shared_memory() &&
        peer_registry::has_stamp(meeting::tuple_named(place), false)) {
        return with_clc_phase([&](clc_phase& held) {
            ours_->inband().set_meeting(place);
            held.talk.meet(clock_now());
        });
    }
    clc::proposal proposal;
    if (begin_handshake() && handshake_->fill_proposal(proposal)) send(proposal);
}

bool inband_exchange::begin_handshake() {
    if (config::current().fabric == config::fabric_choice::shm) {
        decline(reason::fabric_mismatch, "SMC_FABRIC=shm, and the peer does not share our run directory");
        return false;
    }
    handshake_ = fabrics_.rdma().begin(*this);
    return true;
}

void inband_exchange::send(const clc::message& message) {
    with_clc_phase([&](clc_phase& held) { held.talk.send(message, clock_now()); });
}

void inband_exchange::decline(reason why, std::string_view detail) {
    with_clc_phase([&](clc_phase& held) {
        held.detail = decltype(held.detail)::of(detail);
        held.talk.decline(why);
    });
}

void inband_exchange::succeed(std::unique_ptr<channel> lanes, diag::mode /*mode*/, std::uint32_t link_group) {
    lanes_ = std::move(lanes);
    link_group_ = link_group;
    with_clc_phase([](clc_phase& held) { held.talk.agree(clock_now()); });
}

void inband_exchange::succeed(std::shared_ptr<link::smc_connection> line, std::uint32_t link_group) {
    af_smc_stream_ = std::make_unique<af_smc_stream>(std::move(line), *ours_);
    link_group_ = link_group;
    with_clc_phase([](clc_phase& held) { held.talk.agree(clock_now()); });
}

void inband_exchange::join_if_agreed() {
    const clc_phase* held = ours_->inband().held();
    if (held == nullptr || held->is_released || !held->talk.result() ||
        held->talk.result()->result != ending_in::lanes) {
        return;
    }
    if (af_smc_stream_) {
        ours_->inband().join(std::move(af_smc_stream_), link_group_);
    } else {
        ours_->inband().join(std::move(lanes_), link_group_);
    }
}

void inband_exchanges::follow(connection& ours) {
    if (!exchanges_.contains(&ours)) {
        const std::lock_guard guard{ours};
        if (is_left_to_program(ours)) return;
        if (pending_ >= most_pending)
            ours.inband().withdraw(reason::too_many_handshakes, "256 are under way");
        if (ours.inband().held() == nullptr) return;
        if (!watch(ours))
            return ours.inband().withdraw(reason::no_descriptors, "none to watch the CLC exchange");
        exchanges_[&ours] =
            std::make_unique<inband_exchange>(loop_, fabrics_, ours, [this, &ours] { advance(&ours); });
        ++pending_;
    }
    advance(&ours);
}

// The entry goes when the socket is closed; until then its events name an exchange that is over.
bool inband_exchanges::watch(connection& ours) {
    if (!sockets_) sockets_ = hidden_fd::open([] { return sys::call(SYS_epoll_create1, EPOLL_CLOEXEC); });
    if (!sockets_) return false;
    if (!watch_) watch_.emplace(loop_, sockets_.get(), [this] { on_readable(); });
    epoll_event wanted{EPOLLIN | EPOLLRDHUP | EPOLLET, {.ptr = &ours}};
    const auto change = [&](int how) {
        return sys::call(SYS_epoll_ctl, sockets_.get(), how, ours.socket().fd(), &wanted);
    };
    return change(EPOLL_CTL_ADD) == 0 || change(EPOLL_CTL_MOD) == 0;
}

void inband_exchanges::advance(connection* ours) {
    const auto found = exchanges_.find(ours);
    if (found == exchanges_.end()) return;
    const bool was_pending = found->second->is_pending();
    const bool goes_on = found->second->advance();
    if (was_pending && !found->second->is_pending()) --pending_;
    if (!goes_on) exchanges_.erase(found);
}

void inband_exchanges::on_readable() {
    std::array<epoll_event, 64> events{};
    const long count =
        sys::call(SYS_epoll_pwait, sockets_.get(), events.data(), events.size(), 0, nullptr, 0);
    for (const epoll_event& event : std::span{events}.first(static_cast<std::size_t>(std::max(count, 0L)))) {
        advance(static_cast<connection*>(event.data.ptr));
    }
}

}  // namespace usersmc
