#include "core/transport/smcr/cm/manager.hpp"

#include "core/config/files.hpp"

namespace usersmc::cm {

session::~session() {
    owner_.release(*this);
    std::erase(owner_.sessions_, this);
}

session::state session::current() const noexcept {
    if (failure_) return state::failed;
    return step_ == step::established ? state::established : state::connecting;
}

manager::~manager() {
    for (const auto& entry : listeners_) cm_.destroy(entry.first);
}

std::unique_ptr<session> manager::enrol(link_end end, instant deadline) {
    auto link = std::make_unique<session>(*this, std::move(end));
    link->deadline_ = deadline;
    sessions_.push_back(link.get());
    return link;
}

void manager::advance(instant now) {
    now_ = now;
    event news{};
    int status = 0;
    while (!broken_ && (status = cm_.next_event(news)) == 0) on_event(news);
    broken_ = broken_ || (status != -EAGAIN && status != -EINTR);
    for (session* link : sessions_) {
        if (broken_ && !link->failure_) {
            fail(*link, {.why = diag::reason::cm_unavailable,
                         .status = status,
                         .cause = "the event channel has failed"});
        } else if (now >= link->deadline_) {
            check(*link, -ETIMEDOUT);
        }
    }
    log_.flush(now);
}

instant manager::deadline() const noexcept {
    instant first = log_.deadline();
    for (const session* link : sessions_)
        first = std::min(first, broken_ && !link->failure_ ? now_ : link->deadline_);
    return first;
}

void manager::on_event(const event& news) {
    if (news.type == RDMA_CM_EVENT_CONNECT_REQUEST) return on_request(news);
    const auto found = std::ranges::find(sessions_, news.about, &session::id_);
    if (found == sessions_.end()) {
        on_listener_event(news);
    } else if (std::optional<failure> what = failure_in(news, (*found)->step_)) {
        fail(**found, std::move(*what));
    } else {
        on_progress(**found, news.type);
    }
    if (news.type == RDMA_CM_EVENT_DEVICE_REMOVAL) cm_.forget_dead_devices();
}

bool manager::check(session& link, int status) {
    if (status == 0) return true;
    // The kernel refuses a channel that was opened under other credentials.
    broken_ = broken_ || status == -EACCES;
    fail(link, {.why = reason_for(link.step_, status),
                .status = status,
                .cause = std::string{config::error_text(status)}});
    return false;
}

void manager::fail(session& link, failure what) {
    what.at = link.step_;
    what.net = net_;
    const bool is_server = link.step_ == step::listen || link.step_ == step::accept;
    const binding known = link.id_ != nullptr ? cm_.binding_of(link.id_) : binding{};
    what.where = {link.end_.device,
                  {link.end_.address, is_server ? link.ticket_.listener.port : known.local.port},
                  is_server || link.step_ == step::established ? known.peer : link.ticket_.listener};
    // The link group reports the loss of a link that was up, and a disconnect is its ordinary end.
    if (link.step_ != step::established) log_.report(what, now_);
    link.failure_ = std::move(what);
    release(link);
    link.end_.changed();
}

void manager::release(session& link) noexcept {
    if (link.id_ != nullptr) cm_.destroy(std::exchange(link.id_, nullptr));
    link.listener_ = nullptr;
    link.deadline_ = never;
}

}  // namespace usersmc::cm
