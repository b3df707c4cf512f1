#pragma once
#include <deque>
#include <list>
#include <map>
#include <set>

#include "core/transport/smcr/cm/driver.hpp"

namespace usersmc::testing {

/// Records what it is asked, and reports only the events that a test queues.
class fake_driver final : public cm::driver {
public:
    std::deque<cm::event> events;
    /// A call's name, and the errno that it fails with.
    std::map<std::string, int> failing;
    std::string device = "hca0";
    std::vector<std::byte> records;
    cm::return_path back;

    /// The names of the calls so far, each followed by a space.
    std::string calls;
    std::set<cm::id> alive;
    cm::id newest = nullptr;
    std::vector<std::byte> private_data;
    cm::lid destination = 0;

    cm::id make_id() { return newest = *alive.insert(&ids_.emplace_back()).first; }

    [[nodiscard]] int fd() const noexcept override { return -1; }
    int next_event(cm::event& into) override {
        if (events.empty()) return failing.contains("next_event") ? -failing["next_event"] : -EAGAIN;
        into = events.front();
        events.pop_front();
        return 0;
    }
    void forget_dead_devices() override { note("forget_dead_devices"); }
    int create(cm::id& made, std::uint8_t /*traffic_class*/) override {
        if (failing.contains("create")) return -failing["create"];
        made = make_id();
        return 0;
    }
    void destroy(cm::id which) noexcept override { alive.erase(which); }
    [[nodiscard]] cm::binding binding_of(cm::id /*which*/) const override { return {device, {.port = 5000}}; }
    int listen(cm::id /*which*/, const ip_address& /*local*/) override { return note("listen"); }
    int resolve_address(cm::id /*which*/, const ip_address& /*local*/, const endpoint& /*peer*/,
                        duration /*limit*/) override {
        return note("resolve_address");
    }
    std::vector<std::byte> path_records(cm::id /*which*/) override { return records; }
    int set_path(cm::id /*which*/, const ibv_path_data& /*record*/) override { return note("set_path"); }
    int resolve_route(cm::id /*which*/, duration /*limit*/) override { return note("resolve_route"); }
    cm::return_path return_path_of(cm::id /*which*/) override { return back; }
    int make_ready(cm::id /*which*/, ibv_qp* /*pair*/, cm::lid to) override {
        destination = to;
        return note("make_ready");
    }
    int connect(cm::id /*which*/, ibv_qp* /*pair*/, cm::byte_view data) override {
        return note("connect", data);
    }
    int establish(cm::id /*which*/) override { return note("establish"); }
    int accept(cm::id /*which*/, ibv_qp* /*pair*/) override { return note("accept"); }
    void reject(cm::id /*which*/, cm::byte_view data) override { note("reject", data); }

private:
    int note(const std::string& call, cm::byte_view data = {}) {
        calls += call + ' ';
        if (!data.empty()) private_data.assign(data.begin(), data.end());
        return failing.contains(call) ? -failing[call] : 0;
    }
    std::list<rdma_cm_id> ids_;
};

}  // namespace usersmc::testing
