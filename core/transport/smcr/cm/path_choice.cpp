#include "core/transport/smcr/cm/path_choice.hpp"

#include <endian.h>

#include <array>
#include <cstring>

namespace usersmc::cm {
namespace {

enum use : std::uint8_t { management, outbound, inbound };
constexpr std::array use_names{"GMP", "outbound", "inbound"};

/// A GMP record is usually flagged outbound and reversible as well, so that flag decides first.
std::optional<use> use_of(std::uint32_t flags) noexcept {
    if ((flags & IBV_PATH_FLAG_GMP) != 0) return management;
    const std::uint32_t directions = flags & (IBV_PATH_FLAG_OUTBOUND | IBV_PATH_FLAG_INBOUND);
    if (directions == IBV_PATH_FLAG_OUTBOUND) return outbound;
    if (directions == IBV_PATH_FLAG_INBOUND) return inbound;
    return std::nullopt;
}

lid usable_dlid(const std::optional<ibv_path_record>& record, lid otherwise) noexcept {
    return record && is_unicast(be16toh(record->dlid)) ? be16toh(record->dlid) : otherwise;
}

path_outcome no_path(std::string problem) {
    return {.problem = std::move(problem)};
}

}  // namespace

path_outcome choose_path(std::span<const std::byte> records) {
    std::array<std::optional<ibv_path_record>, use_names.size()> primary;
    path_choice choice;
    for (int number = 1; !records.empty(); ++number, records = records.subspan(sizeof(ibv_path_data))) {
        const std::string name = "path record " + std::to_string(number);
        if (records.size() < sizeof(ibv_path_data)) return no_path(name + " is truncated");
        ibv_path_data record{};
        std::memcpy(&record, records.data(), sizeof record);

        const bool is_primary = (record.flags & IBV_PATH_FLAG_PRIMARY) != 0;
        if (is_primary == ((record.flags & IBV_PATH_FLAG_ALTERNATE) != 0)) {
            return no_path(name + " is not flagged as either primary or alternate");
        }
        if (!is_primary) {
            ++choice.alternates;
            continue;
        }
        const std::optional<use> purpose = use_of(record.flags);
        if (!purpose) return no_path(name + " is not flagged as one of GMP, outbound and inbound");
        if (primary[*purpose]) return no_path(name + " is a duplicate " + use_names[*purpose] + " record");
        primary[*purpose] = record.path;
    }
    const std::optional<ibv_path_record>& gmp = primary[management];
    if (!gmp) return no_path("the primary path has no GMP record");

    choice.management.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
    choice.management.path = *gmp;
    choice.local = be16toh(gmp->slid);
    choice.remote = be16toh(gmp->dlid);
    if (!is_unicast(choice.local) || !is_unicast(choice.remote))
        return no_path("the GMP record lacks a unicast LID");
    const bool routed = (be32toh(gmp->flowlabel_hoplimit) & 0xff) > 1;
    choice.outbound = usable_dlid(primary[outbound], choice.remote);
    choice.inbound = routed ? usable_dlid(primary[inbound], 0) : 0;
    return {choice};
}

std::optional<lid> responder_destination(lid told, lid source, bool routed) noexcept {
    if (routed && is_unicast(told)) return told;
    return is_unicast(source) ? std::optional{source} : std::nullopt;
}

std::string to_text(const path_choice& choice) {
    return "slid=" + std::to_string(choice.local) + " dlid=" + std::to_string(choice.remote) +
           " out=" + std::to_string(choice.outbound) +
           " in=" + (choice.inbound == 0 ? "src" : std::to_string(choice.inbound)) +
           (choice.alternates == 0 ? "" : " alt=" + std::to_string(choice.alternates));
}

}  // namespace usersmc::cm
