#pragma once
#include "core/transport/smcr/link/llc_flow.hpp"
#include "core/transport/smcr/link/rmb_table.hpp"

namespace usersmc::link {

/// Brings links up: CONFIRM LINK for the first, and ADD LINK before it for the others. The server numbers the
/// links and leads; the client can only ask.
class add_link_flow {
public:
    static constexpr std::uint8_t first_link_number = 1;

    add_link_flow(link_owner& group, group_host& host, link_table& links, llc_flow& flow, rmb_table& rmbs)
        : group_{group}, host_{host}, links_{links}, flow_{flow}, rmbs_{rmbs} {}

    /// Connects the link in slot 0 and confirms it.
    void start_first(const address& peer, const group_terms& terms, instant now);
    /// No flow is running. Begins one if the server's attempt is due, or the client has a proposal to answer.
    void start(slot carrier, instant now);
    /// The client answers only once its end is connected, so the server's first message cannot come too
    /// early.
    void answer_if_connected();
    /// Another link may be possible.
    void ask_for_link(instant now);
    /// Server: a link has failed, after it `worked` or before.
    void replace_link(bool worked, instant now) noexcept;
    /// Drops a proposal that came on a link that is gone.
    void forget_link(slot where) noexcept;

    // Each returns false for a message that has no place here.
    bool handle(slot from, const llc::confirm_link& message, instant now);
    bool handle(slot from, const llc::add_link& message, instant now);
    bool handle(slot from, const llc::add_link_continuation& message, instant now);
    bool handle(slot from, const llc::request_add_link& message, instant now);

    [[nodiscard]] const group_terms& terms() const noexcept { return terms_; }
    /// Server: when to try for another link.
    [[nodiscard]] instant next_attempt() const noexcept { return next_attempt_; }
    /// From when a new group with no flow running has had its attempt at a second link.
    [[nodiscard]] instant formed_at() const noexcept { return formed_at_; }

private:
    using step = llc_flow::step;

    [[nodiscard]] bool wants_link() const noexcept;
    [[nodiscard]] link_record& fresh_link() noexcept { return *links_[*flow_.fresh()]; }
    void propose(slot base, instant now);
    void answer_proposal(slot base, const llc::add_link& request, instant now);
    void reject_proposal(slot base, const llc::add_link& request);
    void connect_fresh_link(const llc::add_link& message);
    void send_add_link(llc::add_link message);
    void send_more_keys();
    void learn_keys(std::span<const llc::rkey_pair> pairs);
    void confirm_fresh_link(instant now);
    void send_confirm_link(slot where);

    link_owner& group_;
    group_host& host_;
    link_table& links_;
    llc_flow& flow_;
    rmb_table& rmbs_;
    group_terms terms_;
    /// v1: our keys for the fresh link that are still to be sent.
    std::deque<llc::rkey_pair> unsent_keys_;
    /// Client: a proposed link, waiting for our own flow to end.
    std::optional<std::pair<slot, llc::add_link>> proposal_;
    instant next_attempt_ = never;
    duration pause_ = 1s;
    instant formed_at_ = never;
    std::uint8_t last_number_ = first_link_number;
};

}  // namespace usersmc::link
