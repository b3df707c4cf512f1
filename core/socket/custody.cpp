#include "core/socket/custody.hpp"

#include <sys/stat.h>

#include <bit>
#include <mutex>

#include "base/mutex.hpp"
#include "base/sys.hpp"
#include "core/socket/kernel_socket.hpp"

namespace usersmc {
namespace {

/// The modification time, and then the access time. A splice may set the second, which only fails a proof.
struct custody_record {
    static constexpr std::uint64_t own_format = 0x5c1;
    /// A count that gets here stays here.
    static constexpr std::uint64_t countless = 255;

    std::uint64_t ticket : 32 = 0;
    std::uint64_t families : 8 = 0;
    std::uint64_t is_client : 1 = 0;
    std::uint64_t hides_saved_syn : 1 = 0;
    std::uint64_t has_syn : 1 = 0;
    std::uint64_t has_timestamp : 1 = 0;
    std::uint64_t timestamp_high : 4 = 0;
    std::uint64_t has_outcome : 1 = 0;
    std::uint64_t format : 11 = 0;
    std::uint64_t beyond_first_time : 4 = 0;

    std::uint64_t sequence : 32 = 0;
    std::uint64_t timestamp_low : 28 = 0;
    std::uint64_t beyond_second_time : 4 = 0;

    void add_family() noexcept { families += families < countless ? 1 : 0; }
};

/// Sixty bits make a time that a 32-bit program can still be told.
constexpr int fraction_bits = 29;

std::uint64_t bits_of(const timespec& time) noexcept {
    return static_cast<std::uint64_t>(time.tv_sec) << fraction_bits |
           static_cast<std::uint64_t>(time.tv_nsec);
}

timespec time_of(std::uint64_t bits) noexcept {
    return {static_cast<time_t>(bits >> fraction_bits), static_cast<long>(bits % (1U << fraction_bits))};
}

/// A new socket can have the times of a dead one. With this mask that one's ticket names nobody.
std::uint32_t mask_for(const struct stat& status) noexcept {
    return static_cast<std::uint32_t>(status.st_ino) * 0x9e3779b1;
}

std::optional<custody_record> record_of(int fd) noexcept {
    struct stat status {};
    if (sys::call(SYS_fstat, fd, &status) < 0) return std::nullopt;
    auto found = std::bit_cast<custody_record>(std::array{bits_of(status.st_mtim), bits_of(status.st_atim)});
    found.ticket ^= mask_for(status);
    return found.format == custody_record::own_format ? std::optional{found} : std::nullopt;
}

/// The record, which nobody else changes meanwhile.
class open_record {
public:
    explicit open_record(int fd) noexcept : fd_{fd}, alone_{kernel_socket{fd}, true}, found{record_of(fd)} {}

    [[nodiscard]] bool save() const noexcept {
        struct stat status {};
        if (sys::call(SYS_fstat, fd_, &status) < 0) return false;
        custody_record masked = *found;
        masked.ticket ^= mask_for(status);
        const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(masked);
        const std::array times{time_of(words[1]), time_of(words[0])};
        return sys::call(SYS_utimensat, fd_, nullptr, times.data(), 0) == 0;
    }

private:
    // The kernel's lock does not keep this process's own threads out. A locked connection holds forks up.
    static inline constinit mutex one_at_a_time_;
    std::lock_guard<mutex> guard_{one_at_a_time_};
    int fd_;
    holders_lock alone_;

public:
    std::optional<custody_record> found;
};

}  // namespace

custody::ticket custody::pending(int fd) noexcept {
    return record_of(fd).value_or(custody_record{}).ticket;
}

void custody::add_stranger(int fd) noexcept {
    open_record record{fd};
    if (!record.found) return;
    record.found->add_family();
    std::ignore = record.save();
}

bool custody::issue(ticket named, bool may_repeat, const legacy& facts) const noexcept {
    open_record record{fd_};
    const bool is_counted = family_.has_mark(holders::in_custody);
    if (!record.found && is_counted) return false;
    // Only the family that made the socket is not counted, so what it finds is a dead socket's.
    custody_record& now = is_counted ? *record.found : record.found.emplace();
    if (now.ticket != 0 && (now.ticket != named || !may_repeat)) return false;
    if (!is_counted) now.add_family();
    now.format = custody_record::own_format;
    now.ticket = named;
    now.is_client = facts.is_client ? 1 : 0;
    now.has_outcome = family_.has_mark(holders::outcome_counted) ? 1 : 0;
    now.hides_saved_syn = facts.hides_saved_syn ? 1 : 0;
    if (facts.syn) {
        now.has_syn = 1;
        now.sequence = facts.syn->first_sequence;
        now.has_timestamp = facts.syn->timestamp ? 1 : 0;
        now.timestamp_low = facts.syn->timestamp.value_or(0);
        now.timestamp_high = facts.syn->timestamp.value_or(0) >> 28;
    }
    if (!record.save()) return false;
    family_.set_mark(holders::in_custody, true);
    return true;
}

void custody::withdraw(ticket named) const noexcept {
    open_record record{fd_};
    if (!record.found || record.found->ticket != named) return;
    record.found->ticket = 0;
    std::ignore = record.save();
}

std::optional<custody::legacy> custody::claim(ticket named) const noexcept {
    open_record record{fd_};
    if (!record.found || record.found->ticket != named) return std::nullopt;
    custody_record& now = *record.found;
    now.ticket = 0;
    now.add_family();
    if (!record.save()) return std::nullopt;
    family_.set_mark(holders::in_custody, true);
    if (now.has_outcome != 0) family_.set_mark(holders::outcome_counted, true);
    legacy facts{now.is_client != 0, now.hides_saved_syn != 0, std::nullopt};
    if (now.has_syn != 0) facts.syn = {static_cast<std::uint32_t>(now.sequence), std::nullopt};
    if (facts.syn && now.has_timestamp != 0)
        facts.syn->timestamp = static_cast<std::uint32_t>(now.timestamp_high) << 28 | now.timestamp_low;
    return facts;
}

void custody::leave(holder_watch relatives) const noexcept {
    if (!family_.has_mark(holders::in_custody)) return;
    open_record record{fd_};
    // In this order, since a relative marks a loss and then leaves.
    if (!record.found || relatives.finds_others(clock_now()) || family_.is_lost()) return;
    if (!family_.has_mark(holders::in_custody) || record.found->families == custody_record::countless) return;
    --record.found->families;
    if (record.save()) family_.set_mark(holders::in_custody, false);
}

bool custody::come_back() const noexcept {
    open_record record{fd_};
    if (family_.has_mark(holders::in_custody)) return true;
    if (record.found) record.found->add_family();
    if (!record.found || !record.save()) return false;
    family_.set_mark(holders::in_custody, true);
    return true;
}

custody::company custody::others() const noexcept {
    if (!family_.has_mark(holders::in_custody)) return company::none;
    const open_record record{fd_};
    if (!record.found || record.found->families != 1) return company::others;
    return record.found->ticket != 0 ? company::heir_to_come : company::none;
}

}  // namespace usersmc
