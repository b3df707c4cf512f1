#include "preload/routes/static_go.hpp"

#include <unistd.h>

#include "base/fixed_text.hpp"
#include "core/config/text.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/process/escape.hpp"
#include "preload/libc/real.hpp"

namespace usersmc::static_go {
namespace {

bool may_look_at_files() noexcept {
    return called_by_program() && escape::ban() != diag::reason::seccomp;
}

}  // namespace

bool try_start(const char* path, char* const* list, char* const* environment, hosting::starter start,
               bool needs_own_libc) {
    if (!may_look_at_files() || !inside([&] { return hosting::needs_host(path); })) return false;
    const std::string_view library = real::own_path();
    return hosting::start_in_host(
        {library.substr(0, library.rfind('/')), path, list, environment, needs_own_libc}, start);
}

void try_exec(const char* path, char* const* list, char* const* environment, bool needs_own_libc) {
    const auto exec = [](const char* host, char* const* hosts_list, char* const* hosts_environment) {
        return sys::call(SYS_execve, host, hosts_list, hosts_environment) == 0;
    };
    try_start(path, list, environment, exec, needs_own_libc);
}

void with_path_of(const char* file, function_ref<void(const char*)> use) {
    if (file == nullptr || !may_look_at_files()) return;
    if (std::string_view{file}.find('/') != std::string_view::npos) return use(file);
    const char* const variable = std::getenv("PATH");
    for (std::string_view rest = variable != nullptr ? variable : "/bin:/usr/bin"; !rest.empty();) {
        const std::string_view directory = config::take_until(rest, ":");
        const auto path = fixed_text<1023>::of(directory.empty() ? "." : directory, '/', file);
        if (sys::call(SYS_faccessat, AT_FDCWD, path.c_str(), X_OK) == 0) return use(path.c_str());
    }
}

}  // namespace usersmc::static_go
