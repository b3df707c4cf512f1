#include "core/transport/smcr/link/demultiplexer.hpp"

namespace usersmc::link {

smc_connection::smc_connection(demultiplexer& demux, std::uint32_t token, std::span<std::byte> send_ring,
                               std::span<std::byte> receive_ring) noexcept
    : demux_{demux},
      send_ring_{send_ring},
      receive_ring_{receive_ring},
      session_{token, send_ring.size(), receive_ring.size()} {}

peer_news smc_connection::news() noexcept {
    const std::lock_guard hold{demux_.lock_};
    return session_.peer();
}

peer_news smc_connection::fresh_news() noexcept {
    const std::lock_guard hold{demux_.lock_};
    demux_.program_polled_ = true;
    demux_.drain();
    return session_.peer();
}

void smc_connection::tell(const stream_state& mine) noexcept {
    const std::lock_guard hold{demux_.lock_};
    session_.tell(mine);
    demux_.flush(*this);
}

void smc_connection::request_consumer_cursor() noexcept {
    const std::lock_guard hold{demux_.lock_};
    session_.request_consumer_cursor();
    demux_.flush(*this);
}

traffic_counts smc_connection::counts() noexcept {
    const std::lock_guard hold{demux_.lock_};
    return session_.counts();
}

void smc_connection::observe(connection_observer* observer) noexcept {
    const std::lock_guard hold{demux_.lock_};
    observer_ = observer;
}

void smc_connection::arm(unsigned changes) noexcept {
    const std::lock_guard hold{demux_.lock_};
    armed_ |= changes | notable;
}

}  // namespace usersmc::link
