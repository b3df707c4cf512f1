#pragma once
#include <endian.h>

#include <vector>

#include "core/transport/smcr/cm/path_choice.hpp"

namespace usersmc::testing {

inline ibv_path_data record(std::uint32_t flags, cm::lid destination, std::uint32_t hop_limit = 64) noexcept {
    return {.flags = flags,
            .path = {
                .dlid = htobe16(destination), .slid = htobe16(12), .flowlabel_hoplimit = htobe32(hop_limit)}};
}

inline std::vector<std::byte> as_route(const std::vector<ibv_path_data>& records) {
    const auto bytes = std::as_bytes(std::span{records});
    return {bytes.begin(), bytes.end()};
}

inline const auto gmp = record(IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_BIDIRECTIONAL, 40);
inline const auto outbound = record(IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_OUTBOUND, 41);
inline const auto inbound = record(IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_INBOUND, 13);

}  // namespace usersmc::testing
