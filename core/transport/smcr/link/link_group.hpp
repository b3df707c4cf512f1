#pragma once
#include "core/transport/smcr/link/add_link_flow.hpp"
#include "core/transport/smcr/link/delete_link_flow.hpp"
#include "core/transport/smcr/link/link_monitor.hpp"
#include "core/transport/smcr/link/rkey_flow.hpp"

namespace usersmc::link {

/// The links, rings and connections shared with one peer. It keeps the group's phase, adds and removes links,
/// and gives the LLC flows their turns and their messages. Control thread only, but for `demux` and the RMB
/// elements' connections. Call `advance` after anything else.
class link_group final : private link_owner {
public:
    enum class phase : std::uint8_t { forming, ready, ending, ended };
    using element_state = rmb_element::state;

    link_group(group_host& host, memory_budget& budget, role own, wire::version protocol, std::uint32_t id,
               std::unique_ptr<queue_pair> first);
    /// No RMB element may be in use.
    ~link_group();

    /// Connects the first link, once the peer's end of it is known.
    void start(const address& peer, const group_terms& terms, instant now);
    /// Does all that is due, and returns when to call again, unless kicked sooner.
    instant advance(instant now);
    /// Tells the peer, and ends once that is on its way.
    void dissolve(refusal cause, instant now);
    /// Ends at once, without a word.
    void abandon(refusal cause) override;
    void fail_link(slot where, std::string_view cause, instant now);
    /// A port has come up, so another link may be possible.
    void ports_changed(instant now) { add_link_.ask_for_link(now); }

    /// On link `where`, or else on the least used one. Null, with `why_not`, on failure.
    rmb_element* take_element(std::optional<slot> where, refusal& why_not);
    /// Ready once the peer knows the RMB element's keys.
    element_state state_of(rmb_element& place, refusal& why_not);
    /// For our Accept or Confirm. The RMB element is ready.
    element disclose(rmb_element& place) { return place.disclose(); }
    bool bind(rmb_element& place, const element& theirs, refusal& why_not) {
        return rmbs_.bind(place, theirs, terms().peer_is_kernel, why_not);
    }
    /// The RMB element lives on until the peer has left it too.
    void release(rmb_element& place, instant now);

    [[nodiscard]] demultiplexer& demux() noexcept { return demux_; }
    [[nodiscard]] phase current() const noexcept { return phase_; }
    /// Why it has ended.
    [[nodiscard]] const refusal& cause() const noexcept { return cause_; }
    [[nodiscard]] const group_terms& terms() const noexcept { return add_link_.terms(); }
    [[nodiscard]] group_type type() const noexcept { return links_.type(); }
    [[nodiscard]] bool is_full() const noexcept { return rmbs_.size() >= terms().max_connections; }
    [[nodiscard]] const link_table::slots& links() const noexcept { return links_.all(); }
    [[nodiscard]] std::optional<slot> find_link(const address& peer) const noexcept {
        return links_.find(peer);
    }
    [[nodiscard]] const ring_pool& rings() const noexcept { return rmbs_.rings(); }

private:
    std::optional<slot> install_link(std::unique_ptr<queue_pair> device, std::uint8_t number,
                                     instant now) override;
    void activate_link(slot where, instant now) override;
    void remove_link(slot where, link_event how, std::string_view cause) override;
    void drop_link(slot where, std::string_view cause, llc::delete_reason reason, instant now) override;

    void read_llc_messages(instant now);
    /// False for a message that has no place here.
    template <class Message>
    bool dispatch(slot from, const Message& message, instant now);
    void time_flow(instant now);
    void start_next_flow(instant now);
    instant tend_link(slot where, instant now);
    instant resume_when_due(instant now);
    instant dissolve_when_idle(instant now);
    instant advance_ending(instant now);

    group_host& host_;
    std::uint32_t id_;
    std::uint8_t links_made_ = 0;
    phase phase_ = phase::forming;
    refusal cause_;
    // In this order: rings are deregistered before their links go.
    link_table links_;
    demultiplexer demux_;
    rmb_table rmbs_;

    llc_flow flow_;
    link_monitor monitor_{links_, demux_};
    add_link_flow add_link_{*this, host_, links_, flow_, rmbs_};
    delete_link_flow delete_link_{*this, links_, flow_};
    rkey_flow rkeys_{links_, flow_, rmbs_};

    /// When an ending group has ended, whether the peer has been told or not.
    instant end_at_ = never;
    instant empty_since_ = never;
    /// When the connections that a failover has held may post again; the next `advance` sets it.
    instant resume_at_ = never;
    bool has_just_held_ = false;
};

}  // namespace usersmc::link
