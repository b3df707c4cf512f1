#include "core/transport/smcr/link/switchboard.hpp"

namespace usersmc::link {

conduit::conduit(switchboard& board, std::uint32_t token, std::span<std::byte> send_ring,
                 std::span<std::byte> receive_ring) noexcept
    : board_{board},
      send_ring_{send_ring},
      receive_ring_{receive_ring},
      session_{token, send_ring.size(), receive_ring.size()} {}

peer_news conduit::news() noexcept {
    const std::lock_guard hold{board_.lock_};
    return session_.peer();
}

peer_news conduit::fresh_news() noexcept {
    const std::lock_guard hold{board_.lock_};
    board_.program_polled_ = true;
    board_.drain();
    return session_.peer();
}

void conduit::tell(const stream_state& mine) noexcept {
    const std::lock_guard hold{board_.lock_};
    session_.tell(mine);
    board_.flush(*this);
}

void conduit::request_consumer_cursor() noexcept {
    const std::lock_guard hold{board_.lock_};
    session_.request_consumer_cursor();
    board_.flush(*this);
}

traffic_counts conduit::counts() noexcept {
    const std::lock_guard hold{board_.lock_};
    return session_.counts();
}

void conduit::observe(conduit_observer* observer) noexcept {
    const std::lock_guard hold{board_.lock_};
    observer_ = observer;
}

void conduit::arm(unsigned changes) noexcept {
    const std::lock_guard hold{board_.lock_};
    armed_ |= changes | notable;
}

}  // namespace usersmc::link
