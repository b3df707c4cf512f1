#include "netns/inventory.hpp"

#include <algorithm>

namespace usersmc::netns {
namespace {

template <class T, class Test>
const T* first(const std::vector<T>& items, Test test) noexcept {
    const auto found = std::find_if(items.begin(), items.end(), test);
    return found == items.end() ? nullptr : &*found;
}

}  // namespace

bool ip_prefix::contains(const ip_address& other) const noexcept {
    if (address.is_v4() != other.is_v4()) return false;
    int left = length + (address.is_v4() ? 96 : 0);
    for (std::size_t at = 0; left > 0 && at < address.bytes.size(); ++at, left -= 8) {
        if ((address.bytes[at] ^ other.bytes[at]) >> std::max(0, 8 - left) != 0) return false;
    }
    return true;
}

std::string_view name_of(transport kind) noexcept {
    if (kind == transport::roce) return "RoCE";
    return kind == transport::infiniband ? "InfiniBand" : "iWARP";
}

const interface* inventory::find_interface(int index) const noexcept {
    return first(interfaces, [&](const interface& link) { return link.index == index; });
}

const interface* inventory::find_interface(std::string_view name) const noexcept {
    return first(interfaces, [&](const interface& link) { return link.name == name; });
}

const interface* inventory::owner_of(const ip_address& address) const noexcept {
    return first(interfaces, [&](const interface& link) {
        return first(link.addresses, [&](const ip_prefix& own) { return own.address == address; }) != nullptr;
    });
}

const rdma_port* inventory::find_port(std::string_view device, int number) const noexcept {
    return first(ports,
                 [&](const rdma_port& port) { return port.device == device && port.number == number; });
}

bool inventory::is_in_subnet_of(const ip_address& own, const ip_address& other) const noexcept {
    const interface* owner = owner_of(own);
    if (owner == nullptr || other.is_link_local()) return false;
    return std::any_of(owner->addresses.begin(), owner->addresses.end(), [&](const ip_prefix& subnet) {
        return subnet.address == own && subnet.contains(other);
    });
}

std::vector<const interface*> inventory::stack_of(int index) const {
    std::vector<const interface*> stack;
    const auto add = [&](const interface* link) {
        if (link != nullptr && std::find(stack.begin(), stack.end(), link) == stack.end())
            stack.push_back(link);
    };
    add(find_interface(index));
    for (std::size_t next = 0; next < stack.size();) {
        const interface* upper = stack[next++];
        add(find_interface(upper->lower));
        for (const interface& link : interfaces) {
            if (link.master == upper->index) add(&link);
        }
    }
    return stack;
}

std::uint16_t inventory::vlan_of(int index) const {
    for (const interface* link : stack_of(index)) {
        if (link->vlan != 0) return link->vlan;
    }
    return 0;
}

}  // namespace usersmc::netns
