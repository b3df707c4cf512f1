#pragma once

/// Before a fork every lane is given up, and the child is counted as a holder of each socket and epoll set.
/// Between `prepare` and one of the other two the thread stays inside the library, with all of them locked.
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
