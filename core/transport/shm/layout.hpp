#pragma once
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/address.hpp"
#include "core/stream/lane_words.hpp"
#include "core/transport/wait_hints.hpp"

/// What the two processes of a link group share. Its version is the session's; it may grow only at its end.
namespace usersmc::shm {

enum class role : std::uint8_t { server, client };

constexpr role other(role side) noexcept {
    return side == role::server ? role::client : role::server;
}

/// One of each for the server and the client.
template <class T>
struct for_each_role : std::array<T, 2> {
    T& operator[](role side) noexcept { return this->data()[side == role::server ? 0 : 1]; }
};

using slot_id = std::uint32_t;
inline constexpr slot_id max_slots = 4096;
/// A lane has one bit for each bell that the peer may ring directly.
inline constexpr std::uint32_t max_bells = 64;

/// The set of connections that the other end should look at, so that it need not look at all of them.
class notice_board {
public:
    void post(slot_id slot) noexcept {
        words_[slot / 64].fetch_or(std::uint64_t{1} << slot % 64);
        summary_.fetch_or(std::uint64_t{1} << slot / 64);
    }
    [[nodiscard]] bool empty() const noexcept { return summary_.load() == 0; }
    template <class Visit>
    void drain(Visit visit) {
        for (std::uint64_t summary = summary_.exchange(0); summary != 0; summary &= summary - 1) {
            const auto word = static_cast<slot_id>(std::countr_zero(summary));
            for (std::uint64_t bits = words_[word].exchange(0); bits != 0; bits &= bits - 1) {
                visit(word * 64 + static_cast<slot_id>(std::countr_zero(bits)));
            }
        }
    }

private:
    // Set after the word that it stands for and cleared before it, so no notice is missed.
    alignas(64) std::atomic<std::uint64_t> summary_;
    std::array<std::atomic<std::uint64_t>, max_slots / 64> words_;
};

/// One end's part of a group.
struct group_end {
    notice_board ready;      ///< For the program's waiters.
    notice_board attention;  ///< For the control thread.
    /// This end's bells that the peer holds. The peer sets a bit after it has the descriptor.
    alignas(64) std::atomic<std::uint64_t> known_bells;
};

/// One end's part of a connection.
struct connection_end {
    /// Values of `left`. With the second, a relative may still map the slot and its rings.
    static constexpr std::uint32_t has_left = 1;
    static constexpr std::uint32_t left_to_relatives = 2;

    /// Bumped before every futex wake. It keeps its value when the slot is reused, for a late sleeper's sake.
    std::atomic<std::uint32_t> futex;
    /// Stored after this end's last use of the slot and the peer's ring, and before it closes the socket.
    std::atomic<std::uint32_t> left;
    /// These three are stored before the socket can show what they explain. A close will be a reset;
    std::atomic<std::uint8_t> aborts;
    /// the program has shut its sending side down, with the FIN put off if it is `after_tail`;
    static constexpr std::uint8_t after_tail = 2;
    std::atomic<std::uint8_t> has_shut_down;
    /// and other processes may hold the socket, and map the peer's ring.
    std::atomic<std::uint8_t> has_relatives;
    waiting_habits habits;
    /// The low bits of how many bytes it has given to TCP. Kept up while it has `repeats_due`, since a reset
    /// that those draw destroys what its socket has yet to send.
    std::atomic<std::uint32_t> tcp_written;
    /// The bytes of TCP's that its program has had, counted from its last offer or the opening of its lane.
    std::atomic<std::uint64_t> tcp_position;
};

struct slot {
    for_each_role<lane_words<>> lane_to;
    alignas(64) for_each_role<connection_end> ends;
};

struct group_memory {
    for_each_role<group_end> ends;
    std::array<slot, max_slots> slots;
};

/// A message about a group, sent over the session's Unix socket. All but `close_group` carry a descriptor.
struct note {
    enum class kind : std::uint8_t { open_group, close_group, life, bell, rings };
    kind what{};
    role sender{};
    std::uint16_t reserved = 0;
    std::uint32_t group = 0;
    std::uint32_t index = 0;      ///< The bell, or the ring segment.
    std::uint32_t ring_size = 0;  ///< With `rings`.
    net_cookie client_net = 0;    ///< With `open_group`.
};

static_assert(sizeof(slot) == 320 && sizeof(group_end) == 1216 && sizeof(note) == 24);

}  // namespace usersmc::shm
