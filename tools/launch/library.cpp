#include "tools/launch/library.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <climits>
#include <cstdlib>

#include "tools/install_paths.hpp"

namespace usersmc::tools {
namespace {

std::string resolved(const char* path) {
    std::array<char, PATH_MAX> buffer{};
    return realpath(path, buffer.data()) != nullptr ? buffer.data() : "";
}

}  // namespace

std::string own_directory() {
    std::array<char, PATH_MAX> buffer{};
    const bool has_proc = readlink("/proc/self/exe", buffer.data(), buffer.size() - 1) > 0;
    const std::string path = has_proc ? buffer.data() : resolved(std::bit_cast<char*>(getauxval(AT_EXECFN)));
    return path.substr(0, path.rfind('/'));
}

std::string find_library() {
    const std::string here = own_directory();
    // Relative places come first, so that a build tree or a moved prefix never borrows another's library.
    for (std::string place : {here + "/" USERSMC_LIBRARY_FROM_BIN, here + "/../preload",
                              std::string{USERSMC_LIBRARY_DIRECTORY}}) {
        place.append("/").append(library_name);
        if (access(place.c_str(), R_OK) == 0) return resolved(place.c_str());
    }
    return {};
}

}  // namespace usersmc::tools
