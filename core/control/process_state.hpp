#pragma once
#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "base/address.hpp"
#include "base/free_list.hpp"
#include "base/hidden_fd.hpp"
#include "base/immortal.hpp"
#include "base/mutex.hpp"
#include "base/read_gate.hpp"

namespace usersmc {

class control_plane;
class servable;

/// What belongs to one process and means nothing to its children. Each part is used through the file that
/// its comment names.
struct process_state {
    /// bells.hpp
    struct bell_set {
        static constexpr std::size_t count = 2048;
        struct bell {
            hidden_fd set;
            /// This process's own.
            hidden_fd ringer;
            /// It takes too much of a small share of descriptors to be kept while nobody uses it, so it may
            /// be closed, under the descriptor guard. Set by its owner before anybody can ring it, and never
            /// cleared.
            std::atomic<bool> is_dear{false};
            /// How many peers hold a ringer. Belongs to the descriptor guard.
            std::uint32_t peers = 0;
        };
        /// Each group is made by the first owner of one of its bells, and published once.
        std::array<std::atomic<std::array<bell, 64>*>, count / 64> groups{};
        // Whoever sets a bell's bit owns the bell, and alone may create its descriptors.
        std::array<std::atomic<std::uint64_t>, count / 64> taken{};
    } bells;

    /// service_queue.hpp
    struct {
        // Newest first. The consumer takes the whole stack at once, so there is no ABA.
        std::atomic<servable*> arrivals{nullptr};
        /// Oldest first.
        servable* batch = nullptr;
    } requests;

    /// How many connections the control thread is timing. A hint, for that thread alone.
    std::size_t timed_connections = 0;

    /// control_thread.hpp
    struct control_words {
        /// Held across a start, and for the whole of a pause.
        mutex lifecycle;
        pthread_t thread{};
        long thread_id = 0;
        // Written under `lifecycle`. A request that misses a pause's start is served by the next thread.
        std::atomic<bool> running{false};
        std::atomic<bool> stop{false};
        // The program's threads use it inside `gate`, and it is destroyed only after the gate has been
        // locked.
        std::atomic<control_plane*> plane{nullptr};
        read_gate gate;
    } control;

    /// local_exchange.hpp
    static constexpr std::size_t exchange_size = 1408;
    free_list exchanges{exchange_size, free_list::heirs::none};

    /// control_socket.hpp
    struct {
        hidden_fd listening;
        bool is_confined = false;
    } meeting_point;

    /// call_port.hpp. Belongs to the descriptor guard.
    struct call_port {
        hidden_fd listening;
        net_cookie net = 0;
        endpoint local;
        std::uint64_t token = 0;
    };
    std::array<call_port, 8> call_ports;

    /// staging_pipe.hpp. Belongs to the descriptor guard.
    struct {
        hidden_fd outlet;
        hidden_fd inlet;
    } staging;

    /// kernel_pollers.hpp: the calls that are under way, for each of the threads' bits.
    struct alignas(64) poll_count {
        std::atomic<int> calls{0};
    };
    std::array<poll_count, 64> polls{};

    /// sleepers.hpp. A sleeper counts itself and then reads `is_watched`; a fabric sets that before it first
    /// reads the count.
    struct {
        std::atomic<unsigned> count{0};
        std::atomic<bool> is_watched{false};
    } sleepers;

    /// af_smc_stream.hpp
    struct {
        std::atomic<int> count{0};
        /// A futex that grows after each change of the count, and whenever a peer has read.
        std::atomic<std::uint32_t> progress{0};
    } lingering;

    /// A fork is waiting for lanes to close that cannot be inherited. Read under a connection's lock, which
    /// the fork takes after it has set this.
    std::atomic<bool> is_about_to_fork{false};

    /// In a forked child: closes the descriptors, and starts anew. The parent's control plane is left alone.
    static void replace() noexcept;
};

inline constinit immortal<process_state> this_process;

}  // namespace usersmc
