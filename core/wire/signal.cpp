#include "core/wire/signal.hpp"

#include "core/wire/byte_io.hpp"

namespace usersmc::clc {
namespace {

constexpr std::size_t least_size = 44;
constexpr std::size_t own_size = 56;

template <class Io>
void lay_out(Io& io, wire::field_of<Io, signal> value, std::size_t size) noexcept {
    io.field(4, value.kind);
    io.field(8, value.place.name);
    io.field(24, value.place.secret);
    if (size < own_size) return;
    io.field(40, value.sender.revision);
    io.flag(41, value.from_client, 0x80);
    io.field(42, value.sender.port);
    io.field(44, value.sender.token);
}

bool has_eye_catcher(wire::byte_reader& in, std::size_t at) noexcept {
    std::uint32_t found = 0;
    in.field(at, found);
    return found == smcr_eye_catcher;
}

}  // namespace

std::optional<std::size_t> signal_length(std::span<const std::byte> header) noexcept {
    wire::byte_reader in{header};
    signal::type kind{};
    std::size_t length = 0;
    in.field(4, kind);
    in.field(5, length, 2);
    in.require(header.size() >= header_size && has_eye_catcher(in, 0));
    in.require(kind >= signal::type::greeting && kind <= signal::type::answer);
    if (!in.ok() || length < least_size || length > max_size) return std::nullopt;
    return length;
}

std::optional<signal> decode_signal(std::span<const std::byte> bytes) noexcept {
    wire::byte_reader in{bytes};
    if (signal_length(bytes) != bytes.size() || !has_eye_catcher(in, bytes.size() - 4)) return std::nullopt;
    signal value{.sender = {.revision = 0}};
    lay_out(in, value, bytes.size());
    return value;
}

packet encode_signal(const signal& value) noexcept {
    packet out{.length = own_size};
    wire::byte_writer writer{out.storage};
    writer.field(0, smcr_eye_catcher);
    writer.field(5, own_size, 2);
    writer.bits(7, version::v1, 4, 4);
    lay_out(writer, value, own_size);
    writer.field(own_size - 4, smcr_eye_catcher);
    return out;
}

}  // namespace usersmc::clc
