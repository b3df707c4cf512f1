#include "core/config/files.hpp"

#include <cstdlib>
#include <cstring>

namespace usersmc::config {

std::string_view error_text(long error) noexcept {
    const char* text = strerrordesc_np(static_cast<int>(std::labs(error)));
    return text != nullptr ? text : "Unknown error";
}

}  // namespace usersmc::config
