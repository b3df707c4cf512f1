#include "core/transport/smcr/cm/session.hpp"

#include <utility>

#include "core/config/files.hpp"

namespace usersmc::cm {

session::session(event_channel& channel, link_end end, step first, duration limit)
    : channel_{channel}, end_{std::move(end)}, step_{first}, deadline_{channel.now + limit} {
    channel_.sessions.push_back(this);
}

session::~session() {
    disconnect();
    std::erase(channel_.sessions, this);
}

session::state session::current() const noexcept {
    if (failure_) return state::failed;
    return step_ == step::established ? state::established : state::connecting;
}

void session::on_event(const event& news) {
    if (std::optional<failure> what = failure_in(news, step_)) return fail(std::move(*what));
    on_progress(news.type);
}

void session::become_established() {
    step_ = step::established;
    deadline_ = never;
    end_.changed();
}

bool session::check(int status) {
    if (status == 0) return true;
    // The kernel refuses a channel that was opened under other credentials.
    if (status == -EACCES) channel_.broken = true;
    fail({.why = reason_for(step_, status),
          .status = status,
          .cause = std::string{config::error_text(status)}});
    return false;
}

void session::fail(failure what) {
    what.at = step_;
    what.net = channel_.net;
    const bool is_server = step_ == step::listen || step_ == step::accept;
    const binding known = id_ != nullptr ? channel_.cm.binding_of(id_) : binding{};
    what.where = {end_.device,
                  {end_.address, is_server ? ticket_.listener.port : known.local.port},
                  is_server || step_ == step::established ? known.peer : ticket_.listener};
    // The link group reports the loss of a link that was up, and a disconnect is its ordinary end.
    if (step_ != step::established) channel_.log.report(what, channel_.now);
    failure_ = std::move(what);
    disconnect();
    end_.changed();
}

void session::disconnect() noexcept {
    if (id_ != nullptr) channel_.cm.destroy(std::exchange(id_, nullptr));
    deadline_ = never;
}

}  // namespace usersmc::cm
