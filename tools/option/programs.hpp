#pragma once
#include <span>

#include "tools/option/cgroup.hpp"

/// The option's BPF programs. They are attached directly, not through links, so they stay with no pinned
/// file or running process. All throw std::runtime_error with a sentence for the user.
namespace usersmc::option {

enum class presence {
    off,
    on,
    /// On for a cgroup above this one.
    inherited,
    /// Some programs are missing, as after an interrupted `attach`.
    partial,
};

presence presence_in(const cgroup& group);
/// Completes or undoes its work. With `verbose`, libbpf's and the verifier's messages go to standard error.
void attach(const cgroup& group, bool verbose);
void detach(const cgroup& group);

/// option.bpf.c, compiled.
std::span<const unsigned char> bpf_object_file();

}  // namespace usersmc::option
