#include "core/wire/llc.hpp"

#include "core/wire/byte_io.hpp"

namespace usersmc::llc {
namespace {

using wire::field_of;

constexpr std::uint8_t v2_type_bit = 0x20;

template <class Body>
constexpr std::uint8_t type_code = 0;
template <>
constexpr std::uint8_t type_code<confirm_link> = 1;
template <>
constexpr std::uint8_t type_code<add_link> = 2;
template <>
constexpr std::uint8_t type_code<add_link_continuation> = 3;
template <>
constexpr std::uint8_t type_code<delete_link> = 4;
template <>
constexpr std::uint8_t type_code<request_add_link> = 5;
template <>
constexpr std::uint8_t type_code<confirm_rkey> = 6;
template <>
constexpr std::uint8_t type_code<test_link> = 7;
template <>
constexpr std::uint8_t type_code<confirm_rkey_continuation> = 8;
template <>
constexpr std::uint8_t type_code<delete_rkey> = 9;

// Each `lay_out` of a body returns the length that its header states.

template <class Io>
void lay_out_pair(Io& io, std::size_t at, field_of<Io, rkey_pair> pair) noexcept {
    io.field(at, pair.rkey);
    io.field(at + 4, pair.new_rkey);
    io.field(at + 8, pair.new_address);
}

template <class Io, class Links>
void lay_out_links(Io& io, std::size_t at, Links& links) noexcept {
    for (auto& link : links) {
        io.field(at, link.link_number);
        io.field(at + 1, link.rkey);
        io.field(at + 5, link.address);
        at += 13;
    }
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, confirm_link> body, version /*protocol*/) noexcept {
    io.flag(3, body.no_eye_catcher, 0x03);
    io.field(4, body.mac);
    io.field(10, body.gid);
    io.field(26, body.queue_pair, 3);
    io.field(29, body.link_number);
    io.field(30, body.link_user_id);
    io.field(34, body.max_links);
    io.field(35, body.max_connections);
    return base_size;
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, add_link> body, version protocol) noexcept {
    if (protocol == version::v1) io.bits(2, body.rejection, 0, 4);
    io.flag(3, body.rejected, 0x40);
    io.field(4, body.mac);
    io.field(12, body.gid);  // As in Linux; the RFC has this and all that follows two bytes earlier.
    io.field(28, body.queue_pair, 3);
    io.field(31, body.link_number);
    io.bits(32, body.mtu, 0, 4);
    io.field(33, body.initial_psn, 3);
    if (protocol == version::v1 || body.rejected) return base_size;

    io.flag(44, body.direct, 0x80);
    io.field(46, body.client_target_gid);
    // Linux writes this 16-bit count in host order, so it is in either byte.
    if constexpr (Io::reads) {
        io.require(io.byte_at(70) == 0 || io.byte_at(71) == 0);
        io.count(71, body.rkeys);
    }
    io.count(70, body.rkeys);
    for (std::size_t i = 0; i < body.rkeys.size(); ++i) lay_out_pair(io, 72 + 16 * i, body.rkeys[i]);
    return 72 + 16 * body.rkeys.size();
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, add_link_continuation> body, version protocol) noexcept {
    io.require(protocol == version::v1);
    io.field(4, body.link_number);
    io.field(5, body.pairs_left);
    lay_out_pair(io, 8, body.pairs[0]);
    lay_out_pair(io, 24, body.pairs[1]);
    return base_size;
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, delete_link> body, version /*protocol*/) noexcept {
    io.flag(3, body.whole_group, 0x40);
    io.flag(3, body.orderly, 0x20);
    io.field(4, body.link_number);
    io.field(5, body.reason);
    return base_size;
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, request_add_link> body, version protocol) noexcept {
    io.require(protocol == version::v2);
    io.count(24, body.gids);
    for (std::size_t i = 0; i < body.gids.size(); ++i) io.field(28 + 16 * i, body.gids[i]);
    return std::max(base_size, 28 + 16 * body.gids.size());
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, confirm_rkey> body, version /*protocol*/) noexcept {
    io.flag(3, body.refused, 0x20);
    io.flag(3, body.try_again, 0x10);
    io.field(4, body.other_link_count);
    io.field(5, body.rkey);
    io.field(9, body.address);
    lay_out_links(io, 17, body.other_links);
    return base_size;
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, confirm_rkey_continuation> body, version /*protocol*/) noexcept {
    io.flag(3, body.refused, 0x20);
    io.field(4, body.links_left);
    lay_out_links(io, 5, body.links);
    return base_size;
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, test_link> body, version /*protocol*/) noexcept {
    io.field(4, body.user_data);
    return base_size;
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, delete_rkey> body, version protocol) noexcept {
    io.flag(3, body.some_unknown, 0x20);
    io.count(4, body.rkeys);
    io.field(5, body.failures);
    io.require(protocol == version::v2 || body.rkeys.size() <= delete_rkey::v1_capacity);
    // Linux's v2 reply keeps the request's count, but is never longer than the least length.
    const std::size_t listed = body.reply ? std::min<std::size_t>(body.rkeys.size(), 9) : body.rkeys.size();
    for (std::size_t i = 0; i < listed; ++i) io.field(8 + 4 * i, body.rkeys[i]);
    return std::max(base_size, 8 + 4 * listed);
}

/// Linux writes the v2 length in host order, so a length that fits in neither order is the only wrong one.
bool states_length(wire::byte_reader& in, version protocol, std::size_t needed,
                   std::size_t received) noexcept {
    const std::size_t first = in.byte_at(1);
    const std::size_t second = in.byte_at(2);
    if (protocol == version::v1) return first == base_size;
    const auto fits = [&](std::size_t length) { return length >= needed && length <= received; };
    return fits(second << 8U | first) || fits(first << 8U | second);
}

/// Tries the alternatives of `message` from `Index` on.
template <std::size_t Index = 0>
std::size_t read_body(wire::byte_reader& in, std::uint8_t type, decoded& out) noexcept {
    using body_type = std::variant_alternative_t<Index, message>;
    if constexpr (std::is_same_v<body_type, unknown>) {
        out.body.emplace<Index>(unknown{type});
        return base_size;
    } else {
        if ((type & ~v2_type_bit) != type_code<body_type>) return read_body<Index + 1>(in, type, out);
        auto& body = out.body.emplace<Index>();
        in.flag(3, body.reply, 0x80);
        return lay_out(in, body, out.protocol);
    }
}

template <class Body>
std::size_t write_message(const Body& body, version protocol, std::span<std::byte> out) noexcept {
    if constexpr (std::is_same_v<Body, unknown>) {
        return 0;
    } else {
        // A dry run finds the length, so that only the message's own bytes are zeroed.
        wire::byte_writer nowhere{{}};
        const std::size_t length = lay_out(nowhere, body, protocol);
        if (length > out.size()) return 0;
        std::fill_n(out.begin(), length, std::byte{});
        wire::byte_writer writer{out.first(length)};
        writer.field(0, type_code<Body>);
        writer.flag(0, protocol == version::v2, v2_type_bit);
        writer.field(1, static_cast<std::uint8_t>(length));
        writer.field(2, static_cast<std::uint8_t>(length >> 8U));
        writer.flag(3, body.reply, 0x80);
        lay_out(writer, body, protocol);
        return writer.ok() ? length : 0;
    }
}

}  // namespace

std::optional<decoded> decode(std::span<const std::byte> bytes) noexcept {
    std::optional<decoded> result;
    if (bytes.size() < base_size || bytes.size() > max_size) return result;
    wire::byte_reader in{bytes};
    const std::uint8_t type = in.byte_at(0);
    if ((type & 0x40U) != 0) return result;  // CDC's range, and one that the RFC reserves.
    result.emplace().protocol = (type & v2_type_bit) != 0 ? version::v2 : version::v1;
    const std::size_t length = read_body(in, type, *result);
    if (!states_length(in, result->protocol, length, bytes.size()) || !in.ok()) result.reset();
    return result;
}

std::endian order_of_confirm_link(std::span<const std::byte> bytes) noexcept {
    return bytes[1] == std::byte{} ? std::endian::big : std::endian::little;
}

std::size_t encode(const message& value, version protocol, std::span<std::byte> out,
                   std::endian peers_order) noexcept {
    const std::size_t length =
        wire::visit([&](const auto& body) { return write_message(body, protocol, out); }, value);
    if (length == 0 || protocol == version::v1 || peers_order == std::endian::little) return length;
    std::swap(out[1], out[2]);
    if (std::holds_alternative<add_link>(value) && length > base_size) std::swap(out[70], out[71]);
    return length;
}

}  // namespace usersmc::llc
