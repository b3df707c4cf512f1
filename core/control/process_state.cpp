#include "core/control/process_state.hpp"

#include <memory>

namespace usersmc {

void process_state::replace() noexcept {
    for (auto& group : this_process->bells.groups) delete group.load();
    std::destroy_at(&*this_process);
    std::construct_at(&*this_process);
    hidden_fd::close_control_descriptors();
}

}  // namespace usersmc
