#pragma once
#include <atomic>
#include <map>
#include <set>

#include "core/negotiate/inband_exchange.hpp"
#include "core/negotiate/lookout.hpp"
#include "core/negotiate/recalls.hpp"
#include "core/negotiate/rendezvous.hpp"

namespace usersmc {

/// Everything that the control thread owns. It can outlive one thread and be run by the next.
class control_plane {
public:
    /// `stop` is set before the control bell is rung for it. Throws setup_failure and std::exception.
    explicit control_plane(const std::atomic<bool>& stop);
    /// Puts every connection back on TCP first, waiting briefly for RDMA peers to take back.
    ~control_plane();
    control_plane(const control_plane&) = delete;
    control_plane& operator=(const control_plane&) = delete;

    /// Until asked to stop.
    void run();
    /// From any thread; see fabric::poll.
    void poll(bool thorough) noexcept { fabrics_.poll(thorough); }
    [[nodiscard]] fabric* rdma_in_use() const noexcept { return fabrics_.rdma_in_use(); }

private:
    struct served_connection {
        ref<connection> owner;
        instant due = never;
        /// What the program had read when the last patrol passed.
        std::uint64_t received = 0;
    };

    void on_bell();
    void on_timer();
    /// smc_switch calls at the control socket after each change, so an idle process need not keep looking.
    void follow_off_switch();
    void serve(connection& ours);
    void schedule(connection& ours, bool is_involved, instant due);
    void start_patrol(lookout::depth how);
    void on_patrol();
    bool has_neglected_lane();

    const std::atomic<bool>& stop_;
    reactor loop_;
    rendezvous rendezvous_;
    fabric_set fabrics_;
    inband_exchanges inband_{loop_, fabrics_};
    recalls recalls_{loop_, fabrics_};
    /// Every connection that is seeking or joined.
    std::map<connection*, served_connection> connections_;
    std::set<std::pair<instant, connection*>> agenda_;
    timer timer_;
    /// Has the lookout look, at growing intervals, for as long as any lane is open.
    timer patrol_;
    duration patrol_interval_{};
    instant last_suspicion_{};
    bool is_switched_off_ = false;
    fd_watch bell_;
};

}  // namespace usersmc
