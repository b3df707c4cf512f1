#pragma once
#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <string_view>

namespace usersmc {

/// Prints in lower-case hexadecimal, padded with zeros to `width` digits.
struct hex {
    std::uint64_t value;
    std::size_t width = 1;
};

/// A string built without allocating. What does not fit is cut off.
template <std::size_t Capacity>
class fixed_text {
public:
    constexpr fixed_text() noexcept = default;
    template <class... Parts>
    static fixed_text of(const Parts&... parts) noexcept {
        fixed_text text;
        ((text << parts), ...);
        return text;
    }

    fixed_text& operator<<(std::string_view part) noexcept {
        size_ += part.copy(chars_.data() + size_, Capacity - size_);
        chars_[size_] = '\0';
        return *this;
    }
    fixed_text& operator<<(char letter) noexcept { return *this << std::string_view{&letter, 1}; }
    template <std::integral Number>
    fixed_text& operator<<(Number number) noexcept {
        return append_number(number, 10, 1);
    }
    fixed_text& operator<<(hex number) noexcept { return append_number(number.value, 16, number.width); }
    template <std::size_t Other>
    fixed_text& operator<<(const fixed_text<Other>& other) noexcept {
        return *this << other.view();
    }

    [[nodiscard]] std::string_view view() const noexcept { return {chars_.data(), size_}; }
    [[nodiscard]] const char* c_str() const noexcept { return chars_.data(); }
    [[nodiscard]] std::size_t size() const noexcept { return size_; }

private:
    template <class Number>
    fixed_text& append_number(Number number, int base, std::size_t width) noexcept {
        std::array<char, 24> digits{};
        const char* end = std::to_chars(digits.begin(), digits.end(), number, base).ptr;
        const auto length = static_cast<std::size_t>(end - digits.data());
        for (std::size_t i = length; i < width; ++i) *this << '0';
        return *this << std::string_view{digits.data(), length};
    }

    std::array<char, Capacity + 1> chars_{};
    std::size_t size_ = 0;
};

}  // namespace usersmc
