#pragma once
#include <deque>
#include <string_view>

#include "core/transport/smcr/link/buffers.hpp"
#include "core/wire/llc.hpp"

namespace usersmc::link {

using diag::group_type;
/// A link ends in one of two ways: it has `failed`, or it is `removed` in good order.
enum class link_event : std::uint8_t { activated, failed, removed };

/// The time limits of LLC, close to Linux's.
namespace patience {
inline constexpr duration reply = 4s;
inline constexpr duration first_add_link = 2s;
inline constexpr duration silence = 30s;
inline constexpr duration empty_group = 600s;
inline constexpr duration spare_rings = 10s;
/// For the peer's word that it has left a connection that we have.
inline constexpr duration peer_close = 60s;
/// After a failover Linux sends again from an earlier cursor. If it hears before then that we have read on
/// into the ring's next lap, it writes past the ring's end, which breaks the link that was left.
inline constexpr duration kernel_failover = 300ms;
}  // namespace patience

struct link_record {
    std::unique_ptr<queue_pair> device;
    address peer;
    /// The server's choice; 0 until the client hears it.
    std::uint8_t number = 0;
    std::uint32_t user_id = 0;
    std::uint32_t peer_user_id = 0;
    bool active = false;
    std::size_t connections = 0;
    instant last_heard{};
    instant test_deadline = never;
    std::deque<std::vector<std::byte>> outbox;
};

/// What a link group needs of its surroundings.
class group_host {
public:
    /// A queue pair for another link: on the port of `beside`, or on the best other one. Null if there is
    /// none.
    virtual std::unique_ptr<queue_pair> open_link(const queue_pair& beside, bool same_port) = 0;
    /// Has the control thread call link_group::advance soon. From any thread, under the group's lock.
    virtual void kick() noexcept = 0;
    virtual void on_link(link_event event, const link_record& link, std::string_view detail) = 0;
    /// Something went wrong that removed no link.
    virtual void complain(std::string_view what) = 0;
    /// The GIDs of the ports that links of this group could use.
    virtual wire::bounded_list<wire::gid, 8> own_gids() = 0;
    virtual std::uint32_t random() = 0;

protected:
    ~group_host() = default;
};

/// What the two ends agreed at first contact.
struct group_terms {
    std::uint8_t max_links = 2;
    std::uint8_t max_connections = 255;
    bool direct = true;
    bool peer_is_kernel = false;
    /// On a v2 server: the client's GIDs.
    wire::bounded_list<wire::gid, 8> client_gids;
};

/// One end's link and RMB element, as an Accept or a Confirm gives them.
struct element {
    address link;
    memory_key buffer;
    std::size_t offset = 0;
    std::size_t size = 0;
    std::uint32_t token = 0;
};

/// A connection's place in a link group.
class rmb_element {
public:
    rmb_element(demultiplexer& demux, std::uint32_t token, ring_pair& rings) noexcept
        : line{demux, token, rings.send.bytes(), rings.receive.bytes()}, rings_{rings} {}
    smc_connection line;

private:
    friend class link_group;
    ring_pair& rings_;
    std::shared_ptr<peer_buffer> target_;
    std::size_t target_offset_ = 0;
    /// The peer may have learnt where it can write.
    bool disclosed_ = false;
    instant released_ = never;
};

/// The links, rings and connections shared with one peer, and the LLC flows that manage them. Control thread
/// only, but for `demux` and the RMB elements' connections. Call `advance` after anything else.
class link_group {
public:
    enum class phase : std::uint8_t { forming, ready, ending, ended };
    enum class element_state : std::uint8_t { waiting, ready, failed };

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
    void abandon(refusal cause);
    void fail_link(slot where, std::string_view cause, instant now);
    /// A port has come up, so another link may be possible.
    void ports_changed(instant now);

    /// On link `where`, or else on the least used one. Null, with `why_not`, on failure.
    rmb_element* take_element(std::optional<slot> where, refusal& why_not);
    /// Ready once the peer knows the RMB element's keys.
    element_state state_of(rmb_element& place, refusal& why_not);
    /// For our Accept or Confirm. The RMB element is ready.
    element disclose(rmb_element& place);
    bool bind(rmb_element& place, const element& theirs, refusal& why_not);
    /// The RMB element lives on until the peer has left it too.
    void release(rmb_element& place, instant now);

    [[nodiscard]] demultiplexer& demux() noexcept { return demux_; }
    [[nodiscard]] phase current() const noexcept { return phase_; }
    /// Why it has ended.
    [[nodiscard]] const refusal& cause() const noexcept { return cause_; }
    [[nodiscard]] role own_role() const noexcept { return role_; }
    [[nodiscard]] wire::version protocol() const noexcept { return protocol_; }
    [[nodiscard]] const group_terms& terms() const noexcept { return terms_; }
    [[nodiscard]] group_type type() const noexcept;
    [[nodiscard]] std::size_t connections() const noexcept;
    [[nodiscard]] bool is_full() const noexcept { return elements_.size() >= terms_.max_connections; }
    [[nodiscard]] const std::array<std::optional<link_record>, slot_count>& links() const noexcept {
        return links_;
    }
    [[nodiscard]] std::optional<slot> find_link(const address& peer) const noexcept;
    [[nodiscard]] const ring_pool& rings() const noexcept { return rings_; }

private:
    /// The one exchange that this end is in the middle of.
    struct flow {
        enum class step : std::uint8_t {
            connection,
            add_reply,
            add_keys,
            confirm,
            delete_reply,
            rkey_reply,
            retire_reply
        };
        step awaits;
        slot carrier = 0;
        instant deadline;
        /// The link being brought up.
        std::optional<slot> fresh;
        /// v1: our keys for it that are still to be sent.
        std::deque<llc::rkey_pair> unsent_keys;
        std::vector<ring_pair*> subjects;
    };

    // link_group.cpp: links and their health.
    [[nodiscard]] std::optional<slot> carrier() const noexcept;
    [[nodiscard]] std::size_t active_links() const noexcept;
    [[nodiscard]] bool awaits(flow::step step, slot from) const noexcept;
    void begin_flow(flow::step step, slot on, instant now);
    void send(slot where, const llc::message& message);
    void read_llc_messages(instant now);
    instant tend_link(slot where, instant now);
    void test_link(slot where, instant now);
    void remove_link(slot where, link_event how, std::string_view cause);
    void start_next_flow(instant now);
    void give_up_flow(instant now);
    instant advance_ending(instant now);
    instant resume_when_due(instant now);

    // Each `handle` returns false for a message that has no place here.
    bool handle(slot from, const llc::test_link& message, instant now);
    bool handle(slot from, const llc::unknown& message, instant now);

    // add_link.cpp: CONFIRM LINK and ADD LINK.
    bool handle(slot from, const llc::confirm_link& message, instant now);
    bool handle(slot from, const llc::add_link& message, instant now);
    bool handle(slot from, const llc::add_link_continuation& message, instant now);
    bool handle(slot from, const llc::request_add_link& message, instant now);
    std::optional<slot> plug(std::unique_ptr<queue_pair> device, std::uint8_t number, instant now);
    void send_confirm_link(slot where);
    void propose_link(slot base, instant now);
    void answer_proposal(slot base, const llc::add_link& request, instant now);
    void accept_link();
    void send_add_link(llc::add_link message);
    void send_more_keys();
    void learn_keys(std::span<const llc::rkey_pair> pairs);
    void confirm_fresh_link(instant now);
    void request_link(slot on);

    // delete_link.cpp.
    bool handle(slot from, const llc::delete_link& message, instant now);
    void drop_link(slot where, std::string_view cause, llc::delete_reason reason, instant now);

    // rmb_elements.cpp: RMB elements, CONFIRM RKEY and DELETE RKEY.
    bool handle(slot from, const llc::confirm_rkey& message, instant now);
    bool handle(slot from, const llc::confirm_rkey_continuation& message, instant now);
    bool handle(slot from, const llc::delete_rkey& message, instant now);
    void start_rkey_flow(slot on, instant now);
    void refresh_routes(rmb_element& place);
    instant sweep_elements(instant now);
    instant sweep_rings(instant now);
    [[nodiscard]] std::optional<slot> slot_of(std::uint8_t link_number) const noexcept;

    group_host& host_;
    role role_;
    wire::version protocol_;
    std::uint32_t id_;
    group_terms terms_;
    phase phase_ = phase::forming;
    refusal cause_;
    // In this order: rings are deregistered before their links go.
    std::array<std::optional<link_record>, slot_count> links_;
    ring_pool rings_;
    peer_buffers peer_buffers_;
    demultiplexer demux_;
    std::list<rmb_element> elements_;

    std::optional<flow> flow_;
    /// Server: deletions that the client has not been told of.
    std::deque<llc::delete_link> owed_deletions_;
    /// Client: a proposed link, waiting for our own flow to end.
    std::optional<std::pair<slot, llc::add_link>> proposal_;
    /// Server: when to try for another link.
    instant add_at_ = never;
    duration add_pause_ = 1s;
    std::uint8_t last_number_ = 0;
    std::uint8_t links_made_ = 0;
    /// When a forming group is ready, if no flow is under way; when an ending one has ended.
    instant phase_deadline_ = never;
    instant empty_since_ = never;
    /// When the connections that a failover has held may post again; the next `advance` sets it.
    instant resume_at_ = never;
    bool has_just_held_ = false;
};

}  // namespace usersmc::link
