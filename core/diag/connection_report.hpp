#pragma once
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/address.hpp"
#include "core/diag/reason.hpp"

namespace usersmc::diag {

enum class mode : std::uint8_t { tcp, smcd, smcr };

enum class take_back_cause : std::uint8_t {
    close,
    shutdown,
    exit,
    fork,
    exec,
    escape,
    reader_asked,
    idle,
    stalled,
    link_lost,
    peer_gone,
};

/// Everything that operators learn about one connection: its log lines, status record, stats and probes.
/// The owner serialises calls. No call blocks, throws or calls malloc, and none can fail.
class connection_report {
public:
    /// `socket` is only read from (inode, owner), and only as far as that is cheap.
    void begin(const flow& ends, int socket, bool is_client) noexcept;
    /// The peer agreed; no lane need be open yet.
    void joined(mode kind, std::uint32_t link_group) noexcept;
    /// A lane opened. Logs `switch` the first time.
    void switched() noexcept;
    /// The connection is out of its link group, and may join another.
    void left_group() noexcept;
    /// Declined or pinned. Logs `fallback`, unless it repeats the last one. A later `joined` overrides it.
    void fell_back(reason why, std::string_view detail, std::uint32_t peer_code = 0) noexcept;
    /// The data path: plain stores only.
    void sent_on_lane(std::size_t count) noexcept;
    void received_on_lane(std::size_t count) noexcept;
    void sent_on_tcp(std::size_t count) noexcept;
    void received_on_tcp(std::size_t count) noexcept;
    /// Moves `count` bytes from the lane's total to TCP's.
    void took_back(take_back_cause cause, std::size_t count) noexcept;
    /// Logs `close`. With no lane ever and no fallback so far, the reason is SHORT_LIVED. Ignored unless
    /// begun.
    void end() noexcept;
    /// In a forked child: drops the parent's record without a word. `begin` may follow.
    void forget() noexcept;
};

}  // namespace usersmc::diag
