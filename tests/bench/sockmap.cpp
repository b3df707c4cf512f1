// Redirects the sockets of one cgroup through a sockmap, from when it prints "attached" until it is killed.
// usage: sockmap object=FILE cgroup=DIRECTORY
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>

#include "tests/native/program.hpp"

int main(int, char** argv) {
    using namespace testing;
    const arguments given{argv};
    bpf_object* const object = bpf_object__open(given.text("object", ""));
    if (object == nullptr || bpf_object__load(object) < 0) fail("loading the programs");
    const int cgroup = checked(open(given.text("cgroup", ""), O_RDONLY), "the cgroup");
    checked(bpf_prog_attach(bpf_program__fd(bpf_object__find_program_by_name(object, "redirect")),
                            bpf_object__find_map_fd_by_name(object, "receivers"), BPF_SK_MSG_VERDICT, 0),
            "attaching to the map");
    if (bpf_program__attach_cgroup(bpf_object__find_program_by_name(object, "enter"), cgroup) == nullptr)
        fail("attaching to the cgroup");
    std::puts("attached");
    std::fflush(stdout);
    pause();
}
