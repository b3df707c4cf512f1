#include "core/transport/smcr/verbs/groups.hpp"

#include <sys/eventfd.h>

#include <system_error>

#include "base/sys.hpp"
#include "core/control/sleepers.hpp"
#include "core/transport/smcr/verbs/handshake.hpp"
#include "core/transport/smcr/verbs/verbs_fabric.hpp"

namespace usersmc {

std::unique_ptr<fabric> make_verbs_fabric(reactor& loop) {
    return std::make_unique<verbs::groups>(loop);
}

namespace verbs {

groups::groups(reactor& loop)
    : loop_{loop},
      wake_fd_{hidden_fd::open([] { return sys::call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK); })},
      ports_{loop, [this](net_cookie net, bool gained) {
                 for (const auto& each : groups_) {
                     if (each->key().net == net) each->check_ports(gained);
                 }
             }} {
    if (!wake_fd_) throw std::system_error{EMFILE, std::generic_category(), "eventfd"};
    sleepers::watched.store(true);
    wake_watch_.emplace(loop, wake_fd_.get(), [this] { on_wake(); });
}

groups::~groups() {
    for (const auto& each : groups_) each->shut_down();
}

std::unique_ptr<fabric_handshake> groups::begin(clc_exchange& exchange) {
    return std::make_unique<handshake>(*this, exchange);
}

void groups::peer_gone(std::uint64_t peer_key) {
    for (const auto& each : groups_) {
        if (each->key().peer_key != peer_key) continue;
        each->engine().abandon({diag::reason::no_active_link, "the peer process has gone"});
        each->kick();
    }
}

std::shared_ptr<group> groups::find(const group_key& key, const std::function<bool(group&)>& suits) {
    for (const auto& each : groups_) {
        if (each->key() == key && each->engine().current() < phase::ending && suits(*each)) return each;
    }
    return nullptr;
}

std::shared_ptr<group> groups::open(const group_key& key, const netns::usable_port& port,
                                    const wire::gid& peer_gid, link_style style, link::refusal& why_not) {
    constexpr std::size_t most_groups = 4096;
    if (groups_.size() >= most_groups) {
        why_not = {diag::reason::memory, "the process has its limit of 4,096 RDMA link groups"};
        return nullptr;
    }
    auto made = group::open(loop_, *this, ports_, key, port, peer_gid, style, why_not);
    if (made) groups_.push_back(made);
    return made;
}

void groups::wake() noexcept {
    const std::uint64_t one = 1;
    sys::call(SYS_write, wake_fd_.get(), &one, sizeof one);
}

void groups::on_wake() {
    std::uint64_t count = 0;
    sys::call(SYS_read, wake_fd_.get(), &count, sizeof count);
    for (const auto& each : std::vector{groups_}) each->serve_kick();
}

void groups::on_progress(group& which) {
    if (which.engine().current() == phase::ended) std::erase(groups_, which.shared_from_this());
    for (handshake* waiter : std::set{waiters_}) {
        if (waiters_.contains(waiter)) waiter->proceed();
    }
}

}  // namespace verbs
}  // namespace usersmc
