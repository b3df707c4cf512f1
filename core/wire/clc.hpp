#pragma once
#include <optional>
#include <string_view>
#include <variant>

#include "core/wire/types.hpp"

/// Connection Layer Control: the handshake of RFC 7609, with v2 and v2.1 laid out as Linux does.
namespace usersmc::clc {

using wire::version;

/// "SMCR" and "SMCD" in EBCDIC, which begin and end a message.
inline constexpr std::uint32_t smcr_eye_catcher = 0xe2d4c3d9;
inline constexpr std::uint32_t smcd_eye_catcher = 0xe2d4c3c4;
inline constexpr std::size_t header_size = 8;
/// Above the longest Proposal, which lists eight each of prefixes, EIDs and ISM devices.
inline constexpr std::size_t max_size = 1024;

/// An enterprise id or a host name: ASCII, padded with spaces.
struct name {
    std::array<char, 32> letters{};

    /// Pads, or cuts off, `text`.
    static name of(std::string_view text) noexcept;
    /// Without the padding. A peer may have put any byte here.
    [[nodiscard]] std::string_view text() const noexcept;
    bool operator==(const name&) const = default;
};

enum class os_type : std::uint8_t { unknown = 0, zos = 1, gnu_linux = 2, aix = 3 };

/// The modes that a Proposal offers for one version.
enum class offer : std::uint8_t { smcr = 0, smcd = 1, none = 2, both = 3 };

constexpr bool has_smcr(offer modes) noexcept {
    return modes == offer::smcr || modes == offer::both;
}

constexpr bool has_smcd(offer modes) noexcept {
    return modes == offer::smcd || modes == offer::both;
}

/// The size of a receive buffer, from its four-bit code: 16 KiB and up.
constexpr std::size_t buffer_size(std::uint8_t size_code) noexcept {
    return std::size_t{1} << ((size_code & 0x0fU) + 14);
}

/// The code of the smallest buffer that holds `bytes`, or of the largest there is.
constexpr std::uint8_t size_code_for(std::size_t bytes) noexcept {
    std::uint8_t code = 0;
    while (code < 15 && buffer_size(code) < bytes) ++code;
    return code;
}

struct ipv6_prefix {
    std::array<std::uint8_t, 16> address{};
    std::uint8_t length = 0;
    bool operator==(const ipv6_prefix&) const = default;
};

/// Where a v1 client is, for the server's same-subnet check.
struct prefix_area {
    /// Linux sends the network address here, where the RFC asks for the mask.
    std::array<std::uint8_t, 4> ipv4_subnet{};
    std::uint8_t ipv4_prefix_length = 0;
    wire::bounded_list<ipv6_prefix, 8> ipv6;
    bool operator==(const prefix_area&) const = default;
};

struct ism_device {
    std::uint64_t gid = 0;
    std::uint16_t channel_id = 0;
    bool operator==(const ism_device&) const = default;
};

struct smcd_v2_offer {
    name system_eid;
    wire::bounded_list<ism_device, 8> devices;
    bool operator==(const smcd_v2_offer&) const = default;
};

struct v2_offer {
    std::uint8_t release = 1;  ///< 0 is v2.0, 1 is v2.1.
    bool system_eid_offered = false;
    wire::gid roce_gid{};
    std::uint8_t max_connections = 0;  ///< v2.1, as are the next two.
    std::uint8_t max_links = 0;
    std::uint16_t features = 0;
    wire::bounded_list<name, 8> user_eids;
    std::optional<smcd_v2_offer> smcd;
    bool operator==(const v2_offer&) const = default;
};

struct vendor_options {
    std::array<std::uint8_t, 3> oui{};
    std::array<std::uint8_t, 5> options{};
    bool operator==(const vendor_options&) const = default;
};

struct proposal {
    version protocol = version::v2;  ///< The highest that the client speaks.
    offer v1_modes = offer::none;
    offer v2_modes = offer::none;
    wire::peer_id peer{};
    wire::gid gid{};  ///< v1.
    wire::mac_address mac{};
    /// The RFC's 52-byte layout, which has no room for `v1_ism`, `vendor` and `v2`. Needs a v1 offer.
    bool rfc_form = false;
    ism_device v1_ism;
    vendor_options vendor;
    prefix_area prefixes;  ///< Sent unless `v1_modes` is none.
    v2_offer v2;           ///< Sent unless `v2_modes` is none.
    bool operator==(const proposal&) const = default;
};

/// What a v2 Accept or Confirm adds at first contact.
struct first_contact_extension {
    bool direct = false;  ///< No gateway lies between the two RoCE ports.
    os_type os = os_type::gnu_linux;
    std::uint8_t release = 1;  ///< The fields after `host_name` are sent only from release 1 up.
    name host_name;
    std::uint8_t max_connections = 0;
    std::uint8_t max_links = 0;
    std::uint16_t features = 0;
    std::array<std::uint8_t, 4> vendor_options{};
    bool operator==(const first_contact_extension&) const = default;
};

/// One end's link and receive buffer, as an SMC-R Accept or Confirm gives them.
struct smcr_parameters {
    version protocol = version::v2;
    bool first_contact = false;
    wire::peer_id peer{};
    wire::gid gid{};
    wire::mac_address mac{};
    std::uint32_t queue_pair = 0;  ///< 24 bits.
    std::uint32_t rkey = 0;
    /// From 1: the element starts at rmb_address + (element_index - 1) * buffer_size(size_code).
    std::uint8_t element_index = 1;
    std::uint32_t alert_token = 0;
    std::uint8_t size_code = 0;
    wire::mtu mtu = wire::mtu::bytes_1024;
    std::uint64_t rmb_address = 0;
    std::uint32_t initial_psn = 0;      ///< 24 bits.
    name eid;                           ///< v2.
    first_contact_extension extension;  ///< v2 at first contact.
    bool operator==(const smcr_parameters&) const = default;
};

struct smcr_accept : smcr_parameters {
    bool operator==(const smcr_accept&) const = default;
};

struct smcr_confirm : smcr_parameters {
    wire::bounded_list<wire::gid, 8> client_gids;  ///< v2 at first contact.
    bool operator==(const smcr_confirm&) const = default;
};

/// One end's receive buffer, as an SMC-D Accept or Confirm gives it.
struct smcd_parameters {
    version protocol = version::v2;
    bool first_contact = false;
    std::uint64_t gid = 0;
    std::uint64_t token = 0;
    std::uint8_t element_index = 0;  ///< From 0.
    std::uint8_t size_code = 0;
    std::uint32_t link_id = 0;
    std::uint16_t channel_id = 0;  ///< v2, as are the next two.
    name eid;
    std::uint64_t gid_extension = 0;
    first_contact_extension extension;  ///< v2 at first contact.
    bool operator==(const smcd_parameters&) const = default;
};

struct smcd_accept : smcd_parameters {
    bool operator==(const smcd_accept&) const = default;
};

struct smcd_confirm : smcd_parameters {
    bool operator==(const smcd_confirm&) const = default;
};

struct decline {
    version protocol = version::v2;
    bool out_of_sync = false;
    wire::peer_id peer{};
    std::uint32_t code = 0;
    os_type os = os_type::gnu_linux;  ///< v2, as is the next.
    std::array<std::uint32_t, 4> more_codes{};
    bool operator==(const decline&) const = default;
};

using message = std::variant<proposal, smcr_accept, smcr_confirm, smcd_accept, smcd_confirm, decline>;
using packet = wire::packet<max_size>;

/// Whether `start`, of any length, could be the beginning of a message.
[[nodiscard]] bool may_begin_message(std::span<const std::byte> start) noexcept;
/// The whole length of the message that begins with `header`. Nothing if there are fewer than `header_size`
/// bytes, if they are no CLC header, or if the length is below any message's or above `max_size`.
[[nodiscard]] std::optional<std::size_t> message_length(std::span<const std::byte> header) noexcept;
/// `bytes` are untrusted, and exactly one message. Nothing if they are malformed. Reserved bits are ignored.
[[nodiscard]] std::optional<message> decode(std::span<const std::byte> bytes) noexcept;
[[nodiscard]] packet encode(const message& value) noexcept;

}  // namespace usersmc::clc
