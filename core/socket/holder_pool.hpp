#pragma once
#include "core/socket/holder_cell.hpp"

/// The cells of this process's objects. Its lock comes after a connection's, and before the descriptor guard.
namespace usersmc::holder_pool {

/// A cell that this process holds alone. With no memory, one that reads as shared after any fork.
holder_watch take() noexcept;
/// One that `is_held` by others is used again only once they have left.
void give_back(const holder_watch& used, bool is_held) noexcept;

/// With the fork_gate closed. Nothing is taken or given back until one of the other two is called.
void before_fork() noexcept;
void after_fork_in_parent(bool failed) noexcept;
/// Once the child has entered itself in all that it holds.
void after_fork_in_child() noexcept;

}  // namespace usersmc::holder_pool
