#include "core/transport/smcr/link/smc_connection.hpp"

#include "core/transport/smcr/link/demultiplexer.hpp"

namespace usersmc::link {

peer_news smc_connection::news() noexcept {
    const auto hold = demux_.lock();
    return state_.session.peer();
}

peer_news smc_connection::fresh_news() noexcept {
    return demux_.poll_for(state_);
}

void smc_connection::tell(const stream_state& mine) noexcept {
    const auto mux = demux_.lock();
    state_.session.tell(mine);
    mux->flush(state_);
}

void smc_connection::request_consumer_cursor() noexcept {
    const auto mux = demux_.lock();
    state_.session.request_consumer_cursor();
    mux->flush(state_);
}

traffic_counts smc_connection::counts() noexcept {
    const auto hold = demux_.lock();
    return state_.session.counts();
}

void smc_connection::observe(connection_observer* observer) noexcept {
    const auto hold = demux_.lock();
    state_.observer = observer;
}

void smc_connection::arm(unsigned changes) noexcept {
    const auto hold = demux_.lock();
    state_.armed |= changes | notable;
}

}  // namespace usersmc::link
