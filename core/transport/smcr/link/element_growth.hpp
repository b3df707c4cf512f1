#pragma once
#include "core/transport/smcr/link/buffers.hpp"
#include "core/transport/smcr/link/connection_state.hpp"

namespace usersmc::link {

/// The memory and keys behind one connection's grown rings. Control thread only.
class element_growth {
public:
    /// Takes and gives back rings until they are as `wanted`, and returns those that are ready for use.
    /// `peer` names the ring that a send ring is for.
    grown_rings follow(grown_sizes wanted, const peer_news& peer, ring_pool& pool, const peer_buffers& theirs,
                       instant now);
    [[nodiscard]] bool is_idle() const noexcept { return send_.wish == 0 && receive_.wish == 0; }
    /// The link at `where` exists.
    void add_keys(slot where, routes& ways) const noexcept;
    void give_back(instant now) noexcept;

private:
    struct side {
        std::size_t wish = 0;
        ring_pair* rings = nullptr;
        diag::window_limit limit{};

        void give_back(instant now) noexcept;
    };

    side send_;
    side receive_;
    std::shared_ptr<peer_buffer> target_;
    std::size_t target_size_ = 0;
    unsigned send_number_ = 0;
};

}  // namespace usersmc::link
