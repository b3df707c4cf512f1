#include "core/transport/smcr/link/buffers.hpp"

#include "core/transport/smcr/link/connection_table.hpp"

namespace usersmc::link {

ring_pool::~ring_pool() {
    while (!pairs_.empty()) destroy(pairs_.front());
}

ring_pair* ring_pool::take(refusal& why_not) {
    for (ring_pair& pair : pairs_) {
        if (pair.spare_since == never || pair.state != ring_pair::standing::confirmed || pair.is_grown)
            continue;
        pair.spare_since = never;
        return &pair;
    }
    std::size_t send_size = budget_.afford(budget_.send_size, link_count());
    std::size_t receive_size = budget_.afford(budget_.receive_size, link_count());
    // The device, or memory that others have pinned, may allow less.
    for (;;) {
        if (ring_pair* pair = make(send_size, receive_size, why_not)) return pair;
        const std::size_t smaller = std::max(send_size, receive_size) / 2;
        if (smaller < memory_budget::least_ring) return nullptr;
        send_size = std::min(send_size, smaller);
        receive_size = std::min(receive_size, smaller);
    }
}

ring_pair* ring_pool::take_grown(access use, std::size_t wanted, diag::window_limit& limit) {
    constexpr std::size_t least = memory_budget::least_ring;
    const bool sends = use == access::send;
    limit = diag::window_limit::none;
    for (std::size_t size = wanted; size > least; size /= 2) {
        if (const auto objection = budget_.forbids_grown(size, link_count());
            objection != diag::window_limit::none) {
            limit = objection;
        } else if (refusal why_not;
                   ring_pair* pair = make(sends ? size : least, sends ? least : size, why_not)) {
            pair->is_grown = true;
            budget_.grown += pair->bytes();
            return pair;
        } else if (limit == diag::window_limit::none) {
            limit = diag::window_limit::device;
        }
    }
    return nullptr;
}

std::size_t ring_pool::link_count() const noexcept {
    return slot_count - static_cast<std::size_t>(std::count(devices_.begin(), devices_.end(), nullptr));
}

ring_pair* ring_pool::make(std::size_t send_size, std::size_t receive_size, refusal& why_not) {
    if (budget_.mapped + send_size + receive_size > budget_.cap) {
        why_not = {diag::reason::memory_cap,
                   "rings take " + std::to_string(budget_.mapped) + " bytes already"};
        return nullptr;
    }
    ring_pair& pair = pairs_.emplace_back(
        ring_pair{.send = mapping::anonymous(send_size), .receive = mapping::anonymous(receive_size)});
    budget_.mapped += pair.bytes();
    why_not = {diag::reason::memory, "no memory for the rings"};
    bool good = pair.send && pair.receive;
    if (good) {
        pair.send.hide_from_children();
        pair.receive.hide_from_children();
        why_not.why = diag::reason::register_buffer_error;
    }
    for (slot where = 0; good && where < slot_count; ++where) {
        good = devices_[where] == nullptr || enrol(pair, where, why_not.detail);
    }
    if (good) return &pair;
    destroy(pair);
    return nullptr;
}

void ring_pool::destroy(ring_pair& pair) {
    for (slot where = 0; where < slot_count; ++where) withdraw(pair, where);
    budget_.mapped -= pair.bytes();
    if (pair.is_grown) budget_.grown -= pair.bytes();
    pairs_.remove_if([&](const ring_pair& each) { return &each == &pair; });
}

bool ring_pool::enrol(ring_pair& pair, slot where, std::string& why_not) {
    auto send = devices_[where]->register_memory(pair.send.bytes(), access::send, why_not);
    auto receive =
        send ? devices_[where]->register_memory(pair.receive.bytes(), access::receive, why_not) : nullptr;
    if (!receive) return false;
    pair.on[where] = {std::move(send), std::move(receive)};
    budget_.pinned += pair.bytes();
    return true;
}

void ring_pool::withdraw(ring_pair& pair, slot where) {
    if (pair.on[where].receive) budget_.pinned -= pair.bytes();
    pair.on[where] = {};
}

bool ring_pool::add_link(slot where, queue_pair& device, std::string& why_not) {
    devices_[where] = &device;
    const auto registers = [&](ring_pair& pair) { return enrol(pair, where, why_not); };
    if (std::all_of(pairs_.begin(), pairs_.end(), registers)) return true;
    remove_link(where);
    return false;
}

void ring_pool::remove_link(slot where) {
    for (ring_pair& pair : pairs_) withdraw(pair, where);
    devices_[where] = nullptr;
}

std::shared_ptr<peer_buffer> peer_buffers::find(slot where, std::uint32_t key) const {
    for (const auto& buffer : buffers_) {
        if ((*buffer)[where] && (*buffer)[where]->key == key) return buffer;
    }
    return nullptr;
}

std::shared_ptr<peer_buffer> peer_buffers::learn(slot where, memory_key key) {
    auto buffer = find(where, key.key);
    if (!buffer) {
        if (buffers_.size() == 2 * connection_table::capacity) return nullptr;
        buffer = buffers_.emplace_back(std::make_shared<peer_buffer>());
    }
    (*buffer)[where] = key;
    return buffer;
}

bool peer_buffers::forget(slot where, std::uint32_t key) {
    const auto buffer = find(where, key);
    if (!buffer) return false;
    *buffer = {};
    std::erase(buffers_, buffer);
    return true;
}

void peer_buffers::remove_link(slot where) {
    for (const auto& buffer : buffers_) (*buffer)[where].reset();
    std::erase_if(buffers_, [](const auto& buffer) {
        return std::none_of(buffer->begin(), buffer->end(), [](const auto& key) { return key.has_value(); });
    });
}

}  // namespace usersmc::link
