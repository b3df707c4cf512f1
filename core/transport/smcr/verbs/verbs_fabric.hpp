#pragma once
#include "core/control/reactor.hpp"
#include "core/transport/fabric.hpp"

namespace usersmc {

/// SMC-R on libibverbs, which is loaded only once there is a port to use. Throws std::system_error when
/// there is no descriptor for it.
std::unique_ptr<fabric> make_verbs_fabric(reactor& loop);

}  // namespace usersmc
