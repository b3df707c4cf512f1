#include "netns/netlink_message.hpp"

#include <linux/netlink.h>

#include <limits>
#include <new>

namespace usersmc::netns {
namespace {

/// Messages and attributes alike start at multiples of four bytes.
constexpr std::size_t padded(std::size_t size) noexcept {
    return NLMSG_ALIGN(size);
}

/// Removes the first record of `rest`, and returns what follows its `Header`. `length` counts that header.
template <class Header>
std::optional<byte_view> take_record(byte_view& rest, std::size_t length) noexcept {
    if (length < sizeof(Header) || length > rest.size()) return std::nullopt;
    const byte_view body = rest.first(length).subspan(sizeof(Header));
    rest = rest.subspan(std::min(padded(length), rest.size()));
    return body;
}

}  // namespace

byte_view attributes::raw(int type) const noexcept {
    byte_view rest = bytes_;
    while (const auto header = read_as<nlattr>(rest)) {
        const auto value = take_record<nlattr>(rest, header->nla_len);
        if (!value) break;
        if ((header->nla_type & NLA_TYPE_MASK) == type) return *value;
    }
    return {};
}

std::string attributes::text(int type) const {
    const byte_view value = raw(type);
    const auto length = std::ranges::find(value, std::byte{0}) - value.begin();
    if (length == 0) return {};
    return {reinterpret_cast<const char*>(value.data()), static_cast<std::size_t>(length)};
}

void for_each_message(byte_view datagram, const message_handler& on_message) {
    while (const auto header = read_as<nlmsghdr>(datagram)) {
        const auto payload = take_record<nlmsghdr>(datagram, header->nlmsg_len);
        if (!payload) return;
        on_message({header->nlmsg_type, *payload});
    }
}

netlink_request::netlink_request(int type, scope extent) {
    const int flags = NLM_F_REQUEST | (extent == scope::dump ? NLM_F_DUMP : NLM_F_ACK);
    header(nlmsghdr{.nlmsg_type = static_cast<std::uint16_t>(type),
                    .nlmsg_flags = static_cast<std::uint16_t>(flags)});
}

netlink_request& netlink_request::append(byte_view bytes) {
    const std::size_t start = message_.size();
    message_.resize(start + padded(bytes.size()));
    std::ranges::copy(bytes, message_.data() + start);
    const auto length = static_cast<std::uint32_t>(message_.size());
    std::memcpy(message_.data() + offsetof(nlmsghdr, nlmsg_len), &length, sizeof length);
    return *this;
}

netlink_request& netlink_request::put_raw(int type, byte_view value) {
    const std::size_t length = sizeof(nlattr) + value.size();
    if (length > std::numeric_limits<std::uint16_t>::max()) throw std::bad_alloc{};
    return header(nlattr{static_cast<std::uint16_t>(length), static_cast<std::uint16_t>(type)}).append(value);
}

netlink_message netlink_request::view() const noexcept {
    return {read_as<nlmsghdr>(message_).value_or(nlmsghdr{}).nlmsg_type, bytes().subspan(sizeof(nlmsghdr))};
}

}  // namespace usersmc::netns
