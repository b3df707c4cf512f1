#pragma once
#include <set>

#include "base/hidden_fd.hpp"
#include "core/transport/fabric.hpp"
#include "core/transport/smcr/verbs/group.hpp"

namespace usersmc::verbs {

class handshake;

/// The verbs fabric: a process's SMC-R link groups, and the handshakes that wait for them.
class groups final : public fabric, private group_owner {
public:
    explicit groups(reactor& loop);
    ~groups() override;

    std::unique_ptr<fabric_handshake> begin(clc_exchange& exchange) override;
    void peer_gone(std::uint64_t peer_key) override;
    bool resume() noexcept override { return ports_.takers().start_relay(); }
    void rest() noexcept override { ports_.takers().stop_relay(); }
    void poll(bool thorough) noexcept override { ports_.takers().poll(thorough); }
    int lead(const void* sleeper) noexcept override { return ports_.takers().lead(sleeper); }
    void stop_leading(const void* sleeper, bool was_interrupted) noexcept override {
        ports_.takers().stop_leading(sleeper, was_interrupted);
    }

    ports& devices() noexcept { return ports_; }
    /// A group with this key that has not begun to end, and that `suits`.
    std::shared_ptr<group> find(const group_key& key, const std::function<bool(group&)>& suits);
    std::shared_ptr<group> open(const group_key& key, const netns::usable_port& port,
                                const wire::gid& peer_gid, link_style style, link::refusal& why_not);
    /// While enrolled, a handshake's `proceed` follows every step of every group.
    void enrol(handshake& waiter) { waiters_.insert(&waiter); }
    void dismiss(handshake& waiter) noexcept { waiters_.erase(&waiter); }

private:
    void wake() noexcept override;
    void on_progress(group& which) override;
    void on_wake();

    reactor& loop_;
    hidden_fd wake_fd_;
    std::optional<fd_watch> wake_watch_;
    ports ports_;
    std::vector<std::shared_ptr<group>> groups_;
    std::set<handshake*> waiters_;
};

}  // namespace usersmc::verbs
