#pragma once
#include "core/transport/smcr/link/buffers.hpp"
#include "core/transport/smcr/link/group_host.hpp"
#include "core/transport/smcr/link/time_limits.hpp"

namespace usersmc::link {

/// The LLC exchange that this end is in the middle of. A group has one at a time, of whatever kind.
class llc_flow {
public:
    /// What it waits for.
    enum class step : std::uint8_t {
        nothing,
        connection,
        add_reply,
        add_keys,
        confirm,
        delete_reply,
        rkey_reply,
        retire_reply
    };

    void begin(step first, slot carrier, instant now, std::optional<slot> fresh = std::nullopt) noexcept {
        step_ = first;
        carrier_ = carrier;
        fresh_ = fresh;
        extend(now);
    }
    void proceed_to(step next) noexcept { step_ = next; }
    /// Starts its time limit anew.
    void extend(instant now) noexcept { deadline_ = now + time_limit::reply; }
    void end() noexcept { *this = {}; }

    [[nodiscard]] bool is_running() const noexcept { return step_ != step::nothing; }
    [[nodiscard]] step current() const noexcept { return step_; }
    /// CONFIRM LINK comes on the fresh link, and all else on the carrier.
    [[nodiscard]] bool awaits(step wanted, slot from) const noexcept {
        return step_ == wanted && (wanted == step::confirm ? fresh_ == from : carrier_ == from);
    }
    [[nodiscard]] bool involves(slot where) const noexcept {
        return is_running() && (carrier_ == where || fresh_ == where);
    }
    [[nodiscard]] slot carrier() const noexcept { return carrier_; }
    /// The link being brought up.
    [[nodiscard]] std::optional<slot> fresh() const noexcept { return fresh_; }
    [[nodiscard]] instant deadline() const noexcept { return deadline_; }

private:
    step step_ = step::nothing;
    slot carrier_ = 0;
    std::optional<slot> fresh_;
    instant deadline_ = never;
};

/// What the flows ask of their link group. A link that goes ends the flow that involves it, and the last one
/// ends the group.
class link_owner {
public:
    /// Gives the queue pair a slot, with the rings registered on it. Nothing if it is null, or on failure.
    virtual std::optional<slot> install_link(std::unique_ptr<queue_pair> device, std::uint8_t number,
                                             instant now) = 0;
    /// Lets connections use it.
    virtual void activate_link(slot where, instant now) = 0;
    /// Without a word to the peer.
    virtual void remove_link(slot where, link_event how, std::string_view cause) = 0;
    /// Removes it, and tells the peer.
    virtual void drop_link(slot where, std::string_view cause, llc::delete_reason reason, instant now) = 0;
    /// Ends the group at once, without a word.
    virtual void abandon(refusal cause) = 0;

protected:
    ~link_owner() = default;
};

}  // namespace usersmc::link
