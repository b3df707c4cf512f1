#include "core/inband/framing.hpp"

namespace usersmc::inband {

frame read_frame(std::span<const std::byte> input, bool signals) noexcept {
    using enum frame::shape;
    constexpr std::size_t eye_catcher_size = sizeof clc::smcr_eye_catcher;
    if (input.empty()) return {empty};
    if (!clc::may_begin_message(input.first(std::min(input.size(), eye_catcher_size)))) return {foreign};
    if (input.size() < eye_catcher_size) return {undecided};
    if (input.size() < clc::header_size) return {truncated};

    const auto signal_length = signals ? clc::signal_length(input) : std::nullopt;
    const auto length = signal_length ? signal_length : clc::message_length(input);
    if (!length) return {malformed};
    if (input.size() < *length) return {truncated};
    const auto bytes = input.first(*length);
    frame head{whole, *length, clc::decode(bytes), clc::decode_signal(bytes)};
    if (!head.message && !head.signal) return {malformed};
    return head;
}

}  // namespace usersmc::inband
