#pragma once
#include <sys/sdt.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/address.hpp"
#include "core/diag/capture.hpp"
#include "core/diag/reason.hpp"
#include "core/diag/status_format.hpp"
#include "core/diag/vocabulary.hpp"

namespace usersmc::diag {

/// Everything that operators learn about one connection: its log lines, status record, stats and probes.
/// The owner serialises calls. No call throws or calls malloc, and none can fail; all but `begin` do nothing
/// until begun. Only a process's first connection makes system calls, unless a line is logged.
class connection_report {
public:
    constexpr connection_report() noexcept = default;
    connection_report(const connection_report&) = delete;
    connection_report& operator=(const connection_report&) = delete;

    /// Only the number of `socket` is recorded.
    void begin(const flow& ends, int socket, bool is_client) noexcept;
    /// Lists a listening socket for `smcss -l` until `end`. It is neither logged nor counted.
    void begin_listening(net_cookie net, const endpoint& local, int socket) noexcept;
    /// The peer agreed; no lane need be open yet.
    void joined(mode kind, std::uint32_t link_group) noexcept;
    /// After `joined`, where the rings are not the size that the settings give.
    void has_rings(std::size_t send, std::size_t receive) noexcept;
    /// A lane opened. Logs `switch` the first time.
    void switched() noexcept;
    /// The connection is out of its link group, and may join another.
    void left_group() noexcept;
    /// Declined or pinned. Logs `fallback`, unless it repeats the last one; under SMC_STRICT that line is an
    /// error, so it shows by default. A later `joined` overrides it.
    void fell_back(reason why, std::string_view detail, std::uint32_t peer_code = 0) noexcept;

    /// The data path: plain stores only.
    void sent_on_lane(std::size_t count) noexcept {
        if (record_ == nullptr) return;
        status().moved.smc_tx += count;
        ++status().moved.lane_sends[size_class(count)];
        STAP_PROBE4(smc, smc_tx_sendmsg, this, status().net, count, device_.chars.data());
    }
    void received_on_lane(std::size_t count) noexcept {
        if (record_ == nullptr) return;
        status().moved.smc_rx += count;
        ++status().moved.lane_receives[size_class(count)];
        STAP_PROBE4(smc, smc_rx_recvmsg, this, status().net, count, device_.chars.data());
    }
    void sent_on_tcp(std::size_t count) noexcept {
        if (record_ != nullptr) status().moved.tcp_tx += count;
    }
    void received_on_tcp(std::size_t count) noexcept {
        if (record_ != nullptr) status().moved.tcp_rx += count;
    }

    /// SMC_CAPTURE wants to see the bytes, whichever way they went.
    [[nodiscard]] bool captures() const noexcept { return captures_; }
    /// If `captures`: the last `count` bytes that were counted, which `bytes`, an io_cursor, starts at.
    template <class Cursor>
    [[gnu::cold, gnu::noinline]] void capture_bytes(capture::way direction, Cursor bytes,
                                                    std::size_t count) noexcept {
        const traffic& moved = status().moved;
        const std::uint64_t end =
            direction == capture::way::sent ? moved.smc_tx + moved.tcp_tx : moved.smc_rx + moved.tcp_rx;
        while (count > 0 && !bytes.discards()) {
            std::array<iovec, capture::most_parts> room{};
            const auto parts = bytes.describe(room, std::min(count, capture::largest_segment));
            if (parts.empty()) break;
            capture::write_data(status(), direction, end - count, parts);
            for (const iovec& part : parts) {
                bytes.skip(part.iov_len);
                count -= part.iov_len;
            }
        }
    }

    /// Moves `count` bytes from the lane's total to TCP's.
    void took_back(take_back_cause cause, std::size_t count) noexcept;
    /// Logs `close`. With no lane ever and no fallback so far, the reason is SHORT_LIVED.
    void end() noexcept;
    /// In a forked child: drops the parent's record without a word. `begin` may follow.
    void forget() noexcept {
        record_ = nullptr;
        captures_ = false;
    }

private:
    [[nodiscard]] connection_status& status() const noexcept { return record_->connection; }
    bool open(record_kind kind, const flow& ends, int socket, role side) noexcept;

    status_record* record_ = nullptr;
    /// For probes: the RDMA device of its link group, terminated.
    stored_text<24> device_;
    bool captures_ = false;
};

}  // namespace usersmc::diag
