// For processors other than x86-64.

#include "core/executable/go_program.hpp"
#include "preload/go/start.hpp"

namespace usersmc::go {

void serve_as_host(const loaded_object& /*running*/) noexcept {}

std::string_view take_over(const loaded_object& /*running*/) noexcept {
    return describe(obstacle::processor);
}

}  // namespace usersmc::go
