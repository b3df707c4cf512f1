#pragma once
#include <memory>

#include "base/fixed_text.hpp"
#include "core/inband/dialogue.hpp"
#include "core/socket/kernel_socket.hpp"

namespace usersmc {

/// A socket whose stream begins with CLC. It runs the dialogue, on whichever thread has the connection
/// locked, and keeps the program's first bytes until they can go: programs count on a new socket taking some.
class clc_phase final : private inband::dialogue::output {
public:
    using detail_text = fixed_text<511>;
    /// Fits the smallest ring, and any new socket.
    static constexpr std::size_t early_capacity = 16384;

    clc_phase(kernel_socket& socket, bool kernel_peer, instant now) noexcept
        : talk{*this, socket.is_client(), kernel_peer, now},
          is_kernel{kernel_peer},
          began{now},
          socket_{socket} {}

    /// Consumes the CLC that has arrived, and applies the time limits. Another process may be at the same
    /// work if the socket `is_shared`.
    void read(instant now, bool is_shared) noexcept;
    /// Returns how many bytes it has taken.
    std::size_t keep(io_cursor& from) noexcept;
    [[nodiscard]] std::size_t kept() const noexcept { return kept_; }
    /// The bytes that were kept, once. They last as long as the CLC phase.
    io_cursor take_kept() noexcept;

    inband::dialogue talk;
    const bool is_kernel;
    const instant began;
    /// For the control thread to answer.
    std::optional<inband::frame> turn;
    /// For the record of our own Decline.
    detail_text detail;
    /// The control thread watches the socket and the clock.
    bool is_driven = false;
    /// The verdict has been acted on: the program sends, and only its receiving is still held.
    bool is_released = false;
    /// Since then.
    bool program_has_sent = false;

private:
    void read_alone(instant now) noexcept;
    void write(std::span<const std::byte> bytes) noexcept override;
    bool is_pristine() noexcept override;

    kernel_socket& socket_;
    std::unique_ptr<std::byte[]> early_;
    iovec early_part_{};
    std::size_t kept_ = 0;
};

}  // namespace usersmc
