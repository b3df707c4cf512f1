#pragma once
#include <array>
#include <optional>

#include "core/transport/smcr/link/device.hpp"
#include "core/wire/llc.hpp"

namespace usersmc::cm {

/// Holds messages back until the peer has a receive for them. iWARP needs this: where the other transports
/// retry, it ends the connection.
///
/// Each end tells the other how many messages it may have sent in all, with a SEND of four bytes, which no
/// LLC or CDC message is. `post` and `poll` follow link::queue_pair's rules.
class credit_gate final : private link::completion_sink {
public:
    /// `device` keeps `receives` posted, at least queue_pair::least_depth.
    credit_gate(link::queue_pair& device, std::uint32_t receives) noexcept;

    [[nodiscard]] std::size_t depth() const noexcept { return device_.depth() - 1; }
    link::post_result post(const link::work& request) noexcept;
    void poll(link::completion_sink& sink) noexcept;

private:
    static constexpr std::size_t most_depth = link::queue_pair::most_depth;
    /// Every peer has room for this many before it has said so.
    static constexpr std::uint32_t first_limit = 4;

    struct held_work {
        std::array<link::write_request, 2> writes;
        std::array<std::byte, link::short_message> message{};
        std::size_t write_count = 0;
        std::size_t message_size = 0;
        bool signalled = false;
    };

    void on_sent(std::uint64_t work_id) noexcept override;
    void on_message(std::span<const std::byte> bytes) noexcept override;
    void on_failure(const char* cause) noexcept override;
    /// False if the device has failed.
    bool release() noexcept;
    bool grant() noexcept;
    link::post_result pass(std::span<const link::write_request> writes, std::span<const std::byte> message,
                           bool signalled, std::uint64_t passed_after) noexcept;

    link::queue_pair& device_;
    link::completion_sink* sink_ = nullptr;
    std::uint32_t window_;

    /// The caller's work is numbered: below `passed_` it is with the device, and up to `accepted_` held here.
    std::uint64_t passed_ = 0;
    std::uint64_t accepted_ = 0;
    std::array<held_work, most_depth> held_;
    std::array<std::byte, llc::max_size> long_message_{};
    bool holds_long_message_ = false;

    /// The device's own numbers, which count grants too; and for each, `passed_` just after it.
    std::uint64_t posts_ = 0;
    std::array<std::uint64_t, most_depth> passed_after_{};
    std::uint64_t reported_ = 0;
    std::optional<std::uint64_t> grant_under_way_;

    std::uint64_t received_ = 0;
    /// How many messages we may send, and the peer; modulo 2^32.
    std::uint32_t limit_ = first_limit;
    std::uint32_t granted_ = first_limit;
};

}  // namespace usersmc::cm
