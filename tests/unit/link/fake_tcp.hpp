#pragma once
#include <cerrno>
#include <string>
#include <utility>

#include "core/stream/tcp_port.hpp"

namespace usersmc::testing {

/// One end of a TCP connection whose segments travel only when `deliver` is called. Resets are as in Linux.
class slow_socket final : public tcp_port {
public:
    slow_socket* peer = nullptr;

    /// Moves up to `limit` of our bytes to the peer, then our FIN or our reset. Returns whether anything
    /// moved.
    bool deliver(std::size_t limit) {
        if (std::exchange(reset_to_send_, false)) {
            peer->take_reset();
            return true;
        }
        if (dead_) return false;
        const std::size_t count = std::min({limit, outgoing_.size(), window - peer->incoming_.size()});
        if (count > 0 && (peer->closed_ || peer->dead_)) {
            peer->send_reset();
            outgoing_.clear();
            return true;
        }
        peer->incoming_.append(outgoing_, 0, count);
        outgoing_.erase(0, count);
        peer->received_ += count;
        const bool fin = shut_ && outgoing_.empty() && !peer->dead_ && !std::exchange(peer->saw_fin_, true);
        return count > 0 || fin;
    }

    /// Returns how many bytes it took.
    std::size_t send(io_cursor& from) {
        if (outgoing_.size() >= window) return 0;
        const std::size_t count = from.left();
        flush(from);
        return count - from.left();
    }
    void shut_down() { shut_ = true; }
    void close() {
        if (!incoming_.empty() || reset_on_death_) send_reset();
        closed_ = shut_ = true;
    }
    [[nodiscard]] bool is_reset() const { return dead_; }

    long receive(io_cursor& into, bool peek) noexcept override {
        const std::size_t count = std::min(into.left(), incoming_.size());
        into.fill_from(std::as_bytes(std::span{incoming_}).first(count));
        if (!peek) incoming_.erase(0, count);
        if (count > 0 || saw_fin_) return static_cast<long>(count);
        return dead_ ? -std::exchange(error_, 0) : -EAGAIN;
    }
    bool flush(io_cursor& bytes) noexcept override {
        if (dead_) return false;
        const std::size_t before = outgoing_.size();
        outgoing_.resize(before +
                         std::min({bytes.left(), memory_for_flush, capacity - std::min(capacity, before)}));
        bytes.copy_to(std::as_writable_bytes(std::span{outgoing_}).subspan(before));
        return bytes.left() == 0;
    }
    std::size_t unread() noexcept override { return incoming_.size(); }
    std::size_t unsent() noexcept override { return outgoing_.size(); }
    std::uint64_t total_acknowledged() noexcept override { return peer->received_; }
    std::uint64_t total_received() noexcept override { return received_; }
    bool ended() noexcept override { return saw_fin_ || dead_; }
    bool is_dead() noexcept override { return dead_; }
    [[nodiscard]] bool can_send() const noexcept override { return !dead_ && !shut_; }
    void reset_on_death(bool on) noexcept override { reset_on_death_ = on; }
    void abort() noexcept override {
        send_reset();
        incoming_.clear();
        saw_fin_ = false;
        error_ = ECONNRESET;
    }

    std::size_t capacity = SIZE_MAX;
    std::size_t memory_for_flush = SIZE_MAX;

private:
    static constexpr std::size_t window = 24 << 10;

    void send_reset() {
        reset_to_send_ = true;
        take_reset();
    }
    void take_reset() {
        if (!std::exchange(dead_, true)) error_ = ECONNRESET;
        outgoing_.clear();
    }

    std::string outgoing_;
    std::string incoming_;
    std::uint64_t received_ = 0;
    int error_ = 0;
    bool shut_ = false;
    bool closed_ = false;
    bool saw_fin_ = false;
    bool dead_ = false;
    bool reset_to_send_ = false;
    bool reset_on_death_ = false;
};

}  // namespace usersmc::testing
