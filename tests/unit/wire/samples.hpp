#pragma once
#include <vector>

#include "core/wire/cdc.hpp"
#include "core/wire/clc.hpp"
#include "core/wire/llc.hpp"

/// A message of every shape, with no field left at its default. They also seed the fuzzers.
namespace usersmc::samples {

using bytes = std::vector<std::byte>;

std::vector<clc::message> clc_messages();
std::vector<llc::decoded> llc_messages();
cdc::message cdc_message();

/// Empty if the message cannot be encoded.
bytes encoded(const clc::message& message);
bytes encoded(const llc::decoded& message);
bytes encoded(const cdc::message& message);

}  // namespace usersmc::samples
