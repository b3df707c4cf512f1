#pragma once
#include <concepts>
#include <type_traits>
#include <variant>

#include "core/wire/types.hpp"

/// A layout is written once, as a function template over `byte_reader` or `byte_writer`, so decoding and
/// encoding cannot drift apart. Fields are named by their offsets, and integers are big-endian.
namespace usersmc::wire {

/// What a layout is given: a value to fill in when reading, a constant one when writing.
template <class Io, class T>
using field_of = std::conditional_t<Io::reads, T, const T>&;

template <class T>
concept number = (std::unsigned_integral<T> || std::is_enum_v<T>)&&!std::same_as<T, bool>;

/// std::visit without its exception: moving our types never throws, so a variant always holds one.
template <std::size_t Index = 0, class Visitor, class Variant>
auto visit(const Visitor& visitor, Variant& value) noexcept {
    if constexpr (Index + 1 < std::variant_size_v<Variant>) {
        if (value.index() != Index) return wire::visit<Index + 1>(visitor, value);
    }
    return visitor(*std::get_if<Index>(&value));
}

/// Any access out of bounds clears `ok`, and reads zeros.
class byte_reader {
public:
    static constexpr bool reads = true;

    explicit byte_reader(std::span<const std::byte> bytes) noexcept : bytes_{bytes} {}
    [[nodiscard]] bool ok() const noexcept { return ok_; }
    void require(bool condition) noexcept { ok_ = ok_ && condition; }

    template <number T>
    void field(std::size_t at, T& value, std::size_t width = sizeof(T)) noexcept {
        std::uint64_t sum = 0;
        for (std::size_t i = 0; i < width; ++i) sum = sum << 8U | byte_at(at + i);
        value = static_cast<T>(sum);
    }
    template <class Letter, std::size_t Size>
    void field(std::size_t at, std::array<Letter, Size>& value) noexcept {
        static_assert(sizeof(Letter) == 1);
        for (std::size_t i = 0; i < Size; ++i) value[i] = static_cast<Letter>(byte_at(at + i));
    }
    /// The `width` bits of one byte that lie `shift` bits up.
    template <number T>
    void bits(std::size_t at, T& value, unsigned shift, unsigned width) noexcept {
        value = static_cast<T>(static_cast<unsigned>(byte_at(at) >> shift) & ((1U << width) - 1));
    }
    void flag(std::size_t at, bool& value, std::uint8_t mask) noexcept { value = (byte_at(at) & mask) != 0; }
    /// A one-byte count. Gives `list` that many blank items, for the layout to fill in.
    template <class T, std::size_t Capacity>
    void count(std::size_t at, bounded_list<T, Capacity>& list) noexcept {
        for (unsigned left = byte_at(at); left > 0; --left) require(list.push_back(T{}));
    }

    std::uint8_t byte_at(std::size_t at) noexcept {
        require(at < bytes_.size());
        return at < bytes_.size() ? static_cast<std::uint8_t>(bytes_[at]) : 0;
    }

private:
    std::span<const std::byte> bytes_;
    bool ok_ = true;
};

/// Writes into zeroed bytes. Any access out of bounds clears `ok`, and writes nothing.
class byte_writer {
public:
    static constexpr bool reads = false;

    explicit byte_writer(std::span<std::byte> zeroed) noexcept : bytes_{zeroed} {}
    [[nodiscard]] bool ok() const noexcept { return ok_; }
    void require(bool condition) noexcept { ok_ = ok_ && condition; }

    template <number T>
    void field(std::size_t at, T value, std::size_t width = sizeof(T)) noexcept {
        for (std::size_t i = 0; i < width; ++i) {
            merge(at + i, static_cast<std::uint64_t>(value) >> (8 * (width - 1 - i)));
        }
    }
    template <class Letter, std::size_t Size>
    void field(std::size_t at, const std::array<Letter, Size>& value) noexcept {
        static_assert(sizeof(Letter) == 1);
        for (std::size_t i = 0; i < Size; ++i) merge(at + i, static_cast<std::uint8_t>(value[i]));
    }
    template <number T>
    void bits(std::size_t at, T value, unsigned shift, unsigned width) noexcept {
        merge(at, (static_cast<unsigned>(value) & ((1U << width) - 1)) << shift);
    }
    void flag(std::size_t at, bool value, std::uint8_t mask) noexcept { merge(at, value ? mask : 0); }
    template <class T, std::size_t Capacity>
    void count(std::size_t at, const bounded_list<T, Capacity>& list) noexcept {
        static_assert(Capacity <= 255);
        merge(at, list.size());
    }

private:
    void merge(std::size_t at, std::uint64_t low_byte) noexcept {
        require(at < bytes_.size());
        if (at < bytes_.size()) bytes_[at] |= static_cast<std::byte>(low_byte);
    }

    std::span<std::byte> bytes_;
    bool ok_ = true;
};

}  // namespace usersmc::wire
