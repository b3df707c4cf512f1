// What the sequences and the static C++ library take from glibc, and musl does not have.
#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

char __libc_single_threaded = 0;

const char* strerrorname_np(int error) noexcept {
    return std::strerror(error);
}

int fcntl(int fd, int command, ...);
int fcntl64(int fd, int command, long argument) {
    return fcntl(fd, command, argument);
}

/// The sequences throw nothing.
int _dl_find_object(void* /*address*/, void* /*result*/) {
    return -1;
}

/// Defined here so that the program does not name glibc's loader; the linker has replaced every call.
void* __tls_get_addr(void* /*index*/) {
    std::abort();
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
