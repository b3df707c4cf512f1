// Prints which of some optional functions it finds, by a weak reference and by dlsym.
#include <dlfcn.h>

#include <cstdio>

extern "C" {
[[gnu::weak, gnu::visibility("default")]] void pidfd_spawn();
[[gnu::weak, gnu::visibility("default")]] void pidfd_spawnp();
[[gnu::weak, gnu::visibility("default")]] void io_uring_queue_init();
[[gnu::weak, gnu::visibility("default")]] void io_setup();
}

namespace {

void probe(const char* name, void (*weak)()) {
    std::printf("%s %d %d\n", name, weak != nullptr ? 1 : 0, dlsym(RTLD_DEFAULT, name) != nullptr ? 1 : 0);
}

}  // namespace

int main() {
    probe("pidfd_spawn", pidfd_spawn);
    probe("pidfd_spawnp", pidfd_spawnp);
    probe("io_uring_queue_init", io_uring_queue_init);
    probe("io_setup", io_setup);
}
