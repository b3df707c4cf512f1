#pragma once
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <string_view>

#include "base/address.hpp"
#include "core/diag/reason.hpp"
#include "core/diag/vocabulary.hpp"

/// A status file, `status.PID.TOKEN` in the run directory: a header, then records of one size, in host order.
///
/// Its process holds a lock on it for as long as it lives. The header and the records grow only at their
/// ends, which the stored sizes allow for; any other change takes a new version. Readers trust nothing in it.
///
/// The file is a recent copy: the records themselves are in memory that nobody can truncate
/// (status_part.hpp).
namespace usersmc::diag {

/// Text in a record: padded with zeros, and not terminated when full.
template <std::size_t Size>
struct stored_text {
    std::array<char, Size> chars{};

    constexpr stored_text() noexcept = default;
    /// Implicit, so that fields can be assigned text.
    constexpr stored_text(std::string_view text) noexcept { text.copy(chars.data(), Size); }
    [[nodiscard]] std::string_view view() const noexcept {
        return {chars.begin(), std::find(chars.begin(), chars.end(), '\0')};
    }
};

inline constexpr std::string_view status_prefix = "status.";
inline constexpr std::uint32_t status_magic = 0x53434d53;  // "SMCS" on a little-endian host
inline constexpr std::uint32_t status_version = 1;

inline constexpr std::size_t status_parts = 4;

struct status_header {
    /// Stored last, once the file is locked.
    std::uint32_t magic = 0;
    std::uint32_t version = 0;
    std::uint32_t header_size = 0;
    std::uint32_t record_size = 0;
    std::uint32_t pid = 0;
    std::uint32_t uid = 0;
    stored_text<16> process_name;
    /// The TOKEN of the file's name, which each of its segments repeats. 0 if the file is all there is.
    std::uint64_t token = 0;
    /// For each part of the records, the ID of its System V segment, or -1.
    std::array<std::int32_t, status_parts> segments{};
};

/// Readers skip kinds that they do not know.
enum class record_kind : std::uint32_t { free, connection, listener, link_group, link, counts, fallbacks };

struct record_head {
    /// Odd while the record changes. Traffic counters change without it, each with one aligned store.
    std::uint32_t sequence = 0;
    record_kind kind = record_kind::free;
};

/// Counts by size: up to 8 KiB, 16 KiB and so on to 1 MiB, then larger.
using size_histogram = std::array<std::uint64_t, 9>;
constexpr std::size_t size_class(std::uint64_t size) noexcept {
    return size <= 8192 ? 0 : std::min<std::size_t>(std::bit_width((size - 1) >> 13U), 8);
}

struct traffic {
    std::uint64_t smc_tx = 0;
    std::uint64_t smc_rx = 0;
    std::uint64_t tcp_tx = 0;
    std::uint64_t tcp_rx = 0;
    /// Bytes that went from `smc_tx` to `tcp_tx`.
    std::uint64_t taken_back = 0;
    size_histogram lane_sends{};
    size_histogram lane_receives{};
};

/// Also describes a listener.
struct connection_status {
    net_cookie net = 0;
    traffic moved;
    endpoint local;
    endpoint peer;
    std::int32_t fd = 0;
    /// The last fallback, unless the connection has joined a link group since.
    reason why = reason::none;
    std::uint32_t peer_code = 0;
    /// 0 while in none.
    std::uint32_t link_group = 0;
    /// Of the last link group that it joined.
    mode fabric = mode::tcp;
    role side = role::server;
    std::uint8_t has_switched = 0;
    /// Its lanes have no way back to TCP.
    std::uint8_t has_kernel_peer : 1 = 0;
    /// The totals have yet to count it under a mode or a reason.
    std::uint8_t owes_outcome : 1 = 0;
    window_limit send_limit : 3;
    window_limit receive_limit : 3;
    /// Between usersmc ends on RDMA these are the windows, and follow their growth.
    std::uint32_t send_ring = 0;
    std::uint32_t receive_ring = 0;
    stored_text<120> detail;
};

struct link_group_status {
    net_cookie net = 0;
    /// Buffer memory that the group holds, in use or pooled.
    std::uint64_t send_bytes = 0;
    std::uint64_t receive_bytes = 0;
    /// SMC-D only.
    std::uint64_t gid = 0;
    std::uint64_t peer_gid = 0;
    /// Not 0, and unique in the process.
    std::uint32_t id = 0;
    /// SMC-D only.
    std::uint32_t peer_pid = 0;
    mode fabric = mode::smcd;
    role side = role::server;
    group_type type = group_type::single;
    std::uint8_t smc_version = 2;
    std::uint8_t peer_release = 0;
    /// As CLC has it: 1 z/OS, 2 Linux, 3 AIX.
    std::uint8_t peer_os = 2;
    /// 1 if no gateway lies between the ports.
    std::uint8_t direct = 1;
    std::uint8_t reserved = 0;
    std::uint64_t vlan = 0;
    stored_text<16> pnet_id;
    stored_text<32> peer_host;
    stored_text<32> eid;
};

struct link_status {
    net_cookie net = 0;
    std::uint32_t link_group = 0;
    std::uint32_t uid = 0;
    std::uint32_t peer_uid = 0;
    std::uint32_t connections = 0;
    std::uint32_t reserved = 0;
    std::uint16_t port = 0;
    std::uint8_t number = 0;
    link_state state = link_state::activating;
    std::array<std::uint8_t, 16> gid{};
    std::array<std::uint8_t, 16> peer_gid{};
    stored_text<64> ib_device;
    stored_text<16> net_device;
    /// Empty unless RDMA CM set the link up.
    stored_text<56> path;
};

/// A stretch of the words of `totals`: what this process has counted, and the stats file does not have yet.
struct counts_status {
    net_cookie net = 0;
    std::uint64_t first_word = 0;
    std::array<std::uint64_t, 45> words{};
};

/// Indexed by `role`.
using by_role = std::array<std::uint64_t, 2>;

struct fallback_count {
    /// 0 while the entry is free; set once.
    std::uint64_t code = 0;
    by_role count{};
};

/// The same for the reasons.
struct fallbacks_status {
    net_cookie net = 0;
    std::array<fallback_count, 15> entries{};
};

struct status_record {
    constexpr explicit status_record(record_head first = {}) noexcept : head{first}, connection{} {}

    record_head head;
    union {
        connection_status connection;
        link_group_status group;
        link_status link;
        counts_status counts;
        fallbacks_status fallbacks;
        /// In a free record, for its process alone.
        status_record* next_free;
    };
};

static_assert(sizeof(status_header) == 64 && sizeof(status_record) == 384);
static_assert(sizeof(link_group_status) == 144 && sizeof(link_status) == 200);

/// Marks a record as changing for as long as it lives.
class record_change {
public:
    explicit record_change(status_record& record) noexcept : sequence_{record.head.sequence} { step(); }
    ~record_change() { step(); }
    record_change(const record_change&) = delete;
    record_change& operator=(const record_change&) = delete;

private:
    // Acquire and release keep the record's other stores between the two steps.
    void step() noexcept { sequence_.fetch_add(1, std::memory_order_acq_rel); }
    std::atomic_ref<std::uint32_t> sequence_;
};

/// Where a connection's bytes go, and why if that is TCP.
struct verdict {
    mode transport;
    reason why;
};
constexpr bool has_used_lane(const connection_status& status) noexcept {
    return status.moved.smc_tx + status.moved.smc_rx > 0;
}

constexpr verdict verdict_on(const connection_status& status, bool has_ended) noexcept {
    if (status.why != reason::none) return {mode::tcp, status.why};
    if (has_used_lane(status) || (!has_ended && (status.has_switched != 0 || status.link_group != 0)))
        return {status.fabric, reason::none};
    return {mode::tcp, reason::short_lived};
}

}  // namespace usersmc::diag
