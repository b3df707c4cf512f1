#pragma once
#include <bit>
#include <optional>
#include <variant>

#include "core/wire/types.hpp"

/// Link Layer Control: the messages that manage a link group, laid out as Linux does.
namespace usersmc::llc {

using wire::version;

/// The length of every v1 message, and the least of a v2 one.
inline constexpr std::size_t base_size = 44;
/// The length of the longest v2 message, and so of a receive buffer.
inline constexpr std::size_t max_size = 8192;

/// One RMB, as the link that carries the message and a new link name it.
struct rkey_pair {
    std::uint32_t rkey = 0;
    std::uint32_t new_rkey = 0;
    std::uint64_t new_address = 0;
    bool operator==(const rkey_pair&) const = default;
};

/// One RMB on another link.
struct link_rkey {
    std::uint8_t link_number = 0;
    std::uint32_t rkey = 0;
    std::uint64_t address = 0;
    bool operator==(const link_rkey&) const = default;
};

struct confirm_link {
    bool reply = false;
    /// RMB elements start with data, not with the RFC's eye catcher. Linux insists on it.
    bool no_eye_catcher = true;
    wire::mac_address mac{};
    wire::gid gid{};
    std::uint32_t queue_pair = 0;  ///< 24 bits.
    std::uint8_t link_number = 0;
    std::uint32_t link_user_id = 0;
    std::uint8_t max_links = 0;
    std::uint8_t max_connections = 0;  ///< v2.1.
    bool operator==(const confirm_link&) const = default;
};

enum class add_link_rejection : std::uint8_t { unspecified = 0, no_other_path = 1, bad_mtu = 2 };

struct add_link {
    bool reply = false;
    bool rejected = false;
    add_link_rejection rejection = add_link_rejection::unspecified;  ///< v1 only.
    wire::mac_address mac{};
    wire::gid gid{};
    std::uint32_t queue_pair = 0;  ///< 24 bits.
    std::uint8_t link_number = 0;
    wire::mtu mtu = wire::mtu::bytes_1024;
    std::uint32_t initial_psn = 0;  ///< 24 bits.
    /// The rest is sent in v2 only, and not with a rejection.
    bool direct = false;
    wire::gid client_target_gid{};
    wire::bounded_list<rkey_pair, 255> rkeys;
    bool operator==(const add_link&) const = default;
};

/// v1 only.
struct add_link_continuation {
    bool reply = false;
    std::uint8_t link_number = 0;
    /// Pairs still to come, these included: the first min(pairs_left, 2) of `pairs` count.
    std::uint8_t pairs_left = 0;
    std::array<rkey_pair, 2> pairs{};
    bool operator==(const add_link_continuation&) const = default;
};

/// A decoded value may be none of these.
enum class delete_reason : std::uint32_t {
    path_lost = 0x00010000,
    by_operator = 0x00020000,
    by_program = 0x00030000,
    protocol_breach = 0x00040000,
    asymmetric_surplus = 0x00050000,
    no_such_link = 0x00100000,
    no_such_group = 0x00200000,
};

struct delete_link {
    bool reply = false;
    bool whole_group = false;
    bool orderly = false;
    std::uint8_t link_number = 0;
    delete_reason reason = delete_reason::path_lost;
    bool operator==(const delete_link&) const = default;
};

/// v2 only, from the client.
struct request_add_link {
    bool reply = false;
    wire::bounded_list<wire::gid, 8> gids;
    bool operator==(const request_add_link&) const = default;
};

struct confirm_rkey {
    bool reply = false;
    bool refused = false;
    bool try_again = false;
    /// The first min(other_link_count, 2) of `other_links` count; continuations carry the rest.
    std::uint8_t other_link_count = 0;
    std::uint32_t rkey = 0;
    std::uint64_t address = 0;
    std::array<link_rkey, 2> other_links{};
    bool operator==(const confirm_rkey&) const = default;
};

/// For groups of more than three links.
struct confirm_rkey_continuation {
    bool reply = false;
    bool refused = false;
    /// Links still to come, these included.
    std::uint8_t links_left = 0;
    std::array<link_rkey, 3> links{};
    bool operator==(const confirm_rkey_continuation&) const = default;
};

struct test_link {
    bool reply = false;
    std::array<std::uint8_t, 16> user_data{};
    bool operator==(const test_link&) const = default;
};

struct delete_rkey {
    static constexpr std::size_t v1_capacity = 8;
    bool reply = false;
    bool some_unknown = false;
    /// In a reply. v1: a mask of the unknown rkeys, 0x80 for the first. v2: their number.
    std::uint8_t failures = 0;
    wire::bounded_list<std::uint32_t, 255> rkeys;
    bool operator==(const delete_rkey&) const = default;
};

/// A well-framed message of a type that we do not know. It cannot be encoded.
struct unknown {
    std::uint8_t type = 0;
    /// The RFC lets a receiver drop these, and has it end the link for any other.
    [[nodiscard]] bool is_optional() const noexcept { return (type & 0xc0U) == 0x80; }
    bool operator==(const unknown&) const = default;
};

using message = std::variant<confirm_link, add_link, add_link_continuation, delete_link, request_add_link,
                             confirm_rkey, confirm_rkey_continuation, test_link, delete_rkey, unknown>;

struct decoded {
    version protocol = version::v1;
    message body;
    bool operator==(const decoded&) const = default;
};

/// `bytes` are untrusted: all that one receive brought, which may be more than the message. Nothing if they
/// are malformed, or a CDC message. Reserved bits are ignored.
[[nodiscard]] std::optional<decoded> decode(std::span<const std::byte> bytes) noexcept;
/// Linux writes two fields of v2 in host order. A decoded CONFIRM LINK's length shows which its sender has.
[[nodiscard]] std::endian order_of_confirm_link(std::span<const std::byte> bytes) noexcept;
/// Returns how many bytes of `out` to send, at least `base_size`; or 0 if the message does not exist in
/// `protocol` or does not fit.
[[nodiscard]] std::size_t encode(const message& value, version protocol, std::span<std::byte> out,
                                 std::endian peers_order = std::endian::little) noexcept;

}  // namespace usersmc::llc
