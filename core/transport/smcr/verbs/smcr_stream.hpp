#pragma once
#include "core/transport/smcr/verbs/smcr_channel.hpp"
#include "core/transport/smcr/verbs/window_policy.hpp"
#include "core/transport/switching_stream.hpp"

namespace usersmc::verbs {

/// A connection's two lanes on RDMA, towards another usersmc end. A child cannot use them, so a fork waits
/// until they have closed.
class smcr_stream final : public switching_stream, private smcr_channel::host {
public:
    smcr_stream(std::shared_ptr<link::smc_connection> line, tcp_end& end) noexcept
        : switching_stream{kind::smcr, end}, lanes_{std::move(line), *this} {}

    transfer send(io_cursor& from) noexcept override;
    transfer receive(io_cursor& into, bool peek) noexcept override;
    bool send_at_once(std::span<const std::byte> bytes) noexcept override;
    std::size_t receive_at_once(std::span<std::byte> room, std::size_t least) noexcept override;
    transfer room(std::size_t enough, std::size_t unit) noexcept override;
    directions shut_down(directions which) noexcept override;
    void arm(unsigned wanted, bell_id bell, bool is_on) noexcept override;
    void notify(notice news) noexcept override;
    std::optional<instant> settle(purpose why, instant began) noexcept override;
    instant serve(instant now) noexcept override;

private:
    bool follow_peer() noexcept override;
    send_view look_sending(bool exact) noexcept override { return lanes_.look_sending(exact); }
    bool accept_offer(std::size_t unsent) noexcept override;
    void take_back(diag::take_back_cause cause) noexcept override { lanes_.take_back(cause); }
    receive_view look_receiving(bool is_brief = false) noexcept override;
    std::uint64_t peers_progress() noexcept override { return lanes_.is_sending() ? lanes_.delivered() : 0; }
    /// A link over TCP, as iWARP's, starts slowly.
    duration path_delay() noexcept override { return 8 * end_.socket.least_round_trip(); }
    bool offer() noexcept override;
    void withdraw() noexcept override { lanes_.withdraw(); }
    bool awaits_nothing() noexcept override { return lanes_.settle(); }
    void detach(bool closing) noexcept override;

    tcp_port& tcp() noexcept override { return end_.socket; }
    bool is_in_order() noexcept override { return confirm_order(); }
    void lane_taken_back(diag::take_back_cause cause, std::size_t count) noexcept override;
    void wake() noexcept override { end_.wake(); }
    void request_service() noexcept override { end_.request_service(); }

    bool is_settled() noexcept;
    std::optional<instant> settle_for_close(instant began) noexcept;
    void follow_ending() noexcept;
    void watch_window() noexcept;
    instant serve_window(instant now) noexcept;
    window_policy::facts window_facts() noexcept;

    smcr_channel lanes_;
    window_policy windows_;
    std::size_t judged_window_ = 0;
    standstill unused_ring_;
    standstill closing_tail_;
    bool shuts_down_after_tail_ = false;
    bool is_room_reserved_ = false;
};

}  // namespace usersmc::verbs
