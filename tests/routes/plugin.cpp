// A plug-in that uses its host's sockets.
#include <dlfcn.h>
#include <sys/socket.h>

#pragma GCC visibility push(default)
extern "C" {

ssize_t plugin_send(int fd, const void* bytes, size_t size, int flags) {
    return send(fd, bytes, size, flags);
}

ssize_t plugin_recv(int fd, void* bytes, size_t size, int flags) {
    return recv(fd, bytes, size, flags);
}

/// The loader takes $ORIGIN from the object that calls it.
bool finds_its_neighbour() {
    return dlopen("$ORIGIN/libinline.so", RTLD_NOW) != nullptr;
}
}
