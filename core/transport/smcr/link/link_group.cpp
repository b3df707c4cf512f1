#include "core/transport/smcr/link/link_group.hpp"

namespace usersmc::link {
namespace {

std::string to_text(cdc::cursor place) {
    return std::to_string(place.wrap) + "+" + std::to_string(place.offset);
}

std::string to_text(const demultiplexer::breaches& found) {
    const cdc::message& last = found.last;
    return "a bad CDC message ended the lanes of " + std::to_string(found.count) + " connection(s): number " +
           std::to_string(last.sequence) +
           (last.failover_validation
                ? ", which a failover validation names, never came"
                : " has producer " + to_text(last.producer) + " and consumer " + to_text(last.consumer));
}

}  // namespace

link_group::link_group(group_host& host, memory_budget& budget, role own, wire::version protocol,
                       std::uint32_t id, std::unique_ptr<queue_pair> first)
    : host_{host}, role_{own}, protocol_{protocol}, id_{id}, rings_{budget}, demux_{[&host] {
          host.kick();
      }} {
    plug(std::move(first), role_ == role::server ? ++last_number_ : 0, never);
}

link_group::~link_group() {
    for (auto& link : links_) {
        if (link) link->device->halt();
    }
}

void link_group::start(const address& peer, const group_terms& terms, instant now) {
    if (phase_ != phase::forming) return;
    terms_ = terms;
    links_[0]->peer = peer;
    links_[0]->device->connect(peer, role_);
    begin_flow(flow::step::confirm, 0, now);
    flow_->fresh = 0;
    if (role_ == role::server) send_confirm_link(0);
}

instant link_group::advance(instant now) {
    if (phase_ == phase::ending) return advance_ending(now);
    read_llc_messages(now);
    if (const auto breaches = demux_.take_breaches(); breaches.count > 0) host_.complain(to_text(breaches));
    // A queue pair that is connecting has a time limit of its own, and knows better what went wrong.
    if (flow_ && flow_->fresh && links_[*flow_->fresh]->device->current() == queue_pair::state::connecting) {
        flow_->deadline = now + patience::reply;
    }
    if (flow_ && now >= flow_->deadline) give_up_flow(now);
    // Twice: first to find the links that have failed, then to send what that and the new flow have queued.
    for (slot where = 0; where < slot_count; ++where) tend_link(where, now);
    instant next = sweep_elements(now);
    next = std::min(next, sweep_rings(now));
    if (!flow_) start_next_flow(now);
    if (flow_ && flow_->awaits == flow::step::connection) accept_link();
    for (slot where = 0; where < slot_count; ++where) next = std::min(next, tend_link(where, now));
    next = std::min(next, resume_when_due(now));

    if (phase_ == phase::forming && !flow_ && now >= phase_deadline_) phase_ = phase::ready;
    if (phase_ == phase::ended) return never;
    empty_since_ = phase_ == phase::ready && elements_.empty() ? std::min(empty_since_, now) : never;
    if (empty_since_ != never) {
        // The server goes first, so that it never accepts onto a group that the client is ending.
        const instant expiry = empty_since_ + patience::empty_group + (role_ == role::client ? 10s : 0s);
        if (now >= expiry) dissolve({diag::reason::no_active_link, "the group was idle"}, now);
        next = std::min(next, expiry);
    }
    if (phase_ == phase::ending) return advance_ending(now);
    if (flow_) return std::min(next, flow_->deadline);
    if (!owed_deletions_.empty()) return now;
    return std::min({next, add_at_, phase_ == phase::forming ? phase_deadline_ : never});
}

instant link_group::resume_when_due(instant now) {
    if (std::exchange(has_just_held_, false)) resume_at_ = now + patience::kernel_failover;
    if (now < resume_at_) return resume_at_;
    demux_.resume();
    return resume_at_ = never;
}

void link_group::dissolve(refusal cause, instant now) {
    if (phase_ >= phase::ending) return;
    const auto on = carrier();
    if (!on) return abandon(std::move(cause));
    send(*on,
         llc::delete_link{.whole_group = true, .orderly = true, .reason = llc::delete_reason::by_program});
    cause_ = std::move(cause);
    phase_ = phase::ending;
    phase_deadline_ = now + 1s;
}

instant link_group::advance_ending(instant now) {
    const auto on = carrier();
    if (on) tend_link(*on, now);
    if (on && links_[*on] && now < phase_deadline_ &&
        !(links_[*on]->outbox.empty() && demux_.check(*on).drained)) {
        return now + 1ms;
    }
    abandon(cause_);
    return never;
}

void link_group::abandon(refusal cause) {
    if (phase_ == phase::ended) return;
    cause_ = std::move(cause);
    phase_ = phase::ended;
    for (slot where = 0; where < slot_count; ++where) {
        if (links_[where]) remove_link(where, link_event::removed, cause_.detail);
    }
}

void link_group::fail_link(slot where, std::string_view cause, instant now) {
    if (links_[where]) drop_link(where, cause, llc::delete_reason::path_lost, now);
}

void link_group::ports_changed(instant now) {
    const auto on = carrier();
    if (!on || type() == group_type::symmetric || terms_.max_links < 2) return;
    if (role_ == role::client) return request_link(*on);
    add_at_ = now;
    add_pause_ = 1s;
}

void link_group::remove_link(slot where, link_event how, std::string_view cause) {
    demux_.unplug(where, terms_.peer_is_kernel);
    has_just_held_ = terms_.peer_is_kernel;
    rings_.remove_link(where);
    peer_buffers_.remove_link(where);
    const link_record gone = std::move(*links_[where]);
    links_[where].reset();
    host_.on_link(how, gone, cause);

    if (proposal_ && proposal_->first == where) proposal_.reset();
    if (flow_ && (flow_->carrier == where || flow_->fresh == where)) {
        const std::optional<slot> fresh = flow_->fresh;
        flow_.reset();
        if (fresh && links_[*fresh])
            remove_link(*fresh, link_event::removed, "the link that was adding it failed");
    }
    if (!carrier()) {
        const bool connected = gone.device->current() == queue_pair::state::ready;
        const diag::reason unformed =
            connected ? diag::reason::confirm_link_timeout : gone.device->problem_reason();
        abandon({gone.active ? diag::reason::no_active_link : unformed, std::string{cause}});
    }
}

void link_group::read_llc_messages(instant now) {
    for (const demultiplexer::llc_message& llc_message : demux_.take_llc_messages()) {
        if (!links_[llc_message.from]) continue;
        const auto decoded = llc::decode({llc_message.bytes.get(), llc_message.size});
        const auto handle_it = [&](const auto& message) { return handle(llc_message.from, message, now); };
        if (decoded && std::visit(handle_it, decoded->body)) continue;
        const std::string cause = decoded ? "unexpected LLC message of type " +
                                                std::to_string(std::to_integer<int>(llc_message.bytes[0]))
                                          : "malformed LLC message";
        drop_link(llc_message.from, cause, llc::delete_reason::protocol_breach, now);
    }
}

void link_group::send(slot where, const llc::message& message) {
    std::vector<std::byte> bytes(llc::max_size);
    bytes.resize(llc::encode(message, protocol_, bytes));
    if (!bytes.empty()) links_[where]->outbox.push_back(std::move(bytes));
}

instant link_group::tend_link(slot where, instant now) {
    if (!links_[where]) return never;
    link_record& link = *links_[where];
    const demultiplexer::link_status status = demux_.check(where);
    link.connections = status.connections;
    if (status.heard) link.last_heard = now;
    constexpr std::size_t most_unsent = 256;
    std::string failure = status.failure != nullptr ? status.failure : "";
    if (link.device->current() == queue_pair::state::failed) failure = link.device->problem();
    if (now >= link.test_deadline) failure = "no answer to TEST LINK";
    if (link.outbox.size() > most_unsent) failure = "the peer takes no LLC messages";
    if (!failure.empty()) {
        fail_link(where, failure, now);
        return now;
    }
    if (link.device->current() != queue_pair::state::ready) return never;

    if (link.active && now >= link.last_heard + patience::silence) test_link(where, now);
    while (!link.outbox.empty() && demux_.send_llc(where, link.outbox.front()) == post_result::posted) {
        link.outbox.pop_front();
    }
    if (!link.outbox.empty()) return now + 2ms;
    if (link.test_deadline != never) return link.test_deadline;
    return link.active ? link.last_heard + patience::silence : never;
}

void link_group::test_link(slot where, instant now) {
    if (links_[where]->test_deadline != never) return;
    send(where, llc::test_link{});
    links_[where]->test_deadline = now + patience::reply;
}

bool link_group::handle(slot from, const llc::test_link& message, instant /*now*/) {
    if (message.reply) {
        links_[from]->test_deadline = never;
    } else {
        send(from, llc::test_link{.reply = true, .user_data = message.user_data});
    }
    return true;
}

bool link_group::handle(slot /*from*/, const llc::unknown& message, instant /*now*/) {
    return message.is_optional();
}

void link_group::start_next_flow(instant now) {
    const auto on = carrier();
    if (!on) return;
    if (!owed_deletions_.empty()) {
        send(*on, owed_deletions_.front());
        owed_deletions_.pop_front();
        return begin_flow(flow::step::delete_reply, *on, now);
    }
    if (const auto request = std::exchange(proposal_, std::nullopt)) {
        answer_proposal(request->first, request->second, now);
    } else if (now >= add_at_) {
        propose_link(*on, now);
    }
    if (!flow_) start_rkey_flow(*on, now);
}

void link_group::begin_flow(flow::step step, slot on, instant now) {
    flow_.emplace(flow{step, on, now + patience::reply});
}

bool link_group::awaits(flow::step step, slot from) const noexcept {
    return flow_ && flow_->awaits == step &&
           (step == flow::step::confirm ? flow_->fresh : flow_->carrier) == from;
}

void link_group::give_up_flow(instant now) {
    const bool confirming = flow_->awaits == flow::step::confirm;
    fail_link(flow_->fresh.value_or(flow_->carrier),
              confirming ? "CONFIRM LINK did not complete in time" : "no answer to an LLC request", now);
}

std::optional<slot> link_group::carrier() const noexcept {
    for (slot where = 0; where < slot_count; ++where) {
        if (links_[where] && links_[where]->active) return where;
    }
    return std::nullopt;
}

std::size_t link_group::active_links() const noexcept {
    return static_cast<std::size_t>(
        std::count_if(links_.begin(), links_.end(), [](const auto& link) { return link && link->active; }));
}

group_type link_group::type() const noexcept {
    const auto first = carrier();
    if (!first) return group_type::none;
    group_type found = group_type::single;
    for (slot where = *first + 1; where < slot_count; ++where) {
        if (!links_[where] || !links_[where]->active) continue;
        if (links_[where]->device->port().port.is(links_[*first]->device->port().port)) {
            found = group_type::asymmetric_local;
        } else if (links_[where]->peer.gid == links_[*first]->peer.gid) {
            found = group_type::asymmetric_peer;
        } else {
            return group_type::symmetric;
        }
    }
    return found;
}

std::optional<slot> link_group::find_link(const address& peer) const noexcept {
    for (slot where = 0; where < slot_count; ++where) {
        const auto& link = links_[where];
        if (link && link->peer.queue_pair == peer.queue_pair && link->peer.gid == peer.gid) return where;
    }
    return std::nullopt;
}

std::optional<slot> link_group::slot_of(std::uint8_t link_number) const noexcept {
    for (slot where = 0; where < slot_count; ++where) {
        if (links_[where] && links_[where]->number == link_number) return where;
    }
    return std::nullopt;
}

}  // namespace usersmc::link
