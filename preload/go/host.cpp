// The program that is run in a static Go program's place. It has no libc of its own, so it suits any loader.

#include "base/sys.hpp"
#include "core/executable/hosting.hpp"

extern "C" {
/// The library fills this in. It returns only if the program is to run without it.
[[gnu::visibility("default")]] void (*usersmc_run_hosted)(long* stack) = nullptr;

/// As a program's only thread-local variable it lies just below the thread pointer, where Go keeps `g`.
[[gnu::visibility("default")]] thread_local void* usersmc_goroutine = nullptr;

/// `stack` is as the kernel has left it: a count, the arguments, and the environment.
[[gnu::used]] void usersmc_start_host(long* stack) {
    using namespace usersmc;
    if (usersmc_run_hosted != nullptr) usersmc_run_hosted(stack);
    auto** const list = reinterpret_cast<char**>(stack + 1);
    char** const environment = list + stack[0] + 1;
    char** end = environment;
    while (*end != nullptr) ++end;
    bool is_asked = end - environment >= hosting::added_variables;
    const char* path = is_asked ? end[-1] : "";
    for (const char letter : hosting::program_variable) is_asked = is_asked && *path++ == letter;
    if (is_asked) {
        end[-hosting::added_variables] = nullptr;
        sys::raw(SYS_execve, sys::word(path), sys::word(list), sys::word(environment), 0, 0, 0);
    }
    constexpr std::string_view complaint = "usersmc-go-host: cannot run the program\n";
    sys::raw(SYS_write, 2, sys::word(complaint.data()), complaint.size(), 0, 0, 0);
    sys::raw(SYS_exit_group, 126, 0, 0, 0, 0, 0);
}
}

asm(R"(
    .text
    .globl _start
_start:
    mov %rsp, %rdi
    and $-16, %rsp
    call usersmc_start_host
    ud2
)");
