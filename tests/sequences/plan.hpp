#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace sequences {

inline constexpr std::size_t most_steps = 160;
/// For one call.
inline constexpr std::size_t largest_transfer = 500'000;
/// Seeds from here on draw no scenes, so that one that has shown a fault keeps its steps as scenes are added.
inline constexpr std::uint64_t first_basic_seed = 1'000'000'000;

// clang-format off
#define SEQUENCE_ACTIONS(X) \
    X(listen) X(connect) X(accept) \
    X(watch)        /* makes a level-triggered and an edge-triggered epoll set */ \
    X(watch_room)   /* makes an edge-triggered set for sending; `flag`: it asks for input too */ \
    X(ping)         /* round trips, answered by `pong`, until they bypass TCP; `flag`: they must */ \
    X(pong) \
    X(send)         /* all of `size` bytes, unless a call fails */ \
    X(receive)      /* exactly `size` bytes; `flag`: MSG_WAITALL */ \
    X(settle)       /* waits until `size` bytes are queued and the poll events `how` are shown */ \
    X(try_receive)  /* one call that does not wait; `flag`: MSG_PEEK */ \
    X(look)         /* one poll that does not wait */ \
    X(wait)         /* until readable */ \
    X(ask)          /* an ioctl or option */ \
    X(pause)        /* for `size` milliseconds */ \
    X(see_blocked)  /* waits until the second thread sleeps in its call, or is done */ \
    X(join)         /* gives the result of the second thread's step */ \
    X(shutdown)     /* of sending; `flag`: of both directions */ \
    X(set_blocking) X(close) X(abort) X(exit) X(kill) \
    X(duplicate)    /* goes on with a duplicate */ \
    X(pass)         /* goes on with a copy that came by SCM_RIGHTS */ \
    X(fork)         /* the child ends at once */ \
    X(lend)         /* a child takes the steps up to `give_back` */ \
    X(give_back) \
    X(hand_over)    /* the parent ends, and the child goes on */ \
    X(spawn) X(exec)
// clang-format on

enum class action : std::uint8_t {
#define ENUMERATOR(name) name,
    SEQUENCE_ACTIONS(ENUMERATOR)
#undef ENUMERATOR
};

enum send_call {
    by_write,
    by_send,
    by_writev,
    by_sendmsg,
    by_sendfile,
    by_splice,
    by_dprintf,
    by_sendfile_at_position
};
enum receive_call { by_recv, by_recvmsg, by_read, by_readv, by_splice_out, by_splice_to_small_pipe };
enum poll_call { by_poll, by_select, by_level, by_edge };
/// What a send or a receive waits for when it cannot go on.
enum class pacing : std::uint8_t {
    by_poll,
    edge_after_eagain,
    edge_after_short_count,  ///< As nginx does, which saves the call that would fail.
};
enum question { unread_bytes, pending_error, linger_setting };

struct step {
    int side = 0;
    action what = action::listen;
    int how = 0;
    std::size_t size = 0;
    bool flag = false;
    /// Starts while the step before it, which is the other side's, may still be running.
    bool overlaps = false;
    /// Runs on a second thread until its side's next `join`, while both sides go on.
    bool in_thread = false;
    pacing paced = pacing::by_poll;
};

/// The steps of one connection, from the first call to both closes. Kernel TCP gives them one outcome only,
/// whatever the timing.
std::vector<step> make_plan(std::uint64_t seed);
std::string describe(const step& one);

}  // namespace sequences
