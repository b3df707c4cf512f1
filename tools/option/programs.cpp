#include "tools/option/programs.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>
#include <vector>

namespace usersmc::option {
namespace {

struct program {
    std::string_view name;
    bpf_attach_type hook;
};

/// In the order of attachment: a socket can opt in only once the other two are there.
constexpr std::array<program, 3> programs{{
    {"usersmc_tcp", BPF_CGROUP_SOCK_OPS},
    {"usersmc_get", BPF_CGROUP_GETSOCKOPT},
    {"usersmc_set", BPF_CGROUP_SETSOCKOPT},
}};

[[noreturn]] void fail(const std::string& action, int error) {
    std::string cause = std::strerror(error);
    if (error == EPERM) {
        cause = geteuid() != 0
                    ? "this needs root"
                    : "BPF is not permitted here: it needs root on the host (CAP_SYS_ADMIN outside any "
                      "user namespace), and no seccomp filter against it";
    } else if (error == ENOSYS) {
        cause = "the kernel has no BPF (CONFIG_BPF_SYSCALL), or a seccomp filter hides it";
    } else if (error == EINVAL) {
        cause = "the kernel lacks BPF features that are needed: Linux 5.15 or later, with CONFIG_CGROUP_BPF";
    }
    throw std::runtime_error{"cannot " + action + ": " + cause};
}

/// Calls `visit` with a descriptor of each copy of `wanted` in `group`, and returns their number.
template <class Visitor>
std::size_t for_each_attached(const cgroup& group, const program& wanted, unsigned flags, Visitor visit) {
    std::vector<__u32> ids(1024);
    auto count = static_cast<__u32>(ids.size());
    if (bpf_prog_query(group.fd(), wanted.hook, flags, nullptr, ids.data(), &count) != 0) {
        fail("list the BPF programs of " + group.path().string(), errno);
    }
    ids.resize(count);
    std::size_t found = 0;
    for (const __u32 id : ids) {
        const int fd = bpf_prog_get_fd_by_id(id);
        if (fd < 0 && errno == ENOENT) continue;
        if (fd < 0) fail("inspect BPF program " + std::to_string(id), errno);
        bpf_prog_info info{};
        __u32 size = sizeof info;
        if (bpf_obj_get_info_by_fd(fd, &info, &size) == 0 && info.name == wanted.name) {
            visit(fd);
            ++found;
        }
        close(fd);
    }
    return found;
}

std::size_t count_present(const cgroup& group, unsigned flags) {
    std::size_t present = 0;
    for (const program& each : programs) present += for_each_attached(group, each, flags, [](int) {}) > 0;
    return present;
}

}  // namespace

presence presence_in(const cgroup& group) {
    const std::size_t own = count_present(group, 0);
    if (own != 0) return own == programs.size() ? presence::on : presence::partial;
    return count_present(group, BPF_F_QUERY_EFFECTIVE) == programs.size() ? presence::inherited
                                                                          : presence::off;
}

void attach(const cgroup& group, bool verbose) {
    if (!verbose) libbpf_set_print(nullptr);
    const auto file = bpf_object_file();
    const std::unique_ptr<bpf_object, void (*)(bpf_object*)> object{
        bpf_object__open_mem(file.data(), file.size(), nullptr), bpf_object__close};
    if (!object || bpf_object__load(object.get()) != 0)
        fail("load the BPF programs (--debug says more)", errno);

    for (const program& each : programs) {
        const int fd = bpf_program__fd(bpf_object__find_program_by_name(object.get(), each.name.data()));
        if (bpf_prog_attach(fd, group.fd(), each.hook, BPF_F_ALLOW_MULTI) == 0) continue;
        const int error = errno;
        detach(group);
        const std::string action = "attach " + std::string{each.name} + " to " + group.path().string();
        if (error != EPERM) fail(action, error);
        throw std::runtime_error{"cannot " + action + ": another BPF program has that hook to itself"};
    }
}

void detach(const cgroup& group) {
    for (auto each = programs.rbegin(); each != programs.rend(); ++each) {
        for_each_attached(group, *each, 0, [&](int fd) {
            if (bpf_prog_detach2(fd, group.fd(), each->hook) != 0 && errno != ENOENT) {
                fail("detach " + std::string{each->name} + " from " + group.path().string(), errno);
            }
        });
    }
}

}  // namespace usersmc::option
