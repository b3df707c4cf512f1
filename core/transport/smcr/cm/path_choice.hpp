#pragma once
#include <infiniband/sa.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

/// Links that are set up through RDMA CM: InfiniBand, iWARP and, on request, RoCE.
namespace usersmc::cm {

using lid = std::uint16_t;

/// Not 0, a multicast LID or the permissive one.
constexpr bool is_unicast(lid value) noexcept {
    return value != 0 && value < 0xc000;
}

/// What the requester does with a resolver's path records.
struct path_choice {
    /// The primary path's GMP record, flagged as the kernel insists. CM's own messages follow it.
    ibv_path_data management{};
    /// That record's LIDs.
    lid local = 0;
    lid remote = 0;
    /// Where the requester sends data.
    lid outbound = 0;
    /// Where the responder is told to send data; 0 leaves it the source LID of the request.
    lid inbound = 0;
    /// Records of the alternate path, which are never mistaken for the primary's.
    unsigned alternates = 0;
};

struct path_outcome {
    std::optional<path_choice> choice;
    /// Why there is none.
    std::string problem;
};

/// `records` is `rdma_addrinfo::ai_route`: ibv_path_data in any order, untrusted.
path_outcome choose_path(std::span<const std::byte> records);

/// Where the responder sends data, given what the requester `told` it, the LID that the request came from,
/// and whether it crossed a router. Nothing if neither is a unicast LID.
std::optional<lid> responder_destination(lid told, lid source, bool routed) noexcept;

/// `slid=12 dlid=40 out=41 in=13`; `in=src` stands for the request's source LID.
std::string to_text(const path_choice& choice);

}  // namespace usersmc::cm
