#include "core/engine/process/homecoming.hpp"

#include "core/config/run_directory.hpp"
#include "core/diag/status_file.hpp"
#include "core/engine/front_end.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/vfork.hpp"
#include "core/negotiate/control_thread.hpp"
#include "core/negotiate/peer_registry.hpp"

namespace usersmc::homecoming {
namespace {

constexpr duration look_interval = 250ms;
// Orders nothing; a lost update costs one more look.
constinit std::atomic<instant> next_look{};

bool move_house() noexcept {
    control_thread::pause paused;
    if (!peer_registry::is_removed() || !peer_registry::open_again()) return false;
    // Its socket and its claims were in the old directory. Busy connections find their peers again.
    paused.tear_down();
    diag::status_file::create_again();
    return true;
}

}  // namespace

void check() noexcept {
    const instant now = clock_now();
    if (now < next_look.load(std::memory_order_relaxed)) return;
    next_look.store(now + look_interval, std::memory_order_relaxed);
    if (escape::ban() != diag::reason::none || front_end::in_signal_handler() || vfork_child::is_running())
        return;
    if (!peer_registry::is_removed() || !config::run_directory::follow_removal() || !move_house()) return;
    for_each_descriptor<socket_entry>([](int /*fd*/, socket_entry& ours) {
        const std::lock_guard guard{ours};
        if (ours.is<state::listening>()) peer_registry::announce_listener(ours.ends.local.port);
    });
}

}  // namespace usersmc::homecoming
