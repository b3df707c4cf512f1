#include "core/wire/clc.hpp"

#include "core/wire/byte_io.hpp"
#include "core/wire/clc_proposal.hpp"

namespace usersmc::clc {
namespace {

using wire::field_of;

constexpr std::size_t trailer_size = 4;
constexpr std::size_t min_size = 28;

enum class type : std::uint8_t { proposal = 1, accept, confirm, decline };

// Each `lay_out` returns where the trailer goes.

template <class Io>
std::size_t lay_out_extension(Io& io, std::size_t at, field_of<Io, first_contact_extension> value) noexcept {
    io.flag(at, value.direct, 0x80);
    io.bits(at + 1, value.os, 4, 4);
    io.bits(at + 1, value.release, 0, 4);
    io.field(at + 4, value.host_name.letters);
    if (value.release == 0) return at + 36;
    io.field(at + 36, value.max_connections);
    io.field(at + 37, value.max_links);
    io.field(at + 38, value.features);
    io.field(at + 40, value.vendor_options);
    return at + 52;
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, smcr_parameters> value) noexcept {
    io.flag(7, value.first_contact, 0x08);
    io.field(8, value.peer);
    io.field(16, value.gid);
    io.field(32, value.mac);
    io.field(38, value.queue_pair, 3);
    io.field(41, value.rkey);
    io.field(45, value.element_index);
    io.field(46, value.alert_token);
    io.bits(50, value.size_code, 4, 4);
    io.bits(50, value.mtu, 0, 4);
    io.field(52, value.rmb_address);
    io.field(61, value.initial_psn, 3);
    if (value.protocol == version::v1) return 64;
    io.field(64, value.eid.letters);
    return value.first_contact ? lay_out_extension(io, 104, value.extension) : 104;
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, smcr_confirm> value) noexcept {
    const std::size_t at = lay_out(io, static_cast<field_of<Io, smcr_parameters>>(value));
    if (value.protocol == version::v1 || !value.first_contact) return at;
    io.count(at, value.client_gids);
    for (std::size_t i = 0; i < value.client_gids.size(); ++i)
        io.field(at + 4 + 16 * i, value.client_gids[i]);
    return at + 4 + 16 * value.client_gids.size();
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, smcd_parameters> value) noexcept {
    io.flag(7, value.first_contact, 0x08);
    io.field(8, value.gid);
    io.field(16, value.token);
    io.field(24, value.element_index);
    io.bits(25, value.size_code, 4, 4);
    io.field(28, value.link_id);
    if (value.protocol == version::v1) return 44;
    io.field(32, value.channel_id);
    io.field(34, value.eid.letters);
    io.field(66, value.gid_extension);
    return value.first_contact ? lay_out_extension(io, 74, value.extension) : 74;
}

template <class Io>
std::size_t lay_out(Io& io, field_of<Io, decline> value) noexcept {
    io.flag(7, value.out_of_sync, 0x08);
    io.field(8, value.peer);
    io.field(16, value.code);
    if (value.protocol == version::v1) return 24;
    io.bits(20, value.os, 4, 4);
    for (std::size_t i = 0; i < value.more_codes.size(); ++i) io.field(24 + 4 * i, value.more_codes[i]);
    return 40;
}

template <class Body>
constexpr bool is_smcd = std::is_base_of_v<smcd_parameters, Body>;

template <class Body>
constexpr type type_of() noexcept {
    if (std::is_same_v<Body, proposal>) return type::proposal;
    if (std::is_same_v<Body, decline>) return type::decline;
    return std::is_same_v<Body, smcr_accept> || std::is_same_v<Body, smcd_accept> ? type::accept
                                                                                  : type::confirm;
}

template <class Body>
std::optional<message> read_message(std::span<const std::byte> before_trailer) noexcept {
    wire::byte_reader in{before_trailer};
    Body body;
    in.bits(7, body.protocol, 4, 4);
    // A later version's Proposal still has to say what it offers in ours.
    const bool may_be_later = std::is_same_v<Body, proposal>;
    in.require(body.protocol >= version::v1 && (may_be_later || body.protocol <= version::v2));
    const std::size_t end = lay_out(in, body);
    // A later release may add fields, and Linux pads a v2.0 extension to v2.1's size.
    bool may_be_longer = false;
    if constexpr (requires { body.extension; }) may_be_longer = body.extension.release != 1;
    in.require(end == before_trailer.size() || (may_be_longer && end < before_trailer.size()));
    if (!in.ok()) return std::nullopt;
    return body;
}

template <class Body>
packet write_message(const Body& body) noexcept {
    constexpr std::uint32_t eye_catcher = is_smcd<Body> ? smcd_eye_catcher : smcr_eye_catcher;
    packet out;
    wire::byte_writer writer{out.storage};
    const std::size_t end = lay_out(writer, body);
    out.length = end + trailer_size;
    writer.field(0, eye_catcher);
    writer.field(4, type_of<Body>());
    writer.field(5, out.length, 2);
    writer.bits(7, body.protocol, 4, 4);
    writer.flag(7, is_smcd<Body>, 0x01);
    writer.field(end, eye_catcher);
    return out;
}

bool begins_with(std::span<const std::byte> bytes, std::uint32_t eye_catcher) noexcept {
    for (std::size_t i = 0; i < std::min(bytes.size(), sizeof eye_catcher); ++i) {
        if (bytes[i] != static_cast<std::byte>(eye_catcher >> (24 - 8 * i))) return false;
    }
    return true;
}

bool has_eye_catcher(std::span<const std::byte> bytes) noexcept {
    return begins_with(bytes, smcr_eye_catcher) || begins_with(bytes, smcd_eye_catcher);
}

}  // namespace

name name::of(std::string_view text) noexcept {
    name padded;
    padded.letters.fill(' ');
    std::copy_n(text.begin(), std::min(text.size(), padded.letters.size()), padded.letters.begin());
    return padded;
}

std::string_view name::text() const noexcept {
    std::string_view all{letters.data(), letters.size()};
    while (!all.empty() && (all.back() == ' ' || all.back() == '\0')) all.remove_suffix(1);
    return all;
}

bool may_begin_message(std::span<const std::byte> start) noexcept {
    if (!has_eye_catcher(start)) return false;
    if (start.size() <= 4) return true;
    const auto kind = static_cast<type>(start[4]);
    return kind >= type::proposal && kind <= type::decline;
}

std::optional<std::size_t> message_length(std::span<const std::byte> header) noexcept {
    if (header.size() < header_size || !may_begin_message(header)) return std::nullopt;
    std::size_t length = 0;
    wire::byte_reader{header}.field(5, length, 2);
    if (length < min_size || length > max_size) return std::nullopt;
    return length;
}

std::optional<message> decode(std::span<const std::byte> bytes) noexcept {
    if (message_length(bytes) != bytes.size() || !has_eye_catcher(bytes.last(trailer_size)))
        return std::nullopt;
    const auto body = bytes.first(bytes.size() - trailer_size);
    const auto kind = static_cast<type>(bytes[4]);
    if (kind == type::proposal) return read_message<proposal>(body);
    if (kind == type::decline) return read_message<decline>(body);

    const auto mode = static_cast<offer>(bytes[7] & std::byte{0x03});
    if (mode == offer::smcr) {
        return kind == type::accept ? read_message<smcr_accept>(body) : read_message<smcr_confirm>(body);
    }
    if (mode == offer::smcd) {
        return kind == type::accept ? read_message<smcd_accept>(body) : read_message<smcd_confirm>(body);
    }
    return std::nullopt;
}

packet encode(const message& value) noexcept {
    return wire::visit([](const auto& body) { return write_message(body); }, value);
}

}  // namespace usersmc::clc
