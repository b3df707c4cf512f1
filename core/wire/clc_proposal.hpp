#pragma once
#include "core/wire/byte_io.hpp"
#include "core/wire/clc.hpp"

/// The Proposal's layout, for clc.cpp alone. Both return where the trailer goes.
namespace usersmc::clc {
std::size_t lay_out(wire::byte_reader& in, proposal& value) noexcept;
std::size_t lay_out(wire::byte_writer& out, const proposal& value) noexcept;
}  // namespace usersmc::clc
