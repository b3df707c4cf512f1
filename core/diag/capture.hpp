#pragma once
#include <sys/uio.h>

#include <span>

#include "core/diag/status_format.hpp"

/// SMC_CAPTURE: what the program sends and receives, as a pcap of made-up TCP segments.
///
/// Both streams count from 0, so when the two ends write one file, each repeats the other's segments and a
/// reader drops them as retransmissions. Bytes that are not captured show as a gap.
namespace usersmc::diag::capture {

enum class way : bool { received, sent };

inline constexpr std::size_t largest_segment = 60000;
inline constexpr std::size_t most_parts = 16;

/// Opens the file now rather than at the first segment.
void open() noexcept;
void write_handshake(const connection_status& status) noexcept;
/// `parts` start `distance` bytes before the end of what `status` has counted.
void write_data(const connection_status& status, way direction, std::size_t distance,
                std::span<const iovec> parts) noexcept;
void write_close(const connection_status& status) noexcept;

/// The last `count` bytes that `status` has counted. A template, since io_cursor lies above this layer.
template <class Cursor>
[[gnu::cold, gnu::noinline]] void write_stream(const connection_status& status, way direction, Cursor bytes,
                                               std::size_t count) noexcept {
    while (count > 0 && bytes.left() >= count && !bytes.discards()) {
        std::array<iovec, most_parts> room{};
        const auto parts = bytes.describe(room, std::min(count, largest_segment));
        write_data(status, direction, count, parts);
        for (const iovec& part : parts) {
            bytes.skip(part.iov_len);
            count -= part.iov_len;
        }
    }
}

}  // namespace usersmc::diag::capture
