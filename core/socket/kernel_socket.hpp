#pragma once
#include <fcntl.h>
#include <sys/socket.h>

#include <optional>
#include <utility>

#include "base/clock.hpp"
#include "core/stream/tcp_port.hpp"

namespace usersmc {

/// The options of the program's that decide how a call waits.
struct wait_options {
    bool non_blocking = false;
    bool is_known = false;
    std::uint32_t low_water = 1;
    duration receive_timeout{};  ///< Zero for none.
    duration send_timeout{};
};

/// The program's real TCP socket. Every option that is changed here is put back, or hidden from the program.
class kernel_socket final : public tcp_port {
public:
    static constexpr std::chrono::seconds probe_interval{3};

    explicit kernel_socket(int fd) noexcept : fd_{fd} {}

    [[nodiscard]] int fd() const noexcept { return fd_; }
    void renumber(int fd) noexcept { fd_ = fd; }
    void set_client(bool is_client) noexcept { is_client_ = is_client; }
    [[nodiscard]] bool is_client() const noexcept { return is_client_; }

    long receive(io_cursor& into, bool peek) noexcept override;
    bool flush(io_cursor& bytes) noexcept override;
    /// The connection's error, if a flush has met it and so used it up. Else 0.
    int take_used_error() noexcept { return std::exchange(used_error_, 0); }
    std::size_t unread() noexcept override;
    std::size_t unsent() noexcept override;
    std::uint64_t total_acknowledged() noexcept override;
    /// The bytes that have left for the peer, each counted once.
    [[nodiscard]] std::uint64_t total_transmitted() const noexcept;
    std::uint64_t total_received() noexcept override;
    bool ended() noexcept override;
    bool is_dead() noexcept override;
    void reset_on_death(bool on) noexcept override;
    void forget_reset_on_death() noexcept override { programs_linger_.reset(); }
    void acknowledge_now() noexcept override;
    void abort() noexcept override;
    [[nodiscard]] bool was_aborted() const noexcept override { return was_aborted_; }
    /// Grows the receive buffer, and acknowledges at once.
    void prepare_to_receive_lane() noexcept;

    /// The time since the peer's kernel last acknowledged anything, a keepalive probe included.
    [[nodiscard]] duration silence() const noexcept;
    /// Or since it connected.
    [[nodiscard]] duration time_since_send() const noexcept;
    /// 0 if unknown.
    [[nodiscard]] duration least_round_trip() const noexcept;
    /// While on, the kernel probes the path after `probe_interval` of silence: once, so it never gives up.
    void probe_path(bool on) noexcept;
    void probe_again() const noexcept;
    /// Another holder has switched it off.
    void forget_probing() noexcept { programs_keepalive_.reset(); }
    [[nodiscard]] bool probes_path() const noexcept { return programs_keepalive_.has_value(); }

    /// As `receive`, for sending.
    long send(io_cursor& from) const noexcept;
    /// Sends what a cork or Nagle's rule is holding back.
    void push() const noexcept;
    /// False once any holder has shut the sending side down, or the connection is gone.
    [[nodiscard]] bool can_send() const noexcept override;
    /// What its IPv4 or IPv6 packets carry, less the bits of ECN.
    [[nodiscard]] std::uint8_t traffic_class(bool is_v4) const noexcept;
    /// poll() without waiting.
    [[nodiscard]] unsigned events(unsigned wanted) const noexcept;
    [[nodiscard]] wait_options read_wait_options(bool expect_non_blocking) const noexcept;
    [[nodiscard]] bool hides_linger() const noexcept { return programs_linger_.has_value(); }
    /// Whether the program's own SO_LINGER makes a close a reset.
    [[nodiscard]] bool program_aborts() const noexcept;
    void reset_on_close() const noexcept;
    void shut_down(int how) const noexcept;

private:
    class roomy_send_buffer;
    struct keepalive {
        int is_on;
        int idle;
        int interval;
    };
    void set_keepalive(const keepalive& wanted) const noexcept;
    bool send_what_fits(io_cursor& bytes) noexcept;

    int fd_;
    std::optional<linger> programs_linger_;
    std::optional<keepalive> programs_keepalive_;
    int used_error_ = 0;
    bool is_client_ = false;
    bool receive_buffer_grown_ = false;
    bool was_aborted_ = false;
};

/// Keeps the socket's other holders out of a few calls that never block. It is the kernel's lock on the file,
/// which a killed process loses.
class holders_lock {
public:
    /// Does nothing unless it `is_needed`.
    holders_lock(const kernel_socket& socket, bool is_needed) noexcept : fd_{is_needed ? socket.fd() : -1} {
        if (fd_ >= 0) set(F_WRLCK);
    }
    ~holders_lock() {
        if (fd_ >= 0) set(F_UNLCK);
    }
    holders_lock(const holders_lock&) = delete;
    holders_lock& operator=(const holders_lock&) = delete;

private:
    void set(short type) const noexcept;
    int fd_;
};

}  // namespace usersmc
