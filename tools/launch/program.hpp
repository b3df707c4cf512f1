#pragma once
#include <string>
#include <string_view>
#include <vector>

/// What a program's file says about its chances under smc_run.
namespace usersmc::tools {

struct obstacle {
    std::string_view name;
    /// Completes "PROGRAM …".
    std::string_view problem;
    std::string_view remedy;
};

struct program_facts {
    /// The file that was judged: for a script, its interpreter.
    std::string path;
    /// errno from reading it. Its mode is judged all the same.
    int error = 0;
    /// An ELF file or a script.
    bool is_program = false;
    /// A static Go program, which runs in the host program.
    bool is_hosted = false;
    std::vector<obstacle> obstacles;
    /// It is linked with a library for io_uring or native AIO, which costs the lanes only if it is used.
    bool may_use_async_io = false;
};

/// The file that execvp would run, or nothing.
std::string find_program(std::string_view name);
program_facts inspect_program(const std::string& path);

}  // namespace usersmc::tools
