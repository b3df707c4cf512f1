#pragma once
#include <array>
#include <vector>

#include "tests/simulation/kernel/kernel.hpp"

/// What the two programs of a seed will do. No plan can deadlock on TCP.
namespace usersmc::simulation {

enum class wait_style : std::uint8_t { blocking, poll, epoll_level, epoll_edge, epoll_once };
enum class send_call : std::uint8_t { send, write, writev, sendmsg, sendfile, splice };
enum class receive_call : std::uint8_t { recv, read, readv, recvmsg, peek, wait_all, splice };

enum class last_act : std::uint8_t {
    half_close,    ///< Shuts down after its last byte, and reads to the end of file.
    close,         ///< Closes once it has sent and received everything.
    exit,          ///< The same, but leaves the closing to its exit.
    abandon,       ///< Stops reading early, and closes once it can send no more.
    abort,         ///< The same with SO_LINGER {1, 0}.
    racing_close,  ///< Its reading thread closes while the other is still sending.
};

struct message {
    std::size_t end;      ///< In its stream.
    std::size_t follows;  ///< How many of the peer's bytes must have been received first.
    duration pause;
};

/// One end of a connection.
struct end_plan {
    [[nodiscard]] bool uses_epoll() const noexcept { return style >= wait_style::epoll_level; }
    [[nodiscard]] std::size_t total() const noexcept { return messages.empty() ? 0 : messages.back().end; }

    wait_style style{};
    bool has_two_threads = false;
    std::vector<message> messages;
    std::vector<send_call> send_calls;
    std::vector<receive_call> receive_calls;
    std::size_t largest_send = 0;
    std::size_t largest_receive = 0;
    /// The reader pauses before one call in this many.
    std::size_t pause_odds = 0;
    duration longest_pause{};
    last_act ending{};
    /// For an early end, the bytes received; for a racing close, the bytes sent.
    std::size_t ends_after = 0;
    /// A lone thread leaves the rest to a forked child after this many calls. 0 for never.
    std::size_t hands_over_after = 0;
    /// Or as soon as its peer has been killed.
    bool hands_over_after_death = false;
    duration start_delay{};
};

struct disturbance {
    enum class kind : std::uint8_t { fork, failed_exec, stop, kill, memory_shortage };
    [[nodiscard]] bool is_programs_own() const noexcept { return what <= kind::failed_exec; }

    kind what;
    int end;
    /// It comes `delay` after the programs have moved this many bytes.
    std::size_t after_bytes;
    duration delay;
    duration lasts;
};

struct plan {
    /// `barred` has a bit for each kind of disturbance that is to be left out. All else stays the same.
    plan(std::uint64_t seed, unsigned barred);
    void print() const;

    tuning host;
    std::array<const char*, 4> environment{};
    /// The client's end, then the server's.
    std::vector<std::array<end_plan, 2>> connections;
    std::array<int, 2> epoll_threads{};
    std::vector<disturbance> disturbances;
};

inline constexpr std::array disturbance_names{"fork", "exec", "stop", "kill", "memory"};

}  // namespace usersmc::simulation
