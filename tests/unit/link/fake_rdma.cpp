#include "tests/unit/link/fake_rdma.hpp"

#include <cstring>

namespace usersmc::testing {

class fake_pair::fake_region final : public link::region {
public:
    fake_region(fake_pair& owner, std::uint32_t key) : owner_{owner} {
        local = remote = {key, std::uint64_t{key} << 32};
        ++owner_.network_.regions;
    }
    ~fake_region() override {
        owner_.regions_.erase(local.key);
        --owner_.network_.regions;
    }

private:
    fake_pair& owner_;
};

bool fake_network::run() {
    bool moved = false;
    for (auto& [number, pair] : pairs) {
        while (pair->transmit() || pair->acknowledge()) moved = true;
    }
    return moved;
}

fake_pair::fake_pair(fake_network& network, std::uint8_t port)
    : network_{network},
      port_{.port = {.device_index = port}},
      local_{.gid = {0xfe, port}, .mac = {2, port}, .queue_pair = network.next_number++} {
    network_.pairs[local_.queue_pair] = this;
}

fake_pair::~fake_pair() {
    network_.pairs.erase(local_.queue_pair);
}

std::unique_ptr<link::region> fake_pair::register_memory(std::span<std::byte> bytes, link::access use,
                                                         std::string& why_not) {
    if (bytes.size() > network_.largest_region) {
        why_not = "too large for the fake";
        return nullptr;
    }
    const std::uint32_t key = network_.next_number++;
    regions_[key] = {bytes, use};
    return std::make_unique<fake_region>(*this, key);
}

void fake_pair::connect(const link::address& peer, link::role /*own*/) {
    peer_ = peer.queue_pair;
}

void fake_pair::halt() noexcept {
    halted_ = true;
    unsent_.clear();
    unacknowledged_.clear();
}

void fake_pair::fail(const char* cause) {
    halt();
    complete(cause);
}

void fake_pair::complete(completion entry) {
    completions_.push_back(std::move(entry));
    if (std::exchange(listening_, false)) interrupted_ = true;
}

link::post_result fake_pair::post(const link::work& request) noexcept {
    std::size_t total = outstanding_[request.id] = request.writes.size() + 1;
    for (const auto& [id, count] : outstanding_) total += id == request.id ? 0 : count;
    // No device forgives either, so neither may pass for a link failure.
    if (total > depth() || peer_ == 0) std::abort();
    if (halted_) return link::post_result::posted;
    unsent_.insert(unsent_.end(), request.writes.begin(), request.writes.end());
    unsent_.emplace_back(
        send_request{{request.message.begin(), request.message.end()}, request.id, request.signalled});
    return link::post_result::posted;
}

void fake_pair::poll(link::completion_sink& sink) noexcept {
    for (; !completions_.empty(); completions_.pop_front()) {
        const completion& entry = completions_.front();
        if (const auto* id = std::get_if<std::uint64_t>(&entry)) {
            outstanding_.erase(outstanding_.begin(), outstanding_.upper_bound(*id));
            sink.on_sent(*id);
        } else if (const auto* message = std::get_if<std::vector<std::byte>>(&entry)) {
            sink.on_message(*message);
        } else {
            sink.on_failure(std::get<const char*>(entry));
        }
    }
}

fake_pair* fake_pair::reachable_peer() const {
    const auto found = network_.pairs.find(peer_);
    if (found == network_.pairs.end()) return nullptr;
    fake_pair* peer = found->second;
    const bool cut = network_.cut[port_.port.device_index] || network_.cut[peer->port_.port.device_index];
    return cut || peer->halted_ || peer->peer_ != local_.queue_pair ? nullptr : peer;
}

bool fake_pair::wait_for_peer() {
    stuck_since_ = std::min(stuck_since_, network_.now);
    if (network_.now < stuck_since_ + 1s) return false;
    fail("retries exceeded");
    return true;
}

std::byte* fake_pair::resolve(link::memory_key key, std::size_t size, link::access use) {
    const auto found = regions_.find(key.key);
    const std::uint64_t offset = key.address - (std::uint64_t{key.key} << 32);
    if (found == regions_.end()) return nullptr;
    const auto [bytes, allowed] = found->second;
    return allowed == use && offset <= bytes.size() && size <= bytes.size() - offset ? bytes.data() + offset
                                                                                     : nullptr;
}

bool fake_pair::transmit() {
    if (unsent_.empty()) return false;
    fake_pair* peer = reachable_peer();
    if (peer == nullptr) return wait_for_peer();
    stuck_since_ = never;
    auto request = std::move(unsent_.front());
    unsent_.pop_front();
    if (auto* send = std::get_if<send_request>(&request)) {
        if (network_.tap != nullptr) network_.tap->push_back(send->message);
        peer->complete(send->message);
        unacknowledged_.push_back(std::move(*send));
        return true;
    }
    const auto& write = std::get<link::write_request>(request);
    const std::byte* from = resolve(write.from, write.size, link::access::send);
    std::byte* to = peer->resolve(write.to, write.size, link::access::receive);
    if (from != nullptr && to != nullptr) {
        std::memcpy(to, from, write.size);
    } else {
        ++network_.access_errors;
        fail("access error");
    }
    return true;
}

bool fake_pair::acknowledge() {
    if (unacknowledged_.empty()) return false;
    if (reachable_peer() == nullptr) return wait_for_peer();
    stuck_since_ = never;
    if (unacknowledged_.front().signalled) {
        ++network_.completions;
        complete(unacknowledged_.front().id);
    }
    unacknowledged_.pop_front();
    return true;
}

}  // namespace usersmc::testing
