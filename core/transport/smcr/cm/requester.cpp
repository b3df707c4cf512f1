#include "core/transport/smcr/cm/requester.hpp"

#include "core/transport/smcr/cm/request.hpp"

namespace usersmc::cm {
namespace {

constexpr duration resolve_limit = 2s;

}  // namespace

requester::requester(event_channel& channel, link_end end, const invitation& ticket)
    : session{channel, std::move(end), step::resolve_address, connect_limit} {
    ticket_ = ticket;
    if (check(channel_.cm.create(id_, end_.traffic_class))) {
        check(channel_.cm.resolve_address(id_, end_.address, ticket.listener, resolve_limit));
    }
}

void requester::on_progress(rdma_cm_event_type type) {
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED && step_ == step::resolve_address) {
        resolve_route();
    } else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED && step_ == step::resolve_route) {
        step_ = step::connect;
        check(channel_.cm.connect(id_, end_.pair, request{ticket_.token, path_.inbound}.encode()));
    } else if (type == RDMA_CM_EVENT_CONNECT_RESPONSE && step_ == step::connect) {
        on_response();
    } else if (type == RDMA_CM_EVENT_ESTABLISHED && step_ == step::connect) {
        become_established();
    }
}

void requester::resolve_route() {
    driver& cm = channel_.cm;
    if (const std::string device = cm.binding_of(id_).device; device != end_.device) {
        return fail({.why = diag::reason::cm_addr_error,
                     .status = -ENODEV,
                     .cause = "the address resolves to " + device});
    }
    step_ = step::resolve_route;
    const auto records = end_.is_infiniband ? cm.path_records(id_) : std::vector<std::byte>{};
    if (records.empty()) {
        check(cm.resolve_route(id_, resolve_limit));
        return;
    }
    path_outcome outcome = choose_path(records);
    if (!outcome.choice) {
        return fail(
            {.why = diag::reason::cm_route_error, .status = -EINVAL, .cause = std::move(outcome.problem)});
    }
    path_ = *outcome.choice;
    path_text_ = to_text(path_);
    check(cm.set_path(id_, path_.management));
}

void requester::on_response() {
    driver& cm = channel_.cm;
    if (end_.is_infiniband && path_text_.empty()) {
        path_text_ = "out=" + std::to_string(cm.return_path_of(id_).destination) + " (kernel)";
    }
    if (check(cm.make_ready(id_, end_.pair, path_.outbound)) && check(cm.establish(id_)))
        become_established();
}

}  // namespace usersmc::cm
