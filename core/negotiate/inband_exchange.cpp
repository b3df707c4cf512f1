#include "core/negotiate/inband_exchange.hpp"

#include <sys/epoll.h>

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

/// After a fork, the rest of an exchange is for whichever process reads the socket.
bool is_left_to_program(connection& ours) noexcept {
    const clc_phase* held = ours.as<clc_phase>();
    return held == nullptr || (held->is_released() && ours.sharers.is_shared());
}

bool may_use_shared_memory() noexcept {
    return config::current().fabric != config::fabric_choice::rdma;
}

}  // namespace

inband_exchange::inband_exchange(reactor& loop, fabric_set& fabrics, connection& ours,
                                 reactor::callback on_due)
    : fabrics_{fabrics},
      ours_{ours},
      is_client_{ours.socket.is_client()},
      is_kernel_{ours.as<clc_phase>()->is_kernel},
      due_{loop, std::move(on_due)} {
    ours.as<clc_phase>()->is_driven = true;
    ours.wake();
}

inband_exchange::~inband_exchange() {
    const std::lock_guard guard{*ours_};
    clc_phase* held = ours_->as<clc_phase>();
    if (held == nullptr) return;
    held->is_driven = false;
    const std::string_view detail = "it was stopped during the CLC exchange";
    if (!held->is_released() && held->is_kernel && machine_) {
        held->reset(reason::no_control_thread, detail);
    } else if (!held->is_released()) {
        held->withdraw(reason::no_control_thread, detail);
    }
    ours_->wake();
}

template <class Action>
void inband_exchange::with_clc_phase(Action act) {
    const std::lock_guard guard{*ours_};
    if (clc_phase* held = ours_->as<clc_phase>(); held != nullptr && !held->talk.result()) act(*held);
    due_.expire_at(instant{});
}

bool inband_exchange::advance() {
    if (!std::exchange(has_opened_, true)) open();
    std::unique_lock guard{*ours_};
    if (is_left_to_program(*ours_)) return is_pending_ = false;
    ours_->as<clc_phase>()->follow();
    join_if_agreed();
    clc_phase* held = ours_->as<clc_phase>();
    is_pending_ = held != nullptr && !held->talk.result();
    if (held == nullptr) return false;
    const std::optional<inband::frame> turn = std::exchange(held->turn, std::nullopt);
    due_.expire_at(std::min(held->talk.deadline(), is_pending_ ? clock_now() + longest_sleep : never));
    guard.unlock();
    if (!is_pending_) lanes_.reset();
    if (!is_pending_) machine_.reset();
    if (is_pending_ && turn) take_turn(*turn);
    return true;
}

void inband_exchange::open() {
    if (is_client_ && is_kernel_) answer_greeting({});
    if (is_client_ || is_kernel_) return;
    const clc::meeting place = clc_phase::random_meeting();
    // Only a client that shares the run directory can see this.
    if (may_use_shared_memory()) peer_registry::leave_stamp(meeting::tuple_named(place), false);
    with_clc_phase([&](clc_phase& held) {
        ours_->rendezvous_token = std::make_unique<clc::meeting>(place);
        held.greet(place);
    });
}

void inband_exchange::take_turn(const inband::frame& turn) {
    if (turn.signal) return answer_greeting(turn.signal->place);
    machine().receive(*turn.message);
}

void inband_exchange::answer_greeting(const clc::meeting& place) {
    if (!is_kernel_ && may_use_shared_memory() &&
        peer_registry::read_stamp(meeting::tuple_named(place), false).has_value()) {
        return with_clc_phase([&](clc_phase& held) {
            ours_->rendezvous_token = std::make_unique<clc::meeting>(place);
            held.talk.meet(clock_now());
        });
    }
    machine().propose(true);
}

clc_machine& inband_exchange::machine() {
    clc_machine::carrier& way = *this;
    if (!machine_) machine_.emplace(fabrics_, way, *ours_, clc_machine::peer_facts{.is_kernel = is_kernel_});
    return *machine_;
}

void inband_exchange::transmit(const clc::message& message) {
    with_clc_phase([&](clc_phase& held) { held.talk.send(message, clock_now()); });
}

void inband_exchange::refuse(reason why, std::string_view detail) {
    with_clc_phase([&](clc_phase& held) {
        held.detail = clc_phase::detail_text::of(detail);
        held.talk.decline(why);
    });
}

void inband_exchange::agreed(std::unique_ptr<stream> lanes, std::uint32_t link_group) {
    lanes_ = std::move(lanes);
    link_group_ = link_group;
    with_clc_phase([](clc_phase& held) { held.talk.agree(clock_now()); });
}

void inband_exchange::join_if_agreed() {
    clc_phase* held = ours_->as<clc_phase>();
    if (held == nullptr || held->is_released() || !held->talk.result() ||
        held->talk.result()->result != ending_in::lanes) {
        return;
    }
    // Towards a kernel the first bytes go on the lane too.
    if (!is_kernel_ && !held->release()) return;
    if (!is_kernel_) held->finish();
    ours_->on(event::joined{std::move(lanes_), link_group_});
}

void inband_exchanges::follow(connection& ours) {
    if (!exchanges_.contains(&ours)) {
        const std::lock_guard guard{ours};
        if (is_left_to_program(ours)) return;
        if (pending_ >= most_pending)
            ours.on(event::declined{reason::too_many_handshakes, "256 are under way"});
        if (ours.as<clc_phase>() == nullptr) return;
        if (!watch(ours))
            return ours.on(event::declined{reason::no_descriptors, "none to watch the CLC exchange"});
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
        return sys::call(SYS_epoll_ctl, sockets_.get(), how, ours.socket.fd(), &wanted);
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
