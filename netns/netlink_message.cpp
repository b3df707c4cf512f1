#include "netns/netlink_message.hpp"

#include <netlink/attr.h>
#include <netlink/msg.h>

#include <new>

namespace usersmc::netns {
namespace {

netlink_message view_of(const nlmsghdr* header) noexcept {
    return {header->nlmsg_type,
            {static_cast<const std::byte*>(nlmsg_data(header)), header->nlmsg_len - NLMSG_HDRLEN}};
}

}  // namespace

byte_view attributes::raw(int type) const noexcept {
    const nlattr* found =
        nla_find(reinterpret_cast<const nlattr*>(bytes_.data()), static_cast<int>(bytes_.size()), type);
    if (found == nullptr) return {};
    return {static_cast<const std::byte*>(nla_data(found)), static_cast<std::size_t>(nla_len(found))};
}

std::string attributes::text(int type) const {
    const byte_view value = raw(type);
    const auto length = std::ranges::find(value, std::byte{0}) - value.begin();
    if (length == 0) return {};
    return {reinterpret_cast<const char*>(value.data()), static_cast<std::size_t>(length)};
}

void for_each_message(byte_view datagram, const message_handler& on_message) {
    // nlmsg_next only steps the pointer, though it is not declared const.
    auto* header = reinterpret_cast<nlmsghdr*>(const_cast<std::byte*>(datagram.data()));
    for (int left = static_cast<int>(datagram.size()); nlmsg_ok(header, left) != 0;
         header = nlmsg_next(header, &left)) {
        on_message(view_of(header));
    }
}

netlink_request::netlink_request(int type, scope extent)
    : message_{nlmsg_alloc_simple(type, NLM_F_REQUEST | (extent == scope::dump ? NLM_F_DUMP : NLM_F_ACK)),
               nlmsg_free} {
    if (!message_) throw std::bad_alloc{};
}

netlink_request& netlink_request::append(byte_view bytes) {
    void* room = nlmsg_reserve(message_.get(), bytes.size(), NLMSG_ALIGNTO);
    if (room == nullptr) throw std::bad_alloc{};
    std::memcpy(room, bytes.data(), bytes.size());
    return *this;
}

netlink_request& netlink_request::put_raw(int type, byte_view value) {
    if (nla_put(message_.get(), type, static_cast<int>(value.size()), value.data()) < 0)
        throw std::bad_alloc{};
    return *this;
}

byte_view netlink_request::bytes() const noexcept {
    const nlmsghdr* first = nlmsg_hdr(message_.get());
    return {reinterpret_cast<const std::byte*>(first), first->nlmsg_len};
}

netlink_message netlink_request::view() const noexcept {
    return view_of(nlmsg_hdr(message_.get()));
}

}  // namespace usersmc::netns
