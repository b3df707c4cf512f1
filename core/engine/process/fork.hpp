#pragma once

/// A fork changes the fork_gate's word, and each socket and epoll set is put right at its next use. Between
/// `prepare` and one of the other two the thread stays inside the library, and no other thread can use them.
namespace usersmc::forking {

void prepare() noexcept;
void in_parent(bool failed) noexcept;
void in_child() noexcept;

/// For a fork that runs no handlers. `create` returns as fork does.
template <class Create>
auto bracket(Create create) {
    prepare();
    const auto pid = create();
    if (pid == 0) {
        in_child();
    } else {
        in_parent(pid < 0);
    }
    return pid;
}

}  // namespace usersmc::forking
