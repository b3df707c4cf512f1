#include "core/diag/status_file.hpp"

#include <sys/prctl.h>

#include <cstring>
#include <new>

#include "base/clock.hpp"
#include "base/mapping.hpp"
#include "base/random.hpp"
#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/diag/output.hpp"
#include "core/diag/process.hpp"
#include "core/diag/sweep.hpp"

namespace usersmc::diag::status_file {
namespace {

constexpr std::size_t first_size = 4096;
constexpr std::size_t largest_step = std::size_t{128} << 10U;
constexpr duration retry_pause = 1s;

struct open_file {
    hidden_fd fd;
    fixed_text<47> name;
    int owner = 0;
    std::size_t size = 0;
    std::size_t records = 0;
    /// Each maps the file from its start and reaches further than the last; records keep their addresses.
    std::array<mapping, 8> views;
    std::size_t view_count = 0;

    [[nodiscard]] std::span<std::byte> widest() const noexcept {
        return view_count == 0 ? std::span<std::byte>{} : views[view_count - 1].bytes();
    }
    [[nodiscard]] status_record* record(std::size_t index) const noexcept {
        return reinterpret_cast<status_record*>(widest().data() + sizeof(status_header)) + index;
    }
};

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

bool grow(open_file& target) noexcept {
    const std::size_t size = target.size + std::clamp(target.size, first_size, largest_step);
    if (!reserve_pages(target.fd.get(), target.size, size)) return false;
    if (size > target.widest().size()) {
        if (target.view_count == target.views.size()) return false;
        mapping wider = mapping::of_file(target.fd.get(), 8 * size);
        if (!wider) return false;
        target.views[target.view_count++] = std::move(wider);
    }
    target.size = size;
    const std::size_t records = (size - sizeof(status_header)) / sizeof(status_record);
    for (std::size_t i = records; i > target.records; --i) published.push(target.record(i - 1));
    target.records = records;
    return true;
}

void write_header(const open_file& target) noexcept {
    auto& header = *reinterpret_cast<status_header*>(target.widest().data());
    header = {.version = status_version,
              .header_size = sizeof(status_header),
              .record_size = sizeof(status_record),
              .pid = static_cast<std::uint32_t>(target.owner),
              .uid = static_cast<std::uint32_t>(sys::call(SYS_geteuid)),
              .process_name = process_name()};
    std::atomic_ref{header.magic}.store(status_magic, std::memory_order_release);
}

bool create(open_file& target, int directory) noexcept {
    target.owner = sys::getpid();
    target.name << status_prefix << target.owner << '.' << hex{random_word()};
    config::brief_file made{directory, target.name.c_str(), O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR};
    if (!made) return false;
    share_for_reading(made.get());
    if (mark_in_use(made.get())) target.fd = made.keep();
    if (!target.fd || !grow(target)) {
        sys::call(SYS_unlinkat, directory, target.name.c_str(), 0);
        return false;
    }
    write_header(target);
    return true;
}

bool make_room() noexcept {
    if (file != nullptr) return grow(*file);
    const int directory = config::run_directory::fd();
    if (directory < 0) return false;
    file = new (std::nothrow) open_file;
    if (file != nullptr && !create(*file, directory)) delete std::exchange(file, nullptr);
    return file != nullptr;
}

status_record* acquire_slowly() noexcept {
    const descriptor_guard guard;
    while (!is_sandboxed() && clock_now() >= next_attempt) {
        if (status_record* record = published.pop()) return record;
        if (!make_room()) next_attempt = clock_now() + retry_pause;
    }
    return new (std::nothrow) status_record{{.sequence = private_mark}};
}

}  // namespace

status_record* acquire() noexcept {
    status_record* record = published.pop();
    if (record == nullptr) return acquire_slowly();
    // A record is reused for ever, and must not count its way up to the mark.
    if (record->head.sequence >= private_mark / 2) record->head.sequence = 0;
    return record;
}

void release(status_record* record) noexcept {
    if (record->head.sequence >= private_mark) {
        delete record;
    } else {
        published.push(record);
    }
}

void abandon() noexcept {
    published.forget_all();
    next_attempt = {};
    delete std::exchange(file, nullptr);
}

void remove() noexcept {
    const descriptor_guard guard;
    if (file == nullptr || file->owner != sys::getpid()) return;
    for (std::size_t i = 0; i < file->records; ++i) {
        if (file->record(i)->head.kind == record_kind::connection) return;
    }
    sys::call(SYS_unlinkat, config::run_directory::fd(), file->name.c_str(), 0);
}

}  // namespace usersmc::diag::status_file
