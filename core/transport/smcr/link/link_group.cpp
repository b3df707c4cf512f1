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
    : host_{host},
      id_{id},
      links_{own, protocol},
      demux_{[&host] { host.kick(); }},
      rmbs_{links_, demux_, budget} {
    install_link(std::move(first), links_.is_server() ? add_link_flow::first_link_number : 0, never);
}

link_group::~link_group() {
    for (const auto& link : links_.all()) {
        if (link) link->device->halt();
    }
}

void link_group::start(const address& peer, const group_terms& terms, instant now) {
    // Linux posts 48 receives, and a message that finds none is sent again only after a pause.
    constexpr std::size_t messages_for_kernel = 40;
    if (terms.peer_is_kernel) demux_.lock()->limit_messages(messages_for_kernel);
    if (phase_ == phase::forming) add_link_.start_first(peer, terms, now);
}

instant link_group::advance(instant now) {
    if (phase_ == phase::ending) return advance_ending(now);
    read_llc_messages(now);
    if (const auto breaches = demux_.take_breaches(); breaches.count > 0) host_.complain(to_text(breaches));
    if (flow_.is_running()) time_flow(now);
    // Twice: first to find the links that have failed, then to send what that and the new flow have queued.
    for (slot where = 0; where < slot_count; ++where) tend_link(where, now);
    instant next = rmbs_.sweep(now, phase_ == phase::ended);
    if (!flow_.is_running()) start_next_flow(now);
    add_link_.answer_if_connected();
    for (slot where = 0; where < slot_count; ++where) next = std::min(next, tend_link(where, now));
    next = std::min(next, resume_when_due(now));

    if (phase_ == phase::forming && !flow_.is_running() && now >= add_link_.formed_at())
        phase_ = phase::ready;
    if (phase_ == phase::ended) return never;
    next = std::min(next, dissolve_when_idle(now));
    if (phase_ == phase::ending) return advance_ending(now);
    if (flow_.is_running()) return std::min(next, flow_.deadline());
    if (delete_link_.is_due()) return now;
    return std::min(
        {next, add_link_.next_attempt(), phase_ == phase::forming ? add_link_.formed_at() : never});
}

template <class Message>
bool link_group::dispatch(slot from, const Message& message, instant now) {
    if constexpr (std::is_same_v<Message, llc::unknown>) {
        return message.is_optional();
    } else if constexpr (std::is_same_v<Message, llc::confirm_rkey_continuation>) {
        // It names a fourth link and up, which no group of ours has.
        return true;
    } else if constexpr (std::is_same_v<Message, llc::test_link>) {
        monitor_.handle(from, message);
        return true;
    } else if constexpr (std::is_same_v<Message, llc::delete_link>) {
        delete_link_.handle(from, message, now);
        return true;
    } else if constexpr (std::is_same_v<Message, llc::confirm_rkey> ||
                         std::is_same_v<Message, llc::delete_rkey>) {
        return rkeys_.handle(from, message);
    } else {
        return add_link_.handle(from, message, now);
    }
}

void link_group::read_llc_messages(instant now) {
    for (const demultiplexer::llc_message& raw : demux_.take_llc_messages()) {
        if (!links_[raw.from]) continue;
        const auto decoded = llc::decode({raw.bytes.get(), raw.size});
        if (decoded && std::holds_alternative<llc::confirm_link>(decoded->body))
            links_.set_peers_order(llc::order_of_confirm_link({raw.bytes.get(), raw.size}));
        const auto handle = [&](const auto& message) { return dispatch(raw.from, message, now); };
        if (decoded && std::visit(handle, decoded->body)) continue;
        const std::string cause =
            decoded ? "unexpected LLC message of type " + std::to_string(std::to_integer<int>(raw.bytes[0]))
                    : "malformed LLC message";
        drop_link(raw.from, cause, llc::delete_reason::protocol_breach, now);
    }
}

void link_group::time_flow(instant now) {
    const std::optional<slot> fresh = flow_.fresh();
    // A queue pair that is connecting has a time limit of its own, and knows better what went wrong.
    if (fresh && links_[*fresh]->device->current() == queue_pair::state::connecting) flow_.extend(now);
    if (now < flow_.deadline()) return;
    const bool confirming = flow_.current() == llc_flow::step::confirm;
    fail_link(fresh.value_or(flow_.carrier()),
              confirming ? "CONFIRM LINK did not complete in time" : "no answer to an LLC request", now);
}

void link_group::start_next_flow(instant now) {
    const auto on = links_.carrier();
    if (!on) return;
    if (delete_link_.is_due()) return delete_link_.start(*on, now);
    add_link_.start(*on, now);
    if (!flow_.is_running()) rkeys_.start(*on, now);
}

instant link_group::tend_link(slot where, instant now) {
    if (!links_[where]) return never;
    const std::string failure = monitor_.check(where, now);
    if (failure.empty()) return monitor_.transmit(where, now);
    fail_link(where, failure, now);
    return now;
}

instant link_group::resume_when_due(instant now) {
    if (std::exchange(has_just_held_, false)) resume_at_ = now + time_limit::kernel_failover;
    if (now < resume_at_) return resume_at_;
    demux_.lock()->resume();
    return resume_at_ = never;
}

instant link_group::dissolve_when_idle(instant now) {
    empty_since_ = phase_ == phase::ready && rmbs_.size() == 0 ? std::min(empty_since_, now) : never;
    if (empty_since_ == never) return never;
    // The server goes first, so that it never accepts onto a group that the client is ending.
    const instant expiry = empty_since_ + time_limit::empty_group + (links_.is_server() ? 0s : 10s);
    if (now >= expiry) dissolve({diag::reason::no_active_link, "the group was idle"}, now);
    return expiry;
}

void link_group::dissolve(refusal cause, instant now) {
    if (phase_ >= phase::ending) return;
    const auto on = links_.carrier();
    if (!on) return abandon(std::move(cause));
    links_.send(*on, llc::delete_link{
                         .whole_group = true, .orderly = true, .reason = llc::delete_reason::by_program});
    cause_ = std::move(cause);
    phase_ = phase::ending;
    end_at_ = now + 1s;
}

instant link_group::advance_ending(instant now) {
    const auto on = links_.carrier();
    if (on) tend_link(*on, now);
    if (on && links_[*on] && now < end_at_ && !(links_[*on]->outbox.empty() && demux_.check(*on).drained)) {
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

std::optional<slot> link_group::install_link(std::unique_ptr<queue_pair> device, std::uint8_t number,
                                             instant now) {
    const auto where = links_.free_slot();
    if (!device || !where || rings().pairs().size() > decltype(llc::add_link::rkeys)::capacity) {
        return std::nullopt;
    }
    if (std::string why_not; !rmbs_.rings().add_link(*where, *device, why_not)) {
        host_.complain("no second link: " + why_not);
        return std::nullopt;
    }
    demux_.plug(*where, *device);
    links_[*where].emplace(link_record{
        .device = std::move(device), .number = number, .user_id = id_ + ++links_made_, .last_heard = now});
    return where;
}

void link_group::activate_link(slot where, instant now) {
    link_record& link = *links_[where];
    link.last_heard = now;
    link.active = true;
    rmbs_.refresh_routes();
    demux_.lock()->activate(where);
    host_.on_link(link_event::activated, link, {});
}

void link_group::fail_link(slot where, std::string_view cause, instant now) {
    if (links_[where]) drop_link(where, cause, llc::delete_reason::path_lost, now);
}

void link_group::drop_link(slot where, std::string_view cause, llc::delete_reason reason, instant now) {
    const bool surplus = reason == llc::delete_reason::asymmetric_surplus;
    const std::uint8_t number = links_[where]->number;
    const bool worked = links_[where]->active;
    remove_link(where, surplus ? link_event::removed : link_event::failed, cause);
    const auto on = links_.carrier();
    if (!on) return;
    delete_link_.announce(*on, number, reason);
    if (links_.is_server() && !surplus) add_link_.replace_link(worked, now);
}

void link_group::remove_link(slot where, link_event how, std::string_view cause) {
    demux_.unplug(where, terms().peer_is_kernel);
    has_just_held_ = terms().peer_is_kernel;
    rmbs_.rings().remove_link(where);
    rmbs_.peer_rmbs().remove_link(where);
    const link_record gone = std::move(*links_[where]);
    links_[where].reset();
    host_.on_link(how, gone, cause);

    add_link_.forget_link(where);
    if (flow_.involves(where)) {
        const std::optional<slot> fresh = flow_.fresh();
        flow_.end();
        if (fresh && links_[*fresh])
            remove_link(*fresh, link_event::removed, "the link that was adding it failed");
    }
    if (!links_.carrier()) {
        const bool connected = gone.device->current() == queue_pair::state::ready;
        const diag::reason unformed =
            connected ? diag::reason::confirm_link_timeout : gone.device->problem_reason();
        abandon({gone.active ? diag::reason::no_active_link : unformed, std::string{cause}});
    }
}

rmb_element* link_group::take_element(std::optional<slot> where, refusal& why_not) {
    if (phase_ >= phase::ending) {
        why_not = cause_;
        return nullptr;
    }
    const slot on = where ? *where : links_.least_used();
    rmb_element* place = rmbs_.take(on, host_.random(), why_not);
    if (place != nullptr) ++links_[on]->connections;
    return place;
}

link_group::element_state link_group::state_of(rmb_element& place, refusal& why_not) {
    if (phase_ < phase::ending) return place.current(why_not);
    why_not = cause_;
    return element_state::failed;
}

void link_group::release(rmb_element& place, instant now) {
    place.release(now);
    // An Accept with no Confirm may mean that the client no longer has this group.
    const auto on = place.unanswered_on();
    if (on && phase_ == phase::ready && links_[*on]) monitor_.test(*on, now);
}

}  // namespace usersmc::link
