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
/// `offset` is the position of `parts` in their stream.
void write_data(const connection_status& status, way direction, std::uint64_t offset,
                std::span<const iovec> parts) noexcept;
void write_close(const connection_status& status) noexcept;

}  // namespace usersmc::diag::capture
