#include "core/wire/cdc.hpp"

#include "core/wire/byte_io.hpp"

namespace usersmc::cdc {
namespace {

constexpr std::uint8_t type_code = 0xfe;

template <class Io>
void lay_out(Io& io, wire::field_of<Io, message> value) noexcept {
    io.field(2, value.sequence);
    io.field(4, value.alert_token);
    io.field(10, value.producer.wrap);
    io.field(12, value.producer.offset);
    io.field(18, value.consumer.wrap);
    io.field(20, value.consumer.offset);
    io.flag(24, value.writer_blocked, 0x80);
    io.flag(24, value.urgent_pending, 0x40);
    io.flag(24, value.urgent_present, 0x20);
    io.flag(24, value.consumer_requested, 0x10);
    io.flag(24, value.failover_validation, 0x08);
    io.flag(25, value.done_writing, 0x80);
    io.flag(25, value.closed, 0x40);
    io.flag(25, value.aborted, 0x20);
    io.field(26, value.extension);
}

}  // namespace

bool is_cdc(std::span<const std::byte> bytes) noexcept {
    return !bytes.empty() && bytes[0] == std::byte{type_code};
}

std::optional<message> decode(std::span<const std::byte> bytes) noexcept {
    if (bytes.size() < size || !is_cdc(bytes) || bytes[1] != std::byte{size}) return std::nullopt;
    wire::byte_reader in{bytes.first<size>()};
    message value;
    lay_out(in, value);
    return value;
}

void encode(const message& value, std::span<std::byte, size> out) noexcept {
    std::fill(out.begin(), out.end(), std::byte{});
    wire::byte_writer writer{out};
    writer.field(0, type_code);
    writer.field(1, std::uint8_t{size});
    lay_out(writer, value);
}

}  // namespace usersmc::cdc
