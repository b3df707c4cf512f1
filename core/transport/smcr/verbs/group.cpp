#include "core/transport/smcr/verbs/group.hpp"

#include "base/random.hpp"
#include "base/sys.hpp"
#include "core/diag/log.hpp"

namespace usersmc::verbs {
namespace {

constinit diag::rate_limiter complaints;

}  // namespace

group::group(reactor& loop, group_owner& owner, ports& devices, const group_key& key, netns::usable_port port,
             const wire::gid& peer_gid, link_style style)
    : owner_{owner},
      ports_{devices},
      key_{key},
      plan_{key.net, key.side, style, [this] { kick(); }, target_},
      id_{diag::new_link_group_id()},
      first_port_{std::move(port)},
      first_peer_gid_{peer_gid},
      status_{.net = key.net,
              .id = id_,
              .fabric = diag::mode::smcr,
              .side = key.side,
              .type = diag::group_type::none,
              .smc_version = static_cast<std::uint8_t>(key.protocol),
              .vlan = first_port_.vlan,
              .pnet_id = std::string_view{first_port_.pnet_id},
              .eid = key.eid.text()},
      deadline_{loop, [this] { advance(); }} {}

group::~group() {
    ports_.takers().remove(target_);
}

std::shared_ptr<group> group::open(reactor& loop, group_owner& owner, ports& devices, const group_key& key,
                                   const netns::usable_port& port, const wire::gid& peer_gid,
                                   link_style style, link::refusal& why_not) {
    std::shared_ptr<group> made{new group{loop, owner, devices, key, port, peer_gid, style}};
    auto first = devices.open_link(made->plan_, port, why_not);
    if (!first) {
        why_not.detail.insert(0, port.port.label() + ": ");
        return nullptr;
    }
    made->report_.emplace(made->status_);
    link::group_host& host = *made;
    made->engine_.emplace(host, devices.budget(), key.side, key.protocol, made->id_, std::move(first));
    made->target_.demux = &made->engine_->demux();
    devices.takers().add(made->target_);
    return made;
}

bool group::serves(const netns::usable_port& port, const wire::gid& peer_gid, link_style style) const {
    if (style != plan_.style || port.port.kind != first_port_.port.kind) return false;
    if (port.pnet_id != first_port_.pnet_id || port.vlan != first_port_.vlan) return false;
    const auto reaches = [&](const auto& link) { return link && link->peer.gid == peer_gid; };
    return peer_gid == first_peer_gid_ ||
           std::any_of(engine_->links().begin(), engine_->links().end(), reaches);
}

std::shared_ptr<link::smc_connection> group::lease(link::rmb_element& place) {
    kick();
    return {&place.line, [self = shared_from_this(), &place](link::smc_connection* /*line*/) {
                self->engine_->release(place, clock_now());
                // The fabric no longer serves a group that has ended, but its rings must go.
                if (self->engine_->current() == phase::ended) self->engine_->advance(clock_now());
            }};
}

void group::describe_peer(const clc::first_contact_extension& peer) {
    status_.peer_host = peer.host_name.text();
    status_.peer_os = static_cast<std::uint8_t>(peer.os);
    status_.peer_release = peer.release;
}

void group::check_ports(bool gained) {
    const instant now = clock_now();
    for (link::slot where = 0; where < link::slot_count; ++where) {
        const auto& link = engine_->links()[where];
        if (!link) continue;
        const std::string_view fault = ports_.fault_of(key_.net, link->device->port());
        if (!fault.empty()) engine_->fail_link(where, fault, now);
    }
    if (gained) engine_->ports_changed(now);
    kick();
}

void group::kick() noexcept {
    if (!kicked_.exchange(true)) owner_.wake();
}

void group::serve_kick() {
    if (kicked_.exchange(false)) advance();
}

void group::advance() {
    const auto keep = shared_from_this();
    if (engine_->current() == phase::ending) engine_->demux().tend(false, true);
    deadline_.expire_at(engine_->advance(clock_now()));
    report();
    owner_.on_progress(*this);
}

void group::shut_down() {
    const instant limit = clock_now() + 20ms;
    engine_->dissolve({diag::reason::no_active_link, "the process is leaving SMC"}, clock_now());
    for (engine_->advance(clock_now()); engine_->current() != phase::ended && clock_now() < limit;) {
        const timespec pause = to_timespec(50us);
        sys::call(SYS_nanosleep, &pause, nullptr);
        engine_->demux().tend(false, true);
        engine_->advance(clock_now());
    }
}

std::unique_ptr<link::queue_pair> group::open_link(const link::queue_pair& beside, bool same_port) {
    const auto port = same_port ? beside.port() : ports_.alternate_to(key_.net, beside.port());
    if (!port) return nullptr;
    link::refusal why_not;
    auto opened = ports_.open_link(plan_, *port, why_not);
    if (!opened) complain("no second link on " + port->port.label() + ": " + why_not.detail);
    return opened;
}

wire::bounded_list<wire::gid, 8> group::own_gids() {
    return ports_.gids_beside(key_.net, first_port_);
}

std::uint32_t group::random() {
    return static_cast<std::uint32_t>(random_word());
}

void group::complain(std::string_view what) {
    diag::log(complaints, diag::level::warn, "link_state", key_.net, "link group ", hex{id_, 8}, ": ", what);
}

diag::link_status group::status_of(const link::link_record& link) const {
    const netns::usable_port& port = link.device->port();
    return {.net = key_.net,
            .link_group = id_,
            .uid = link.user_id,
            .peer_uid = link.peer_user_id,
            .connections = static_cast<std::uint32_t>(link.connections),
            .port = port.port.number,
            .number = link.number,
            .state = link.active ? diag::link_state::active : diag::link_state::activating,
            .gid = link.device->local().gid,
            .peer_gid = link.peer.gid,
            .ib_device = std::string_view{port.port.device},
            .net_device = std::string_view{port.gid.interface_name},
            .path = link.device->path()};
}

// A link is reported from when it works, so that a proposal that the peer turns down leaves no trace.
void group::on_link(link::link_event event, const link::link_record& link, std::string_view detail) {
    if (event == link::link_event::activated) {
        link_reports_.try_emplace(link.user_id, status_of(link));
        return;
    }
    const auto reported = link_reports_.find(link.user_id);
    if (event == link::link_event::failed) {
        if (reported == link_reports_.end()) return complain("a new link failed: " + std::string{detail});
        reported->second.went_down(detail);
    }
    if (reported != link_reports_.end()) link_reports_.erase(reported);
}

void group::report() {
    if (engine_->current() == phase::ended) return report_.reset();
    for (const auto& link : engine_->links()) {
        if (link && link->active) link_reports_.at(link->user_id).update(status_of(*link));
    }
    status_.type = engine_->type();
    status_.direct = engine_->terms().direct ? 1 : 0;
    status_.send_bytes = status_.receive_bytes = 0;
    for (const link::ring_pair& pair : engine_->rings().pairs()) {
        status_.send_bytes += pair.send.bytes().size();
        status_.receive_bytes += pair.receive.bytes().size();
    }
    report_->update(status_);
}

}  // namespace usersmc::verbs
