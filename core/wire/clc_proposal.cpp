#include "core/wire/clc_proposal.hpp"

namespace usersmc::clc {
namespace {

using wire::field_of;

/// The fixed part ends here in the RFC's form, and 40 bytes on in Linux's.
constexpr std::size_t rfc_base_end = 40;
constexpr std::size_t full_base_end = 80;

/// Parts are found by 16-bit gaps, each counted from its own end. A writer packs the parts, so that the one
/// behind the gap at `at` starts at `packed`; a reader lets it start later. Returns the start.
template <class Io>
std::size_t lay_out_gap(Io& io, std::size_t at, std::size_t packed) noexcept {
    std::size_t gap = packed - (at + 2);
    io.field(at, gap, 2);
    io.require(at + 2 + gap >= packed);
    return at + 2 + gap;
}

template <class Io>
std::size_t lay_out_prefixes(Io& io, std::size_t at, field_of<Io, prefix_area> area) noexcept {
    io.field(at, area.ipv4_subnet);
    io.field(at + 4, area.ipv4_prefix_length);
    io.count(at + 7, area.ipv6);
    at += 8;
    for (std::size_t i = 0; i < area.ipv6.size(); ++i, at += 17) {
        io.field(at, area.ipv6[i].address);
        io.field(at + 16, area.ipv6[i].length);
    }
    return at;
}

template <class Io>
std::size_t lay_out_v2(Io& io, std::size_t at, field_of<Io, v2_offer> value) noexcept {
    io.count(at, value.user_eids);
    io.bits(at + 3, value.release, 4, 4);
    io.flag(at + 3, value.system_eid_offered, 0x01);
    io.field(at + 8, value.roce_gid);
    io.field(at + 24, value.max_connections);
    io.field(at + 25, value.max_links);
    io.field(at + 26, value.features);
    std::size_t end = at + 40;
    for (std::size_t i = 0; i < value.user_eids.size(); ++i, end += 32)
        io.field(end, value.user_eids[i].letters);

    if constexpr (Io::reads) {
        if (io.byte_at(at + 6) != 0 || io.byte_at(at + 7) != 0) value.smcd.emplace();
    }
    if (!value.smcd) return end;
    auto& devices = value.smcd->devices;
    io.count(at + 1, devices);
    end = lay_out_gap(io, at + 6, end);
    io.field(end, value.smcd->system_eid.letters);
    end += 48;
    for (std::size_t i = 0; i < devices.size(); ++i, end += 10) {
        io.field(end, devices[i].gid);
        io.field(end + 8, devices[i].channel_id);
    }
    return end;
}

template <class Io>
std::size_t lay_out_proposal(Io& io, field_of<Io, proposal> value) noexcept {
    const bool has_v2_fields = value.protocol >= version::v2;
    io.bits(7, value.v1_modes, 0, 2);
    if (has_v2_fields) io.bits(7, value.v2_modes, 2, 2);
    io.field(8, value.peer);
    io.field(16, value.gid);
    io.field(32, value.mac);

    const bool offers_v1 = value.v1_modes != offer::none;
    if constexpr (Io::reads) value.rfc_form = offers_v1 && io.byte_at(38) == 0 && io.byte_at(39) < 40;
    const bool rfc_form = offers_v1 && value.rfc_form;
    std::size_t end = rfc_form ? rfc_base_end : full_base_end;
    if (offers_v1) end = lay_out_prefixes(io, lay_out_gap(io, 38, end), value.prefixes);
    if (rfc_form) return end;

    io.field(40, value.v1_ism.gid);
    io.field(48, value.v1_ism.channel_id);
    io.field(52, value.vendor.oui);
    io.field(55, value.vendor.options);
    if (!has_v2_fields || value.v2_modes == offer::none) return end;
    return lay_out_v2(io, lay_out_gap(io, 50, end), value.v2);
}

}  // namespace

std::size_t lay_out(wire::byte_reader& in, proposal& value) noexcept {
    const std::size_t end = lay_out_proposal(in, value);
    in.require(!value.rfc_form || value.v2_modes == offer::none);
    return end;
}

std::size_t lay_out(wire::byte_writer& out, const proposal& value) noexcept {
    return lay_out_proposal(out, value);
}

}  // namespace usersmc::clc
