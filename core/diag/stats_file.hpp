#pragma once
#include <memory>

#include "core/diag/stats_format.hpp"

/// This user's stats files. They are read and written, never touched through a mapping, since anybody who can
/// truncate one would cause SIGBUS. Use all of this under the descriptor guard.
namespace usersmc::diag {

/// Adds an ended process's records to the stats. Its user holds the run directory's lock.
class stats_update {
public:
    explicit stats_update(int directory) noexcept : directory_{directory} {}
    ~stats_update() { save(); }
    stats_update(const stats_update&) = delete;
    stats_update& operator=(const stats_update&) = delete;

    void add(const status_record& record) noexcept;

private:
    /// Null if that namespace can have no file.
    stats_record* turn_to(net_cookie net) noexcept;
    void save() noexcept;

    int directory_;
    int file_ = -1;
    net_cookie net_ = 0;
    std::unique_ptr<stats_record> stats_;
};

/// Keeps a namespace's file from being swept while this process lives. Returns whether no process that shares
/// it has asked within the last second.
bool join_stats(int directory, net_cookie net) noexcept;

}  // namespace usersmc::diag
