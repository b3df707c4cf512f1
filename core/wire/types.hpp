#pragma once
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

/// Values that the CLC, LLC and CDC formats share.
namespace usersmc::wire {

using mac_address = std::array<std::uint8_t, 6>;
using gid = std::array<std::uint8_t, 16>;
/// A two-byte instance number, then a MAC.
using peer_id = std::array<std::uint8_t, 8>;

enum class version : std::uint8_t { v1 = 1, v2 = 2 };

/// Path MTUs, numbered as in `ibv_mtu`. A decoded value may be none of these.
enum class mtu : std::uint8_t { bytes_256 = 1, bytes_512, bytes_1024, bytes_2048, bytes_4096 };

constexpr bool is_valid(mtu value) noexcept {
    return value >= mtu::bytes_256 && value <= mtu::bytes_4096;
}

/// A list that never allocates.
template <class T, std::size_t Capacity>
class bounded_list {
public:
    static constexpr std::size_t capacity = Capacity;

    constexpr bounded_list() noexcept = default;
    /// Keeps the first `Capacity` items.
    constexpr bounded_list(std::initializer_list<T> items) noexcept {
        for (const T& item : items) push_back(item);
    }
    /// False, with nothing added, when the list is full.
    constexpr bool push_back(const T& item) noexcept {
        if (size_ == Capacity) return false;
        items_[size_++] = item;
        return true;
    }
    constexpr void clear() noexcept { size_ = 0; }

    [[nodiscard]] constexpr std::size_t size() const noexcept { return size_; }
    [[nodiscard]] constexpr bool empty() const noexcept { return size_ == 0; }
    [[nodiscard]] constexpr bool contains(const T& item) const noexcept {
        return std::find(begin(), end(), item) != end();
    }
    [[nodiscard]] constexpr const T* begin() const noexcept { return items_.data(); }
    [[nodiscard]] constexpr const T* end() const noexcept { return items_.data() + size_; }
    constexpr T& operator[](std::size_t index) noexcept { return items_[index]; }
    constexpr const T& operator[](std::size_t index) const noexcept { return items_[index]; }
    constexpr bool operator==(const bounded_list& other) const noexcept {
        return std::equal(begin(), end(), other.begin(), other.end());
    }

private:
    std::array<T, Capacity> items_{};
    std::size_t size_ = 0;
};

/// An encoded message.
template <std::size_t Capacity>
struct packet {
    std::array<std::byte, Capacity> storage{};
    std::size_t length = 0;

    [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return {storage.data(), length}; }
};

}  // namespace usersmc::wire
