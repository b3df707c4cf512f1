#pragma once
#include "core/transport/smcr/link/buffers.hpp"
#include "core/transport/smcr/link/demultiplexer.hpp"
#include "core/transport/smcr/link/element_growth.hpp"
#include "core/transport/smcr/link/link_table.hpp"

namespace usersmc::link {

/// One end's link and RMB element, as an Accept or a Confirm gives them.
struct element {
    address link;
    memory_key buffer;
    std::size_t offset = 0;
    std::size_t size = 0;
    std::uint32_t token = 0;
};

/// A connection's place in a link group: its rings, and where in the peer's RMB it writes. Control thread
/// only, but for `line`.
class rmb_element {
public:
    enum class state : std::uint8_t { waiting, ready, failed };

    /// Joins the data path, on link `on`.
    rmb_element(demultiplexer& demux, const link_table& links, ring_pair& rings, std::uint32_t token,
                slot on) noexcept;
    rmb_element(const rmb_element&) = delete;
    rmb_element& operator=(const rmb_element&) = delete;

    /// Ready once the peer knows its keys.
    state current(refusal& why_not);
    /// For our Accept or Confirm. It is ready.
    element disclose();
    /// `target` is the RMB that `theirs` lies in.
    void bind(std::shared_ptr<peer_buffer> target, const element& theirs, bool is_kernels) noexcept;
    /// See smc_connection::want_grown.
    void follow_wishes(ring_pool& pool, const peer_buffers& theirs, instant now);
    /// Follows a change of the links or of the peer's keys.
    void refresh_routes() noexcept;
    void release(instant now) noexcept;
    /// Its link, if we have disclosed it and the peer has not named its own.
    [[nodiscard]] std::optional<slot> unanswered_on() noexcept;
    /// Once released, and the peer has left too or its time is up: leaves the data path, gives back the rings
    /// and returns nothing. Until then, returns when to try again.
    std::optional<instant> try_retire(instant now, bool group_ended) noexcept;

    smc_connection line;

private:
    struct status {
        slot on = 0;
        bool bound = false;
        bool finished = false;
        bool lost = false;
        grown_sizes wanted;
    };
    status check() noexcept;

    demultiplexer& demux_;
    const link_table& links_;
    ring_pair& rings_;
    connection_state connection_;
    std::shared_ptr<peer_buffer> target_;
    std::size_t target_offset_ = 0;
    element_growth growth_;
    /// The peer may have learnt where it can write.
    bool disclosed_ = false;
    instant released_ = never;
};

}  // namespace usersmc::link
