#include "core/transport/smcr/cm/credit_gate.hpp"

#include <endian.h>

#include <cstring>
#include <utility>

namespace usersmc::cm {
namespace {

using link::post_result;

/// Grants use receives too. Each adds over a quarter of the window, so at most five can be waiting.
constexpr std::uint32_t receives_for_grants = 6;

}  // namespace

credit_gate::credit_gate(link::queue_pair& device, std::uint32_t receives) noexcept
    : device_{device}, window_{receives - receives_for_grants} {}

post_result credit_gate::post(const link::work& request) noexcept {
    held_work& slot = held_[accepted_ % most_depth];
    const bool is_long = request.message.size() > slot.message.size();
    if (is_long && std::exchange(holds_long_message_, true)) return post_result::busy;
    std::ranges::copy(request.writes, slot.writes.begin());
    std::ranges::copy(request.message, is_long ? long_message_.data() : slot.message.data());
    slot.write_count = request.writes.size();
    slot.message_size = request.message.size();
    slot.signalled = request.signalled || is_long;
    ++accepted_;
    return release() ? post_result::posted : post_result::failed;
}

void credit_gate::poll(link::completion_sink& sink) noexcept {
    sink_ = &sink;
    device_.poll(*this);
    if (!grant() || !release()) sink.on_failure("the device refused a send");
}

bool credit_gate::release() noexcept {
    while (passed_ < accepted_ && static_cast<std::uint32_t>(passed_) != limit_) {
        const held_work& next = held_[passed_ % most_depth];
        const bool is_long = next.message_size > next.message.size();
        const std::span message{is_long ? long_message_.data() : next.message.data(), next.message_size};
        const post_result result =
            pass(std::span{next.writes}.first(next.write_count), message, next.signalled, passed_ + 1);
        if (result != post_result::posted) return result == post_result::busy;
        ++passed_;
        holds_long_message_ = holds_long_message_ && !is_long;
    }
    return true;
}

bool credit_gate::grant() noexcept {
    const auto limit = static_cast<std::uint32_t>(received_ + window_);
    // Until the peer has spoken, the connection may not be up.
    if (received_ == 0 || grant_under_way_ || limit - granted_ <= window_ / 4) return true;
    const std::uint32_t word = htobe32(limit);
    grant_under_way_ = posts_;
    granted_ = limit;
    return pass({}, std::as_bytes(std::span{&word, 1}), true, passed_) == post_result::posted;
}

post_result credit_gate::pass(std::span<const link::write_request> writes, std::span<const std::byte> message,
                              bool signalled, std::uint64_t passed_after) noexcept {
    const post_result result = device_.post({writes, message, posts_, signalled});
    if (result == post_result::posted) passed_after_[posts_++ % most_depth] = passed_after;
    return result;
}

void credit_gate::on_sent(std::uint64_t work_id) noexcept {
    if (grant_under_way_ <= work_id) grant_under_way_.reset();
    const std::uint64_t done = passed_after_[work_id % most_depth];
    if (done <= reported_) return;
    reported_ = done;
    sink_->on_sent(done - 1);
}

void credit_gate::on_message(std::span<const std::byte> bytes) noexcept {
    if (bytes.size() == sizeof limit_) {
        std::memcpy(&limit_, bytes.data(), sizeof limit_);
        limit_ = be32toh(limit_);
        return;
    }
    ++received_;
    sink_->on_message(bytes);
}

void credit_gate::on_failure(const char* cause) noexcept {
    sink_->on_failure(cause);
}

}  // namespace usersmc::cm
