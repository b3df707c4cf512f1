#include "core/negotiate/peer_registry.hpp"

#include <sys/resource.h>

#include <bit>

#include "base/clock.hpp"
#include "base/immortal.hpp"
#include "base/random.hpp"
#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/negotiate/stamp_segment.hpp"

namespace usersmc::peer_registry {
namespace {

// Lock offsets. Entries are two bytes apart, because the kernel merges neighbours.
constexpr off_t listeners = 0;
constexpr off_t clients = off_t{1} << 20;
constexpr off_t tokens = off_t{1} << 24;
constexpr off_t confined = off_t{1} << 26;
/// Each process locks the entry of its stamp segment's ID plus one.
constexpr off_t segments = off_t{1} << 33;
constexpr off_t segments_end = 2 * segments;
constexpr off_t tuples = off_t{1} << 62;
constexpr int tuple_span_bits = 24;
constexpr process_token token_count = 1U << (tuple_span_bits - 1);
constexpr std::size_t max_publishers = 64;

// Stamps are in a segment, and also in the file while some process on the registry does not share that
// segment. The file is never mapped, since truncating it would raise SIGBUS.
using stamp = stamp_segment::stamp;
constexpr std::size_t stamp_count = stamp_segment::stamp_count;
/// A newcomer may miss stamps for this long, which can only give a brief connection the wrong reason.
constexpr duration outsider_check_interval = 1ms;
constexpr std::size_t file_size = stamp_count * sizeof(stamp);

constinit immortal<hidden_fd> registry_file;
constinit immortal<stamp_segment> shared_stamps;
// Belongs to the descriptor guard.
constinit ino_t registry_inode = 0;
// Stored after those, of which only the file behind the number changes afterwards.
constinit std::atomic<bool> is_open{false};
// A hint, as is the next: writing past RLIMIT_FSIZE would raise SIGXFSZ.
constinit std::atomic<bool> may_write{false};
constinit std::array<std::atomic<std::uint64_t>, 1024> announced_clients{};
// A cache and its age; a lost update costs one more look.
constinit std::atomic<bool> saw_outsider{true};
constinit std::atomic<instant> outsiders_checked{};

long lock_call(int command, flock& range) noexcept {
    if (!*registry_file) return -EBADF;
    return sys::call(SYS_fcntl, registry_file->get(), command, &range);
}

bool set(int command, short type, off_t offset) noexcept {
    flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    return lock_call(command, range) == 0;
}

/// Some lock in the range. Asking as the other kind of owner finds this process's own locks too.
std::optional<off_t> find(int command, off_t start, off_t length) noexcept {
    flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    if (lock_call(command, range) < 0 || range.l_type == F_UNLCK) return std::nullopt;
    return std::max(range.l_start, start);
}

/// FNV-1a, with a last mix so that every bit counts.
std::uint64_t hash(const four_tuple& tuple, bool is_client) noexcept {
    std::uint64_t value = 0xcbf29ce484222325;
    const auto add = [&](std::uint64_t word) { value = (value ^ word) * 0x100000001b3; };
    for (const endpoint& end : {tuple.client, tuple.server}) {
        for (const std::uint32_t word : std::bit_cast<std::array<std::uint32_t, 4>>(end.address.bytes))
            add(word);
        add(end.port);
    }
    add(is_client ? 1 : 2);
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

/// Two, since another connection's stamp may take either.
std::array<std::size_t, 2> places_of(std::uint64_t key) noexcept {
    return {key % stamp_count, key / stamp_count % stamp_count};
}

off_t span_of(const four_tuple& tuple, bool is_client) noexcept {
    return tuples + static_cast<off_t>(hash(tuple, is_client) >> 27 << tuple_span_bits);
}

off_t entry_of(const stamp_segment& segment) noexcept {
    return segments + 2 * (off_t{segment.id()} + 1);
}

void share_stamps(std::uint64_t registry) noexcept {
    // Other users could not be trusted with it.
    if (config::run_directory::readers().permissions == 0) {
        const auto entry = find(F_OFD_GETLK, segments + 2, segments_end - segments - 2);
        *shared_stamps = entry ? stamp_segment::join(static_cast<int>((*entry - segments) / 2 - 1), registry)
                               : stamp_segment::create(registry);
    }
    set(F_OFD_SETLK, F_RDLCK, entry_of(*shared_stamps));
}

bool has_outsider() noexcept {
    if (!*shared_stamps) return true;
    const instant now = clock_now();
    if (now - outsiders_checked.load(std::memory_order_relaxed) > outsider_check_interval) {
        const off_t own = entry_of(*shared_stamps);
        saw_outsider.store(
            find(F_OFD_GETLK, segments, own - segments) || find(F_OFD_GETLK, own + 1, segments_end - own),
            std::memory_order_relaxed);
        outsiders_checked.store(now, std::memory_order_relaxed);
    }
    return saw_outsider.load(std::memory_order_relaxed);
}

int open_in(int directory, int flags) noexcept {
    config::brief_file file{directory, "board", O_RDWR | O_NOFOLLOW | flags, 0666};
    if (!file) return file.get();
    const struct stat status = file.status();
    if (!S_ISREG(status.st_mode)) return -EINVAL;
    if ((flags & O_CREAT) != 0) sys::call(SYS_fchmod, file.get(), 0666);
    limits_changed();
    registry_inode = status.st_ino;
    if (is_open.load()) {
        if (const long moved = sys::call(SYS_dup3, file.get(), registry_file->get(), O_CLOEXEC); moved < 0)
            return static_cast<int>(moved);
        // Those who come back with us have the segment, and to the others we are outsiders.
        set(F_OFD_SETLK, F_RDLCK, entry_of(*shared_stamps));
        return 0;
    }
    *registry_file = file.keep();
    if (!*registry_file) return -EMFILE;
    share_stamps(status.st_ino ^ status.st_dev << 40U);
    return 0;
}

int open_or_create() noexcept {
    const int directory = config::run_directory::fd();
    if (directory < 0) return directory;
    // O_CREAT is refused for another user's file in a sticky directory.
    int result = open_in(directory, 0);
    if (result == -ENOENT) result = open_in(directory, O_CREAT | O_EXCL);
    return result == -EEXIST ? open_in(directory, 0) : result;
}

}  // namespace

int open() noexcept {
    if (is_open.load()) return 0;
    const descriptor_guard guard;
    if (is_open.load()) return 0;
    const int result = open_or_create();
    is_open.store(result == 0);
    return result;
}

bool is_removed() noexcept {
    if (!is_open.load()) return false;
    const descriptor_guard guard;
    struct stat status {};
    return sys::call(SYS_fstat, registry_file->get(), &status) == 0 && status.st_ino == registry_inode &&
           status.st_nlink == 0;
}

bool open_again() noexcept {
    const descriptor_guard guard;
    if (open_or_create() < 0) return false;
    for (std::atomic<std::uint64_t>& ports : announced_clients) ports.store(0);
    return true;
}

std::uint64_t identity() noexcept {
    return registry_inode;
}

std::uint64_t name_of(const four_tuple& tuple, bool is_client) noexcept {
    return hash(tuple, is_client);
}

void limits_changed() noexcept {
    rlimit limit{};
    may_write =
        sys::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit) == 0 && limit.rlim_cur >= file_size;
}

void announce_listener(std::uint16_t port) noexcept {
    set(F_OFD_SETLK, F_RDLCK, listeners + 2 * off_t{port});
}

void withdraw_listener(std::uint16_t port) noexcept {
    set(F_OFD_SETLK, F_UNLCK, listeners + 2 * off_t{port});
}

bool has_listener(std::uint16_t port) noexcept {
    return find(F_GETLK, listeners + 2 * off_t{port}, 1).has_value();
}

bool has_announced_client(std::uint16_t port) noexcept {
    return (announced_clients[port / 64].load() >> port % 64 & 1) != 0;
}

void announce_client(std::uint16_t port) noexcept {
    if (!has_announced_client(port) && set(F_OFD_SETLK, F_RDLCK, clients + 2 * off_t{port})) {
        announced_clients[port / 64].fetch_or(std::uint64_t{1} << port % 64);
    }
}

bool has_client(std::uint16_t port) noexcept {
    return find(F_GETLK, clients + 2 * off_t{port}, 1).has_value();
}

void leave_stamp(const four_tuple& tuple, bool is_client, diag::reason refusal) noexcept {
    if (!is_open.load()) return;
    const std::uint64_t key = hash(tuple, is_client);
    const stamp mark = static_cast<stamp>(key >> 32) ^ diag::code_of(refusal);
    const bool needs_file = may_write && has_outsider();
    for (const std::size_t place : places_of(key)) {
        if (*shared_stamps) (*shared_stamps)[place].store(mark, std::memory_order_relaxed);
        if (needs_file)
            sys::call(SYS_pwrite64, registry_file->get(), &mark, sizeof mark, place * sizeof mark);
    }
}

std::optional<diag::reason> read_stamp(const four_tuple& tuple, bool is_client) noexcept {
    if (!is_open.load()) return std::nullopt;
    const std::uint64_t key = hash(tuple, is_client);
    // Another connection's stamp all but never gives a code.
    const auto decode = [&](stamp mark) {
        const diag::reason found{mark ^ static_cast<stamp>(key >> 32)};
        return found == diag::reason::none || diag::is_known(found) ? std::optional{found} : std::nullopt;
    };
    for (const std::size_t place : places_of(key)) {
        if (!*shared_stamps) break;
        if (const auto found = decode((*shared_stamps)[place].load(std::memory_order_relaxed))) return found;
    }
    // An outsider may have stamped and gone.
    for (const std::size_t place : places_of(key)) {
        stamp mark = 0;
        if (sys::call(SYS_pread64, registry_file->get(), &mark, sizeof mark, place * sizeof mark) > 0 &&
            decode(mark))
            return decode(mark);
    }
    return std::nullopt;
}

std::optional<process_token> claim_token() noexcept {
    constexpr int attempts = 16;
    for (int i = 0; i < attempts; ++i) {
        const auto token = static_cast<process_token>(random_word() % token_count);
        if (claim_again(token)) return token;
    }
    return std::nullopt;
}

bool claim_again(process_token token) noexcept {
    return set(F_SETLK, F_WRLCK, tokens + 2 * off_t{token});
}

void announce_confined(process_token token) noexcept {
    set(F_SETLK, F_RDLCK, confined + 2 * off_t{token});
}

bool is_confined(process_token token) noexcept {
    return find(F_OFD_GETLK, confined + 2 * off_t{token}, 1).has_value();
}

bool has_confined() noexcept {
    return find(F_OFD_GETLK, confined, 2 * off_t{token_count}).has_value();
}

void release_token(process_token token) noexcept {
    set(F_SETLK, F_UNLCK, tokens + 2 * off_t{token});
}

bool is_claimed(process_token token) noexcept {
    return find(F_OFD_GETLK, tokens + 2 * off_t{token}, 1).has_value();
}

void publish(const four_tuple& tuple, bool is_client, process_token token) noexcept {
    set(F_SETLK, F_RDLCK, span_of(tuple, is_client) + 2 * off_t{token});
}

void unpublish(const four_tuple& tuple, bool is_client, process_token token) noexcept {
    set(F_SETLK, F_UNLCK, span_of(tuple, is_client) + 2 * off_t{token});
}

std::vector<process_token> publishers(const four_tuple& tuple, bool is_client) {
    const off_t span = span_of(tuple, is_client);
    std::vector<process_token> found;
    // The kernel names any one lock in a range, so the parts on both sides of it are searched in turn.
    std::vector<std::pair<off_t, off_t>> ranges{{span, span + (off_t{1} << tuple_span_bits)}};
    while (!ranges.empty() && found.size() < max_publishers) {
        const auto [first, last] = ranges.back();
        ranges.pop_back();
        const auto offset = first < last ? find(F_OFD_GETLK, first, last - first) : std::nullopt;
        if (!offset) continue;
        found.push_back(static_cast<process_token>((*offset - span) / 2));
        ranges.insert(ranges.end(), {{first, *offset}, {*offset + 1, last}});
    }
    return found;
}

}  // namespace usersmc::peer_registry
