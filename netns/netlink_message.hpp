#pragma once
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

/// Netlink's framing. It is not libnl's, since the preload library may need nothing but libc.
namespace usersmc::netns {

using byte_view = std::span<const std::byte>;

/// Nothing if `bytes` are too few for a T.
template <class T>
std::optional<T> read_as(byte_view bytes) noexcept {
    if (bytes.size() < sizeof(T)) return std::nullopt;
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

/// A run of netlink attributes. One that is missing or cut short reads as empty.
class attributes {
public:
    explicit attributes(byte_view bytes) noexcept : bytes_{bytes} {}
    [[nodiscard]] byte_view raw(int type) const noexcept;
    [[nodiscard]] std::string text(int type) const;
    [[nodiscard]] attributes nested(int type) const noexcept { return attributes{raw(type)}; }
    template <class T>
    [[nodiscard]] std::optional<T> get(int type) const noexcept {
        return read_as<T>(raw(type));
    }

private:
    byte_view bytes_;
};

/// A received message. It borrows the receive buffer.
struct netlink_message {
    std::uint16_t type = 0;
    byte_view payload;

    template <class Header>
    [[nodiscard]] attributes attributes_after() const noexcept {
        static_assert(sizeof(Header) % 4 == 0);
        return attributes{payload.subspan(std::min(sizeof(Header), payload.size()))};
    }
};
using message_handler = std::function<void(const netlink_message&)>;

/// Calls `on_message` for each whole message in `datagram`.
void for_each_message(byte_view datagram, const message_handler& on_message);

/// A message to send. Throws std::bad_alloc.
class netlink_request {
public:
    enum class scope { one, dump };
    netlink_request(int type, scope extent);

    /// The family's fixed header, before any attribute.
    template <class Header>
    netlink_request& header(const Header& value) {
        return append(std::as_bytes(std::span{&value, 1}));
    }
    template <class T>
    netlink_request& put(int type, const T& value) {
        return put_raw(type, std::as_bytes(std::span{&value, 1}));
    }
    netlink_request& put_raw(int type, byte_view value);
    [[nodiscard]] byte_view bytes() const noexcept { return message_; }
    [[nodiscard]] netlink_message view() const noexcept;

private:
    netlink_request& append(byte_view bytes);
    std::vector<std::byte> message_;
};

}  // namespace usersmc::netns
