// The manager's client side.
#include "core/transport/smcr/cm/manager.hpp"
#include "core/transport/smcr/cm/request.hpp"

namespace usersmc::cm {
namespace {

constexpr duration resolve_limit = 2s;

}  // namespace

std::unique_ptr<session> manager::connect(link_end end, const invitation& ticket, instant now) {
    now_ = now;
    std::unique_ptr<session> link = enrol(std::move(end), now + connect_limit);
    link->ticket_ = ticket;
    link->step_ = step::resolve_address;
    if (check(*link, cm_.create(link->id_))) {
        check(*link, cm_.resolve_address(link->id_, link->end_.address, ticket.listener, resolve_limit));
    }
    return link;
}

void manager::resolve_route(session& link) {
    if (const std::string device = cm_.binding_of(link.id_).device; device != link.end_.device) {
        return fail(link, {.why = diag::reason::cm_addr_error,
                           .status = -ENODEV,
                           .cause = "the address resolves to " + device});
    }
    link.step_ = step::resolve_route;
    const auto records = link.end_.is_infiniband ? cm_.path_records(link.id_) : std::vector<std::byte>{};
    if (records.empty()) {
        check(link, cm_.resolve_route(link.id_, resolve_limit));
        return;
    }
    path_outcome outcome = choose_path(records);
    if (!outcome.choice) {
        return fail(
            link,
            {.why = diag::reason::cm_route_error, .status = -EINVAL, .cause = std::move(outcome.problem)});
    }
    link.path_ = *outcome.choice;
    link.path_text_ = to_text(link.path_);
    check(link, cm_.set_path(link.id_, link.path_.management));
}

void manager::on_progress(session& link, rdma_cm_event_type type) {
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED && link.step_ == step::resolve_address)
        return resolve_route(link);
    if (type == RDMA_CM_EVENT_ROUTE_RESOLVED && link.step_ == step::resolve_route) {
        link.step_ = step::connect;
        check(link, cm_.connect(link.id_, link.end_.pair,
                                request{link.ticket_.token, link.path_.inbound}.encode()));
        return;
    }
    if (type == RDMA_CM_EVENT_CONNECT_RESPONSE && link.step_ == step::connect) {
        if (link.end_.is_infiniband && link.path_text_.empty()) {
            link.path_text_ = "out=" + std::to_string(cm_.return_path_of(link.id_).destination) + " (kernel)";
        }
        if (!check(link, cm_.make_ready(link.id_, link.end_.pair, link.path_.outbound))) return;
        if (!check(link, cm_.establish(link.id_))) return;
    } else if (type != RDMA_CM_EVENT_ESTABLISHED ||
               (link.step_ != step::connect && link.step_ != step::accept)) {
        return;
    }
    link.step_ = step::established;
    link.deadline_ = never;
    link.end_.changed();
}

}  // namespace usersmc::cm
