#include "core/diag/status_part.hpp"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <new>
#include <optional>

#include "base/random.hpp"
#include "base/sys.hpp"
#include "core/config/run_directory.hpp"

namespace usersmc::diag {
namespace {

constexpr std::uint64_t part_magic = 0x31'636d'7372'6573'75;  // "usersmc1" on a little-endian host

// A killed process's segment waits for a sweep, which never comes if its run directory has gone. With so few
// keys, all our processes together use an eighth of the kernel's 4,096 segments at most, whatever happens.
constexpr key_t first_key = 0x534d4000;
constexpr key_t key_count = 512;
constexpr int keys_tried = 8;

std::optional<shmid_ds> describe(int segment) noexcept {
    shmid_ds about{};
    if (sys::call(SYS_shmctl, segment, IPC_STAT, &about) < 0) return std::nullopt;
    return about;
}

int make_segment(key_t key, std::size_t size) noexcept {
    return static_cast<int>(sys::call(SYS_shmget, key, size, IPC_CREAT | IPC_EXCL | SHM_R | SHM_W));
}

void open_to_readers(int segment) noexcept {
    const config::run_directory::audience admitted = config::run_directory::readers();
    std::optional<shmid_ds> about = admitted.permissions != 0 ? describe(segment) : std::nullopt;
    if (!about) return;
    about->shm_perm.mode |= admitted.permissions;
    if (admitted.permissions == S_IRGRP) about->shm_perm.gid = admitted.group;
    sys::call(SYS_shmctl, segment, IPC_SET, &*about);
}

/// Somebody else's segment may be of huge pages, which can run out.
bool make_readable(const mapping& memory, std::size_t size) noexcept {
    return memory && sys::call(SYS_madvise, memory.bytes().data(), size, MADV_POPULATE_READ) == 0;
}

}  // namespace

int status_part::claim_segment(std::size_t size) noexcept {
    int oldest = -1;
    shmid_ds about_oldest{};
    std::uint64_t draw = random_word();
    for (int i = 0; i < keys_tried; ++i, draw = std::rotr(draw, 8)) {
        const key_t key = first_key + static_cast<key_t>(draw % key_count);
        if (const int made = make_segment(key, size); made != -EEXIST) return made;
        const auto other = static_cast<int>(sys::call(SYS_shmget, key, 0, SHM_R | SHM_W));
        const std::optional<shmid_ds> about = describe(other);
        if (about && about->shm_nattch == 0 && (oldest < 0 || about->shm_dtime < about_oldest.shm_dtime)) {
            oldest = other;
            about_oldest = *about;
        }
    }
    // Its process has ended, and that one's file still has nearly all of it.
    inspect(oldest).remove();
    return oldest < 0 ? -1 : make_segment(about_oldest.shm_perm.__key, size);
}

status_part status_part::create(std::uint64_t token, std::size_t index) noexcept {
    status_part made;
    made.segment_ = std::max(claim_segment(size_of(index)), -1);
    if (made.segment_ >= 0) made.memory_ = mapping::of_segment(made.segment_, size_of(index), true);
    if (made.memory_) {
        open_to_readers(made.segment_);
    } else {
        made.remove();
        made.segment_ = -1;
        made.memory_ = mapping::anonymous(size_of(index));
    }
    if (made.memory_) new (made.memory_.as<label>()) label{part_magic, token, index, 0};
    return made;
}

status_part status_part::inspect(int segment) noexcept {
    const std::optional<shmid_ds> about = segment >= 0 ? describe(segment) : std::nullopt;
    if (!about || about->shm_perm.__key < first_key || about->shm_perm.__key >= first_key + key_count)
        return {};
    if (about->shm_segsz < sizeof(label) || about->shm_segsz > size_of(status_parts - 1)) return {};
    status_part found;
    found.memory_ = mapping::of_segment(segment, about->shm_segsz, false);
    if (!make_readable(found.memory_, sizeof(label)) || found.memory_.as<label>()->magic != part_magic)
        return {};
    found.segment_ = segment;
    return found;
}

status_part status_part::find(const status_header& header, std::size_t index) noexcept {
    if (header.token == 0 || header.record_size != sizeof(status_record)) return {};
    status_part found = inspect(header.segments[index]);
    if (!found || found.memory_.bytes().size() != size_of(index)) return {};
    const label& named = *found.memory_.as<label>();
    if (named.token != header.token || named.index != index) return {};
    found.used_ = std::min<std::size_t>(named.used.load(), capacity(index));
    if (!make_readable(found.memory_, sizeof(label) + found.records().size_bytes())) return {};
    return found;
}

std::span<status_record> status_part::records() const noexcept {
    if (!memory_) return {};
    return {reinterpret_cast<status_record*>(memory_.as<label>() + 1), used_};
}

status_record* status_part::extend() noexcept {
    if (sizeof(label) + (used_ + 1) * sizeof(status_record) > memory_.bytes().size()) return nullptr;
    memory_.as<label>()->used.store(++used_);
    return &records().back();
}

void status_part::remove() const noexcept {
    if (segment_ >= 0) sys::call(SYS_shmctl, segment_, IPC_RMID, nullptr);
}

}  // namespace usersmc::diag
