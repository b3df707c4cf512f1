#include "core/config/run_directory.hpp"

#include <linux/mount.h>
#include <linux/openat2.h>
#include <unistd.h>

#include <cstdio>
#include <new>

#include "base/clock.hpp"
#include "base/random.hpp"
#include "core/config/files.hpp"
#include "core/config/text.hpp"

namespace usersmc::config::run_directory {
namespace {

constexpr mode_t open_to_all = S_ISVTX | ACCESSPERMS;
constexpr duration retry_pause = 1s;

// Set under the descriptor guard to a descriptor that is already open. Never freed, so readers need no lock.
constinit std::atomic<hidden_fd*> held{nullptr};
// The rest belongs to the descriptor guard.
constinit fixed_text<255> last_problem;
constinit int last_error = 0;
constinit instant next_attempt{};
constinit path_text opened_path;
constinit audience admitted;
constinit bool is_detached = false;
constinit bool is_outside = false;

/// What the parent user namespace calls `uid`. Every user's `unshare -r` is root, and they share /dev/shm.
std::uint64_t outer_uid(std::uint64_t uid) noexcept {
    std::array<char, 512> buffer{};
    std::string_view map = brief_file{AT_FDCWD, "/proc/self/uid_map", O_RDONLY}.read(buffer);
    const auto next_number = [&] {
        map = trimmed(map);
        return parse_number<std::uint64_t>(take_until(map, " \n")).value_or(0);
    };
    while (!map.empty()) {
        const std::uint64_t inside = next_number();
        const std::uint64_t outside = next_number();
        const std::uint64_t count = next_number();
        if (uid >= inside && uid - inside < count) return outside + (uid - inside);
    }
    return uid;
}

int fail(const path_text& where, long error, std::string_view why = {}) noexcept {
    last_problem =
        fixed_text<255>::of(fixed_text<160>::of(where), ": ", why.empty() ? error_text(error) : why);
    return static_cast<int>(error);
}

long make_with_parents(const path_text& where, mode_t mode) noexcept {
    const long result = sys::call(SYS_mkdirat, AT_FDCWD, where.c_str(), mode);
    if (result != -ENOENT) return result;
    const std::string_view whole = where.view();
    for (std::size_t end = whole.find('/', 1); end != std::string_view::npos;
         end = whole.find('/', end + 1)) {
        sys::call(SYS_mkdirat, AT_FDCWD, path_text::of(std::string_view{whole.data(), end}).c_str(), mode);
    }
    return sys::call(SYS_mkdirat, AT_FDCWD, where.c_str(), mode);
}

/// Gets its name only once it has its mode, so that another user never meets it half made.
long make_inner(int outer) noexcept {
    const auto draft = fixed_text<31>::of(inner_name, '.', hex{random_word()});
    if (const long made = sys::call(SYS_mkdirat, outer, draft.c_str(), S_IRWXU); made < 0) return made;
    const brief_file directory{outer, draft.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW};
    long result = directory ? sys::call(SYS_fchmod, directory.get(), open_to_all) : directory.get();
    if (result == 0) {
        result = sys::call(SYS_renameat2, outer, draft.c_str(), outer, inner_name, RENAME_NOREPLACE);
    }
    if (result < 0) sys::call(SYS_unlinkat, outer, draft.c_str(), AT_REMOVEDIR);
    return result == -EEXIST ? 0 : result;
}

int open_inner(const path_text& where, int outer) noexcept {
    if (sys::call(SYS_faccessat, outer, inner_name, F_OK) == -ENOENT) {
        if (const long made = make_inner(outer); made < 0) return fail(where, made);
    }
    brief_file inner{outer, inner_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW};
    if (!inner) return fail(where, inner.get());
    if (const long writable = sys::call(SYS_faccessat, inner.get(), ".", W_OK); writable < 0) {
        return fail(where, writable);
    }
    if (const int number = fd_if_open(); number >= 0)
        return static_cast<int>(sys::call(SYS_dup3, inner.get(), number, O_CLOEXEC));
    hidden_fd kept = inner.keep();
    if (!kept) return fail(where, -EMFILE);
    auto* owner = new (std::nothrow) hidden_fd{std::move(kept)};
    if (owner == nullptr) return fail(where, -ENOMEM);
    opened_path = where;
    held.store(owner, std::memory_order_release);
    return owner->get();
}

/// Whether everybody may pass through the directories above `outer`.
bool is_in_public_place(int outer) noexcept {
    struct stat status {};
    struct stat root {};
    sys::call(SYS_newfstatat, AT_FDCWD, "/", &root, 0);
    for (auto up = fixed_text<255>::of(".."); sys::call(SYS_newfstatat, outer, up.c_str(), &status, 0) == 0 &&
                                              (status.st_mode & S_IXOTH) != 0 && up.size() < 250;
         up << "/..") {
        if (status.st_dev == root.st_dev && status.st_ino == root.st_ino) return true;
    }
    return false;
}

audience audience_of(const brief_file& outer) noexcept {
    const struct stat status = outer.status();
    if ((status.st_mode & S_IXGRP) == 0) return {};
    const bool is_public = (status.st_mode & S_IXOTH) != 0 && is_in_public_place(outer.get());
    return {static_cast<mode_t>(is_public ? S_IRGRP | S_IROTH : S_IRGRP), status.st_gid};
}

/// Takes `other` for the held descriptor if it is the same directory.
bool trade_for(brief_file other, hidden_fd& owner) noexcept {
    struct stat ours {};
    const struct stat theirs = other.status();
    if (!other || sys::call(SYS_fstat, owner.get(), &ours) < 0) return false;
    if (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino) return false;
    owner.reset();
    owner = other.keep();
    return static_cast<bool>(owner);
}

int open_directory(bool is_first = true) noexcept {
    const bool is_default = current().run_directory.size() == 0;
    const path_text where = path();
    const long made =
        is_default || is_first ? make_with_parents(where, is_default ? S_IRWXU : ACCESSPERMS) : 0;
    const brief_file outer{AT_FDCWD, where.c_str(), O_PATH | (is_default ? O_NOFOLLOW : O_DIRECTORY)};
    if (!outer) return fail(where, outer.get() == -ENOENT && made < 0 ? made : outer.get());
    if (is_default) {
        // Anybody can create this name first.
        const struct stat status = outer.status();
        if (!S_ISDIR(status.st_mode)) return fail(where, -ENOTDIR);
        if (status.st_uid != sys::call(SYS_geteuid)) return fail(where, -EPERM, "Belongs to another user");
        if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
            return fail(where, -EPERM, "Is open to other users; its mode must be 0700");
        }
    }
    if (!is_default) admitted = audience_of(outer);
    is_detached = false;
    return open_inner(where, outer.get());
}

}  // namespace

int fd() noexcept {
    const hidden_fd* owner = held.load(std::memory_order_acquire);
    if (owner != nullptr && *owner) return owner->get();
    const descriptor_guard guard;
    owner = held.load(std::memory_order_acquire);
    if (owner != nullptr && *owner) return owner->get();
    if (clock_now() < next_attempt) return last_error;
    const int result = open_directory();
    if (result < 0) {
        last_error = result;
        // A shortage of descriptors often ends with the next close.
        if (result != -EMFILE) next_attempt = clock_now() + retry_pause;
    }
    return result;
}

bool follow_removal() noexcept {
    const descriptor_guard guard;
    struct stat status {};
    if (sys::call(SYS_fstat, fd_if_open(), &status) < 0 || !S_ISDIR(status.st_mode)) return false;
    // A process that has become another user has another default.
    return status.st_nlink > 0 ||
           (!is_outside && path().view() == opened_path.view() && open_directory(false) >= 0);
}

fixed_text<255> problem() noexcept {
    const descriptor_guard guard;
    return last_problem;
}

path_text path() noexcept {
    const path_text& chosen = current().run_directory;
    if (chosen.size() != 0) return chosen;
    return path_text::of(default_prefix, outer_uid(static_cast<std::uint64_t>(sys::call(SYS_geteuid))));
}

audience readers() noexcept {
    const descriptor_guard guard;
    return admitted;
}

int fd_if_open() noexcept {
    const hidden_fd* owner = held.load(std::memory_order_acquire);
    return owner != nullptr ? owner->get() : -1;
}

bool follow_new_root() noexcept {
    const descriptor_guard guard;
    hidden_fd* owner = held.load();
    if (owner == nullptr || !*owner || is_detached) return true;
    const auto inner = path_text::of(opened_path, '/', inner_name);
    // The kernel's links in /proc lead out of any root.
    const open_how how{.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
    const auto by_path = [&] { return sys::call(SYS_openat2, AT_FDCWD, inner.c_str(), &how, sizeof how); };
    if (trade_for(brief_file{by_path}, *owner)) return true;
    // Takes CAP_SYS_ADMIN. A mount that is attached nowhere has nothing above it.
    const auto as_mount = [&] {
        return sys::call(SYS_open_tree, owner->get(), "",
                         OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    };
    is_detached = trade_for(brief_file{as_mount}, *owner);
    is_outside = !is_detached;
    return is_detached;
}

void give_up(std::string_view why) noexcept {
    const descriptor_guard guard;
    if (hidden_fd* owner = held.load()) owner->reset();
    last_error = fail(opened_path, -ENOENT, why);
    next_attempt = never;
}

void give_up_if_outside() noexcept {
    const descriptor_guard guard;
    if (is_outside) give_up("Is outside this process's root");
}

bool is_given_up() noexcept {
    const descriptor_guard guard;
    return next_attempt == never;
}

}  // namespace usersmc::config::run_directory
