#include "core/diag/status_file.hpp"

#include <sys/prctl.h>

#include <new>

#include "base/clock.hpp"
#include "base/random.hpp"
#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/diag/output.hpp"
#include "core/diag/process.hpp"
#include "core/diag/status_part.hpp"
#include "core/diag/sweep.hpp"

namespace usersmc::diag::status_file {
namespace {

constexpr duration retry_pause = 1s;
/// Copies are paid for in time, by their number and their size, with this much credit.
constexpr duration copying_credit = 500ms;
constexpr duration price_of_a_copy = 4ms;
constexpr std::size_t copied_per_millisecond = 8192;

struct open_file {
    hidden_fd fd;
    ino_t inode = 0;
    fixed_text<47> name;
    status_header header;
    std::array<status_part, status_parts> parts;
    std::size_t part_count = 0;

    /// A vfork child has descriptors of its own.
    [[nodiscard]] bool is_ours() const noexcept { return static_cast<int>(header.pid) == sys::getpid(); }
};

// When the copies so far will have been paid for. Written under the descriptor guard; it orders nothing.
constinit std::atomic<instant> paid_until{};
// Both belong to the descriptor guard.
constinit open_file* file = nullptr;
constinit instant next_attempt{};

/// Records that have no owner. Its lock is the last of all.
class free_list {
public:
    void push(status_record* record) noexcept {
        const std::lock_guard lock{lock_};
        record->next_free = std::exchange(first_, record);
    }
    status_record* pop() noexcept {
        const std::lock_guard lock{lock_};
        return first_ == nullptr ? nullptr : std::exchange(first_, first_->next_free);
    }
    void forget_all() noexcept {
        lock_.reset();
        first_ = nullptr;
    }

private:
    mutex lock_;
    status_record* first_ = nullptr;
};
constinit free_list published;

/// Tells a private record from a published one. Even, like every sequence at rest.
constexpr std::uint32_t private_mark = 0x8000'0000;

stored_text<16> process_name() noexcept {
    std::array<char, 32> buffer{};
    if (sys::call(SYS_gettid) != sys::getpid()) {
        // A thread may have a name of its own.
        std::string_view name = config::brief_file{AT_FDCWD, "/proc/self/comm", O_RDONLY}.read(buffer);
        if (name.ends_with('\n')) return name.substr(0, name.size() - 1);
    }
    sys::call(SYS_prctl, PR_GET_NAME, buffer.data());
    return std::string_view{buffer.data()};
}

bool write_copy(const open_file& source) noexcept {
    std::array<iovec, 1 + status_parts> pieces{
        {{const_cast<status_header*>(&source.header), sizeof source.header}}};
    std::size_t size = sizeof source.header;
    for (std::size_t i = 0; i < source.part_count; ++i) {
        const std::span<status_record> records = source.parts[i].records();
        pieces[1 + i] = {records.data(), records.size_bytes()};
        size += records.size_bytes();
    }
    const duration price = price_of_a_copy + std::chrono::milliseconds{size / copied_per_millisecond};
    paid_until.store(std::max(paid_until.load(), clock_now()) + price, std::memory_order_relaxed);
    // A program that has closed the descriptor behind our back may have a file of its own under that number.
    struct stat status {};
    if (sys::call(SYS_fstat, source.fd.get(), &status) < 0 || status.st_ino != source.inode) return false;
    return source.is_ours() && may_grow_file_to(size) &&
           sys::call(SYS_pwritev, source.fd.get(), pieces.data(), 1 + source.part_count, 0, 0) > 0;
}

/// Readers find a part only through the header.
bool add_part(open_file& target) noexcept {
    if (target.part_count == status_parts) return false;
    status_part& part = target.parts[target.part_count];
    part = status_part::create(target.header.token, target.part_count);
    if (!part) return false;
    target.header.segments[target.part_count++] = part.segment();
    if (write_copy(target) || target.part_count > 1) return true;
    part.remove();
    return false;
}

bool create(open_file& target, int directory) noexcept {
    target.header = {.magic = status_magic,
                     .version = status_version,
                     .header_size = sizeof(status_header),
                     .record_size = sizeof(status_record),
                     .pid = static_cast<std::uint32_t>(sys::getpid()),
                     .uid = static_cast<std::uint32_t>(sys::call(SYS_geteuid)),
                     .process_name = process_name(),
                     .token = random_word() | 1U};
    target.header.segments.fill(-1);
    target.name << status_prefix << target.header.pid << '.' << hex{target.header.token};
    config::brief_file made{directory, target.name.c_str(), O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR};
    if (!made) return false;
    share_for_reading(made.get());
    target.inode = made.status().st_ino;
    if (mark_in_use(made.get())) target.fd = made.keep();
    if (target.fd && add_part(target)) return true;
    sys::call(SYS_unlinkat, directory, target.name.c_str(), 0);
    return false;
}

bool open_if_need_be() noexcept {
    if (file != nullptr) return true;
    const int directory = config::run_directory::fd();
    if (directory < 0) return false;
    file = new (std::nothrow) open_file;
    if (file != nullptr && !create(*file, directory)) delete std::exchange(file, nullptr);
    return file != nullptr;
}

status_record* new_record() noexcept {
    if (!open_if_need_be()) return nullptr;
    const auto extend = [] { return file->parts[file->part_count - 1].extend(); };
    status_record* record = extend();
    return record == nullptr && add_part(*file) ? extend() : record;
}

status_record* acquire_slowly() noexcept {
    const descriptor_guard guard;
    if (!is_sandboxed() && clock_now() >= next_attempt) {
        if (status_record* record = new_record()) return record;
        next_attempt = clock_now() + retry_pause;
    }
    return new (std::nothrow) status_record{{.sequence = private_mark}};
}

bool has_connections(const open_file& source) noexcept {
    return std::ranges::any_of(source.parts, [](const status_part& part) {
        return std::ranges::any_of(part.records(), [](status_record& record) {
            // Other threads may still be changing theirs. The kind orders nothing.
            return std::atomic_ref{record.head.kind}.load(std::memory_order_relaxed) ==
                   record_kind::connection;
        });
    });
}

}  // namespace

bool is_published(const status_record& record) noexcept {
    return record.head.sequence < private_mark;
}

status_record* acquire() noexcept {
    status_record* record = published.pop();
    if (record == nullptr) return acquire_slowly();
    // A record is reused for ever, and must not count its way up to the mark.
    if (record->head.sequence >= private_mark / 2) record->head.sequence = 0;
    return record;
}

void release(status_record* record) noexcept {
    if (is_published(*record)) {
        published.push(record);
    } else {
        delete record;
    }
}

void prepare() noexcept {
    const descriptor_guard guard;
    if (!is_sandboxed()) open_if_need_be();
}

void create_again() noexcept {
    const descriptor_guard guard;
    const mode_t mode = permissions();
    if (mode == 0 || !file->is_ours()) return;
    const config::brief_file made{config::run_directory::fd(), file->name.c_str(), O_RDWR | O_CREAT | O_EXCL,
                                  S_IRUSR | S_IWUSR};
    if (!made || !mark_in_use(made.get()) || sys::call(SYS_dup3, made.get(), file->fd.get(), O_CLOEXEC) < 0)
        return;
    file->inode = made.status().st_ino;
    set_permissions(mode);
    write_copy(*file);
}

bool refresh() noexcept {
    if (is_sandboxed()) return true;
    if (paid_until.load(std::memory_order_relaxed) > clock_now() + copying_credit) return false;
    refresh_now();
    return true;
}

void refresh_now() noexcept {
    const descriptor_guard guard;
    if (file != nullptr && !is_sandboxed()) write_copy(*file);
}

mode_t permissions() noexcept {
    struct stat status {};
    if (file == nullptr || is_sandboxed() || sys::call(SYS_fstat, file->fd.get(), &status) < 0) return 0;
    return status.st_ino == file->inode ? status.st_mode & ALLPERMS : 0;
}

void set_permissions(mode_t mode) noexcept {
    if (permissions() != 0) sys::call(SYS_fchmod, file->fd.get(), mode);
}

void abandon() noexcept {
    published.forget_all();
    next_attempt = {};
    paid_until.store({});
    delete std::exchange(file, nullptr);
}

void remove() noexcept {
    const descriptor_guard guard;
    if (file == nullptr || !file->is_ours()) return;
    write_copy(*file);
    if (!has_connections(*file)) sweep_own(file->name.c_str(), file->fd.get(), file->header);
}

}  // namespace usersmc::diag::status_file
