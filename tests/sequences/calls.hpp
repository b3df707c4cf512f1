#pragma once
#include <cerrno>

#include "tests/sequences/board.hpp"

/// The steps that use the socket. Each returns what goes into the transcript, and ends the process if a
/// byte is wrong.
namespace sequences {

struct socket_calls {
    board& shared;
    int file;
    int side;
    end_record& end = shared.ends[side];

    long watch();
    long watch_room(bool input_too);
    long ping(bool must_bypass_tcp);
    long pong();
    long send(const step& one);
    long receive(const step& one);
    long try_receive(const step& one);
    long settle(const step& one);
    long poll_for(int how, int timeout);
    long ask(int how);
};

inline long or_errno(long result) {
    return result < 0 ? -errno : result;
}

}  // namespace sequences
