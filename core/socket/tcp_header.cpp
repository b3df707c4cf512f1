#include "core/socket/tcp_header.hpp"

#include <boost/endian/conversion.hpp>

namespace usersmc {
namespace {

constexpr std::size_t shortest_header = 20;

std::uint32_t word_at(std::span<const std::byte> bytes, std::size_t offset) noexcept {
    return boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&bytes[offset]));
}

std::optional<tcp_header::timestamps> find_timestamps(std::span<const std::byte> options) noexcept {
    constexpr std::byte end{0};
    constexpr std::byte padding{1};
    constexpr std::byte timestamps{8};
    while (options.size() >= 2 && options[0] != end) {
        const std::size_t size = options[0] == padding ? 1 : std::to_integer<std::size_t>(options[1]);
        if (size == 0 || size > options.size()) break;
        if (options[0] == timestamps && size == 10) return {{word_at(options, 2), word_at(options, 6)}};
        options = options.subspan(size);
    }
    return std::nullopt;
}

/// Whether `before` ends with an IP header that has no options, and announces TCP.
bool ends_with_ip_header(std::span<const std::byte> before) noexcept {
    constexpr std::byte tcp{6};
    if (before.last(20)[0] == std::byte{0x45} && before.last(20)[9] == tcp) return true;
    return before.size() >= 40 && (before.last(40)[0] >> 4) == std::byte{6} && before.last(40)[6] == tcp;
}

}  // namespace

std::optional<tcp_header> tcp_header::find_translated(std::span<const std::byte> packet, std::uint16_t source,
                                                      std::uint16_t destination) noexcept {
    for (std::size_t at = shortest_header; at + shortest_header <= packet.size(); at += 2) {
        const auto from = static_cast<std::uint16_t>(word_at(packet, at) >> 16);
        const auto to = static_cast<std::uint16_t>(word_at(packet, at));
        if ((from == source || to == destination) && ends_with_ip_header(packet.first(at)))
            return find(packet, from, to);
    }
    return std::nullopt;
}

std::optional<tcp_header> tcp_header::find(std::span<const std::byte> packet, std::uint16_t source,
                                           std::uint16_t destination) noexcept {
    const std::uint32_t ports = std::uint32_t{source} << 16 | destination;
    // An IP header comes first, and every header is a whole number of 16-bit words.
    for (std::size_t at = shortest_header; at + shortest_header <= packet.size(); at += 2) {
        const std::span<const std::byte> rest = packet.subspan(at);
        const std::size_t size = std::to_integer<std::size_t>(rest[12] >> 4) * 4;
        if (word_at(rest, 0) != ports || size < shortest_header || size > rest.size()) continue;
        return tcp_header{word_at(rest, 4), word_at(rest, 8),
                          find_timestamps(rest.first(size).subspan(shortest_header))};
    }
    return std::nullopt;
}

}  // namespace usersmc
