#include "core/diag/stats_file.hpp"

#include <new>

#include "base/mapping.hpp"
#include "core/config/files.hpp"
#include "core/diag/output.hpp"
#include "core/diag/sweep.hpp"

namespace usersmc::diag {
namespace {

/// A new descriptor, or a negative number.
int open_stats(int directory, net_cookie net) noexcept {
    if (!may_grow_file_to(sizeof(stats_record))) return -1;
    const long user = sys::call(SYS_geteuid);
    const auto name = fixed_text<63>::of(stats_prefix, stats_version, '.', net, '.', user);
    config::brief_file file{directory, name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR};
    // Another user could link a file of ours to this name.
    const struct stat status = file.status();
    if (!S_ISREG(status.st_mode) || status.st_uid != user || status.st_nlink != 1) return -1;
    if (status.st_size == 0) share_for_reading(file.get());
    return file.release();
}

void merge_fallback(stats_record& stats, const fallback_count& more) noexcept {
    if (more.code == 0) return;
    for (fallback_count& entry : stats.fallbacks) {
        if (entry.code != 0 && entry.code != more.code) continue;
        entry = {more.code, {entry.count[0] + more.count[0], entry.count[1] + more.count[1]}};
        return;
    }
}

}  // namespace

void stats_update::add(const status_record& record) noexcept {
    if (record.head.kind == record_kind::connection) {
        const connection_status& status = record.connection;
        stats_record* stats = turn_to(status.net);
        if (stats == nullptr) return;
        add_traffic(stats->counted, status);
        if (status.owes_outcome != 0)
            merge_fallback(*stats, add_outcome(stats->counted, status, verdict_on(status, true)));
    } else if (record.head.kind == record_kind::counts) {
        if (stats_record* stats = turn_to(record.counts.net)) add_counts(stats->counted, record.counts);
    } else if (record.head.kind == record_kind::fallbacks) {
        stats_record* stats = turn_to(record.fallbacks.net);
        if (stats == nullptr) return;
        for (const fallback_count& entry : record.fallbacks.entries) merge_fallback(*stats, entry);
    }
}

stats_record* stats_update::turn_to(net_cookie net) noexcept {
    if (file_ >= 0 && net == net_) return stats_.get();
    save();
    stats_.reset(new (std::nothrow) stats_record);
    net_ = net;
    if (stats_) file_ = open_stats(directory_, net);
    // What could not be read must not be written over.
    if (file_ >= 0 && sys::call(SYS_pread64, file_, stats_.get(), sizeof *stats_, 0) < 0)
        sys::close(std::exchange(file_, -1));
    return file_ >= 0 ? stats_.get() : nullptr;
}

void stats_update::save() noexcept {
    if (file_ < 0) return;
    stats_->last_used = wall_seconds();
    sys::call(SYS_pwrite64, file_, stats_.get(), sizeof *stats_, 0);
    sys::close(std::exchange(file_, -1));
}

bool join_stats(int directory, net_cookie net) noexcept {
    const config::brief_file file{[&] { return open_stats(directory, net); }};
    if (!file) return false;
    // A mapping that is never touched keeps the lock, and costs no descriptor.
    if (mark_in_use(file.get())) mapping::of_file(file.get(), 1, false).release();
    // Only spaces sweeps out; two at once are harmless.
    const std::uint64_t now = wall_seconds();
    std::uint64_t last = 0;
    sys::call(SYS_pread64, file.get(), &last, sizeof last, offsetof(stats_record, last_swept));
    if (last == now) return false;
    sys::call(SYS_pwrite64, file.get(), &now, sizeof now, offsetof(stats_record, last_swept));
    return true;
}

}  // namespace usersmc::diag
