#pragma once
#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace usersmc {

enum class direction : std::uint8_t { receive, send };

/// The result of one attempt to move bytes. No attempt blocks.
struct transfer {
    enum class outcome : std::uint8_t {
        lane,         ///< `count` bytes moved on the lane.
        tcp,          ///< `count` bytes were read from TCP.
        would_block,  ///< Nothing moved; wait for the stream.
        use_tcp,      ///< Nothing moved; the direction is plain TCP, so ask the kernel.
        end,          ///< The stream has ended cleanly.
        failed,       ///< `count` is an errno.
    };

    constexpr transfer(outcome what, std::size_t moved = 0,
                       std::size_t of_tcps = 0) noexcept  // NOLINT(google-explicit-constructor)
        : result{what}, from_tcp{static_cast<std::uint32_t>(of_tcps)}, count{moved} {}

    // In this order it fits two registers.
    outcome result;
    /// With `lane`: how many of the bytes came from TCP, ahead of the lane's.
    std::uint32_t from_tcp;
    std::size_t count;

    [[nodiscard]] bool has_moved() const noexcept {
        return result == outcome::lane || result == outcome::tcp;
    }
    /// Of a system call that returned `count`.
    static transfer from_kernel(long count) noexcept {
        if (count > 0) return {outcome::tcp, static_cast<std::size_t>(count)};
        if (count == -EAGAIN) return {outcome::would_block};
        return count == 0 ? transfer{outcome::end}
                          : transfer{outcome::failed, static_cast<std::size_t>(-count)};
    }
};

/// Where one direction of a connection is.
enum class lane_state : std::uint8_t {
    /// The socket is an ordinary socket in this direction.
    closed,
    /// Receiving: a lane is offered, opening or ending, so bytes may come either way and only the stream
    /// may read the socket. Sending: bytes go on TCP, and the reader's offer is in hand.
    changing,
    /// Bytes move on the lane alone.
    open,
};

}  // namespace usersmc
