#include "core/transport/smcr/link/smc_connection.hpp"

#include "core/transport/smcr/link/demultiplexer.hpp"

namespace usersmc::link {

peer_news smc_connection::news() noexcept {
    const std::lock_guard hold{state_.mail.lock};
    return state_.mail.heard;
}

peer_news smc_connection::recent_news() noexcept {
    demux_.poll();
    return news();
}

peer_news smc_connection::fresh_news() noexcept {
    return demux_.poll_for(state_);
}

template <class Change>
void smc_connection::post_mail(Change change) noexcept {
    std::unique_lock hold{state_.mail.lock};
    change(state_.mail);
    const bool is_first = !std::exchange(state_.mail.has_mail, true);
    hold.unlock();
    if (is_first) demux_.call_for(state_);
}

void smc_connection::tell(const stream_state& mine) noexcept {
    post_mail([&](mailbox& mail) { mail.to_tell = mine; });
}

void smc_connection::request_consumer_cursor() noexcept {
    post_mail([](mailbox& mail) { mail.wants_cursor = true; });
}

void smc_connection::lose() noexcept {
    demux_.lock()->lose(state_);
}

traffic_counts smc_connection::counts() noexcept {
    const auto hold = demux_.lock();
    return state_.session.counts();
}

void smc_connection::want_grown(grown_sizes wanted) noexcept {
    demux_.lock()->want_grown(state_, wanted);
}

grown_rings smc_connection::grown() noexcept {
    const auto hold = demux_.lock();
    return state_.session.grown;
}

void smc_connection::observe(connection_observer* observer) noexcept {
    const auto hold = demux_.lock();
    state_.observer = observer;
}

void smc_connection::arm(unsigned changes) noexcept {
    const std::lock_guard hold{state_.mail.lock};
    state_.mail.armed |= changes | notable;
}

}  // namespace usersmc::link
