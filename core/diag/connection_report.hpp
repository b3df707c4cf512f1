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
/// until begun. Only a process's first connection makes system calls, but for log lines and the rationed
/// copies to the status file.
class connection_report {
public:
    constexpr connection_report() noexcept = default;
    connection_report(const connection_report&) = delete;
    connection_report& operator=(const connection_report&) = delete;

    /// Only the number of `socket` is recorded. A connection that `is_resumed` has been counted before.
    void begin(const flow& ends, int socket, bool is_client, bool is_resumed = false) noexcept;
    /// Lists a listening socket for `smcss -l` until `end`. It is neither logged nor counted.
    void begin_listening(net_cookie net, const endpoint& local, int socket) noexcept;
    /// The peer agreed; no lane need be open yet.
    void joined(mode kind, std::uint32_t link_group, bool has_kernel_peer = false) noexcept;
    /// A lane opened. Logs `switch` the first time.
    void switched() noexcept;
    void set_windows(std::size_t send, window_limit send_limit, std::size_t receive,
                     window_limit receive_limit) noexcept;
    /// The connection is out of its link group, and may join another.
    void left_group() noexcept;
    /// Declined or pinned. Logs `fallback`, unless it repeats the last one; under SMC_STRICT that line is an
    /// error, so it shows by default. A later `joined` overrides it.
    void fell_back(reason why, std::string_view detail, std::uint32_t peer_code = 0) noexcept;

    /// The last fallback no longer holds.
    void resumed() noexcept;
    /// That of the last fallback, if it holds.
    [[nodiscard]] reason why() const noexcept { return record_ != nullptr ? status().why : reason::none; }

    /// The data path: plain stores only. The compiler takes a probe's notes for code, and would not inline.
    [[gnu::always_inline]] void sent_on_lane(std::size_t count) noexcept {
        if (record_ == nullptr) return;
        status().moved.smc_tx += count;
        ++status().moved.lane_sends[size_class(count)];
        STAP_PROBE4(smc, smc_tx_sendmsg, this, status().net, count, device_.chars.data());
    }
    [[gnu::always_inline]] void received_on_lane(std::size_t count) noexcept {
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

    /// For SMC_CAPTURE: the last `count` bytes that were counted, on a lane or on TCP, start at this
    /// io_cursor.
    template <class Cursor>
    void capture_sent(const Cursor& bytes, std::size_t count) noexcept {
        if (captures_) capture::write_stream(status(), capture::way::sent, bytes, count);
    }
    template <class Cursor>
    void capture_received(const Cursor& bytes, std::size_t count) noexcept {
        if (captures_) capture::write_stream(status(), capture::way::received, bytes, count);
    }

    /// Moves `count` bytes from the lane's total to TCP's.
    void took_back(take_back_cause cause, std::size_t count) noexcept;
    /// Logs `close`. With no lane ever and no fallback so far, the reason is SHORT_LIVED. Of a socket's
    /// holders, only one `counts_outcome`.
    void end(bool counts_outcome = true) noexcept;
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
