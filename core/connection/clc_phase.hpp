#pragma once
#include <memory>

#include "base/fixed_text.hpp"
#include "core/inband/dialogue.hpp"
#include "core/socket/tcp_end.hpp"
#include "core/transport/stream.hpp"

namespace usersmc {

/// A socket whose stream begins with CLC. It runs the dialogue, on whichever thread has the connection
/// locked, and keeps the program's first bytes until they can go: programs count on a new socket taking some.
class clc_phase final : public stream, private inband::dialogue::output {
public:
    static constexpr kind own_kind = kind::clc;
    using detail_text = fixed_text<511>;

    clc_phase(tcp_end& end, bool kernel_peer, instant now) noexcept;

    /// Reads what has arrived, and acts on the verdict unless that is the control thread's to do.
    void follow() noexcept;
    /// A server's first step, unless it has been taken.
    void greet(const clc::meeting& place) noexcept;
    static clc::meeting random_meeting() noexcept;
    /// Declines, if that can still be done.
    void withdraw(diag::reason why, std::string_view explanation) noexcept;
    /// Fails the connection.
    void reset(diag::reason why, std::string_view explanation) noexcept;
    /// Sends what the program has sent so far on TCP. False if that cost the connection.
    bool release() noexcept;
    /// The same bytes for another stream instead, once. They last as long as this object.
    io_cursor take_kept() noexcept;
    /// The verdict has been acted on: the program sends, and only its receiving is still held.
    [[nodiscard]] bool is_released() const noexcept { return is_released_; }
    /// The socket is its program's from now on.
    void finish() noexcept;

    transfer send(io_cursor& from) noexcept override;
    transfer receive(io_cursor& into, bool peek) noexcept override;
    transfer room(std::size_t enough, std::size_t unit) noexcept override;
    readiness look(unsigned wanted, std::size_t at_least) noexcept override;
    stream_status status(bool exact) noexcept override;
    void notify(notice news) noexcept override;
    directions shut_down(directions which) noexcept override;
    void leave(diag::take_back_cause cause, bool both) noexcept override;
    std::optional<instant> settle(purpose why, instant began) noexcept override;
    void close(diag::take_back_cause cause, bool is_last_holder) noexcept override;

    inband::dialogue talk;
    const bool is_kernel;
    /// For the control thread to answer.
    std::optional<inband::frame> turn;
    /// For the record of our own Decline.
    detail_text detail;
    /// The control thread watches the socket and the clock.
    bool is_driven = false;

private:
    /// Fits the smallest ring, and any new socket.
    static constexpr std::size_t early_capacity = 16384;

    void write(std::span<const std::byte> bytes) noexcept override;
    bool is_pristine() noexcept override;
    duration age() noexcept override { return end_.socket.time_since_send(); }
    clc::card own_card() noexcept override;
    void on_introduction(const clc::signal& theirs) noexcept override;
    void read(instant now) noexcept;
    std::size_t keep(io_cursor& from) noexcept;
    bool is_ready_to_close() noexcept;
    bool may_cross_greeting() noexcept;

    tcp_end& end_;
    const instant began_;
    /// That of our greeting.
    clc::meeting place_;
    std::unique_ptr<std::byte[]> early_;
    iovec early_part_{};
    std::size_t kept_ = 0;
    bool is_released_ = false;
    bool program_has_sent_ = false;
};

}  // namespace usersmc
