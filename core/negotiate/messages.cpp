#include "core/negotiate/messages.hpp"

#include <type_traits>

namespace usersmc::message {
namespace {

/// The same in every version.
struct header {
    std::uint16_t version = 0;
    std::uint16_t type = 0;
};

using decoded = std::variant<body, fault>;

template <class Part>
void append(std::vector<std::byte>& bytes, const Part& part) {
    static_assert(std::has_unique_object_representations_v<Part>, "padding would leak memory to the peer");
    const auto raw = std::as_bytes(std::span{&part, 1});
    bytes.insert(bytes.end(), raw.begin(), raw.end());
}

void append(std::vector<std::byte>& bytes, const clc_envelope& envelope) {
    const clc::packet packet = clc::encode(envelope.content);
    clc_carrier carrier = envelope.carrier;
    carrier.length = static_cast<std::uint32_t>(packet.bytes().size());
    append(bytes, carrier);
    bytes.insert(bytes.end(), packet.bytes().begin(), packet.bytes().end());
}

template <class Part>
bool take(std::span<const std::byte>& bytes, Part& part) noexcept {
    if (bytes.size() < sizeof part) return false;
    std::memcpy(&part, bytes.data(), sizeof part);
    bytes = bytes.subspan(sizeof part);
    return true;
}

bool take(std::span<const std::byte>& bytes, clc_envelope& envelope) noexcept {
    if (!take(bytes, envelope.carrier) || envelope.carrier.length > bytes.size()) return false;
    const auto content = clc::decode(bytes.first(envelope.carrier.length));
    if (content) envelope.content = *content;
    return content.has_value();
}

template <std::size_t Type = 0>
decoded decode_body(std::size_t type, std::span<const std::byte> bytes) noexcept {
    if constexpr (Type == std::variant_size_v<body>) {
        return fault::unknown_type;
    } else {
        if (type != Type) return decode_body<Type + 1>(type, bytes);
        std::variant_alternative_t<Type, body> part;
        return take(bytes, part) ? decoded{body{part}} : decoded{fault::malformed};
    }
}

}  // namespace

std::vector<std::byte> encode(const body& value) {
    std::vector<std::byte> bytes;
    bytes.reserve(max_size / 8);
    append(bytes, header{version, static_cast<std::uint16_t>(value.index())});
    std::visit([&](const auto& part) { append(bytes, part); }, value);
    return bytes;
}

std::variant<body, fault> decode(std::span<const std::byte> bytes) noexcept {
    header head;
    if (!take(bytes, head)) return fault::malformed;
    return head.version == version ? decode_body(head.type, bytes) : fault::other_version;
}

}  // namespace usersmc::message
