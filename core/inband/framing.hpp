#pragma once
#include "core/wire/signal.hpp"

namespace usersmc::inband {

/// What stands at the head of a TCP stream.
struct frame {
    enum class shape : std::uint8_t {
        empty,
        /// Fewer bytes than an eye catcher, which all fit one.
        undecided,
        /// No eye catcher: a program's bytes.
        foreign,
        truncated,
        malformed,
        whole,
    };
    shape found = shape::empty;
    /// For a whole one: its length, and one of the two.
    std::size_t length = 0;
    std::optional<clc::message> message;
    std::optional<clc::signal> signal;

    template <class Body>
    [[nodiscard]] bool holds() const noexcept {
        return message && std::holds_alternative<Body>(*message);
    }
    [[nodiscard]] bool holds(clc::signal::type kind) const noexcept { return signal && signal->kind == kind; }
};

/// `input` is untrusted. Without `signals`, one is malformed.
frame read_frame(std::span<const std::byte> input, bool signals) noexcept;

}  // namespace usersmc::inband
