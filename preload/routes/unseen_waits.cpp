#include "preload/routes/unseen_waits.hpp"

#include <sys/stat.h>

#include <bit>

#include "base/fixed_text.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/table/table.hpp"
#include "core/negotiate/lookout.hpp"
#include "preload/routes/loaded_object.hpp"
#include "preload/routes/proc_file.hpp"

namespace usersmc::unseen_waits {
namespace {

void keep_on_tcp(socket_entry& ours, std::string_view detail) noexcept {
    lookout::has_found_unseen_wait.store(true, std::memory_order_relaxed);
    escape::socket_soon(ours, diag::reason::unseen_wait, detail);
}

proc_file description_of(int fd) noexcept {
    return proc_file{fixed_text<63>::of("/proc/thread-self/fdinfo/", fd).c_str()};
}

/// Calls `visit(socket)` for each of ours that the kernel lists in an epoll set's description.
template <class Visit>
void for_each_member(const proc_file& description, Visit visit) noexcept {
    description.for_each_line([&](std::string_view line) {
        const std::optional<std::uint64_t> fd = proc_file::number_after(line, "tfd:", 10);
        const ref<socket_entry> member =
            fd ? look_up<socket_entry>(static_cast<int>(*fd)) : ref<socket_entry>{};
        // The number is the one that the file had when it was added, perhaps in another process.
        const auto is_same_file = [&] {
            struct stat status {};
            return sys::call(SYS_fstat, *fd, &status) == 0 &&
                   status.st_ino == proc_file::number_after(line, "ino:", 16);
        };
        if (member) visit(*member, is_same_file);
    });
}

void keep_members_on_tcp(const proc_file& description, std::string_view detail) noexcept {
    for_each_member(description, [&](socket_entry& member, auto is_same_file) {
        if (is_same_file()) keep_on_tcp(member, detail);
    });
}

bool is_known_member(socket_entry& ours, const epoll_set& set) noexcept {
    // On a loaded host the wait for a busy thread's lock would hold up every negotiation.
    const std::unique_lock guard{ours, std::try_to_lock};
    return !guard || ours.pinned_for != diag::reason::none ||
           std::ranges::any_of(ours.memberships, [&](const membership& in) { return &in.set == &set; });
}

/// A thread sleeps on `fd`, in a call that came from neither us nor libc.
void slept_on(int fd) noexcept {
    constexpr std::string_view detail = "a thread waits for it in a system call of its own";
    if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) return keep_on_tcp(*ours, detail);
    if (const ref<epoll_set> set = look_up<epoll_set>(fd)) {
        const std::lock_guard guard{*set};
        set->go_raw(diag::reason::unseen_wait);
    }
    keep_members_on_tcp(description_of(fd), detail);
}

/// Calls `visit(index, item)` for an array of the program's, which may be gone by now.
template <class T, class Visit>
void for_each_item(std::uint64_t address, std::size_t count, Visit visit) noexcept {
    const proc_file memory{"/proc/thread-self/mem"};
    std::array<T, 256> items{};
    for (std::size_t done = 0; done < count;) {
        const auto part = std::span{items}.first(std::min(items.size(), count - done));
        const std::size_t got =
            memory.read_at(address + done * sizeof(T), std::as_writable_bytes(part)) / sizeof(T);
        if (got == 0) return;
        for (const T& item : part.first(got)) visit(done++, item);
    }
}

/// What /proc says of a sleeping thread.
struct sleeping_call {
    std::uint64_t number = 0;
    std::array<std::uint64_t, 6> arguments{};
    const void* code = nullptr;

    static std::optional<sleeping_call> from(std::string_view line) noexcept {
        // The number, six arguments, the stack pointer and the instruction pointer.
        std::array<std::uint64_t, 9> words{};
        for (std::size_t i = 0; i < words.size(); ++i) {
            const auto word =
                i == 0 ? proc_file::number_after(line, "", 10) : proc_file::number_after(line, "0x", 16);
            if (!word) return std::nullopt;
            words[i] = *word;
            line.remove_prefix(std::min(line.find(' ', 1), line.size()));
        }
        sleeping_call call{.number = words[0], .code = std::bit_cast<const void*>(words[8])};
        std::copy_n(words.begin() + 1, call.arguments.size(), call.arguments.begin());
        return call;
    }
};

void follow_inline_call(const sleeping_call& call) noexcept {
    const std::uint64_t first = call.arguments[0];
    const std::uint64_t second = call.arguments[1];
    switch (call.number) {
#ifdef SYS_poll
        case SYS_poll:
#endif
        case SYS_ppoll:
            return for_each_item<pollfd>(first, static_cast<unsigned>(second),
                                         [](std::size_t, const pollfd& each) {
                                             if (table.find(each.fd) != nullptr) slept_on(each.fd);
                                         });
#ifdef SYS_select
        case SYS_select:
#endif
        case SYS_pselect6:
            // Only the set for reading: the kernel finds a socket whose bytes go on a lane writable.
            return for_each_item<std::uint8_t>(
                second, (static_cast<unsigned>(first) + 7) / 8, [](std::size_t index, std::uint8_t bits) {
                    for (int bit = 0; bit < 8; ++bit) {
                        const int fd = static_cast<int>(index) * 8 + bit;
                        if ((bits >> bit & 1) != 0 && table.find(fd) != nullptr) slept_on(fd);
                    }
                });
#ifdef SYS_epoll_wait
        case SYS_epoll_wait:
#endif
        case SYS_epoll_pwait:
        case SYS_epoll_pwait2:
            return slept_on(static_cast<int>(first));
        case SYS_read:
        case SYS_readv:
        case SYS_recvfrom:
        case SYS_recvmsg:
        case SYS_recvmmsg:
            if (table.find(static_cast<int>(first)) != nullptr) slept_on(static_cast<int>(first));
            return;
        default:
            return;
    }
}

// The loader's lock must not be taken on this thread: a fork would leave it held in the child.
constinit std::array<std::optional<loaded_object>, 2> seen_callers;

}  // namespace

void prepare() noexcept {
    seen_callers = {loaded_object::ours(), loaded_object::libc()};
}

bool check_unknown_set(int fd) noexcept {
    const proc_file description = description_of(fd);
    for_each_member(description, [&](socket_entry& member, auto is_same_file) {
        // Libc's set is in the table from before its first member until just before it closes.
        const bool is_libcs = table.find(fd) != nullptr || lookout::may_be_closing_set();
        if (!is_libcs && is_same_file())
            keep_on_tcp(member, "it is in an epoll set that we did not see made");
    });
    return !description.is_denied();
}

void check_known_sets() noexcept {
    for_each_descriptor<epoll_set>([](int fd, epoll_set& set) {
        const proc_file description = description_of(fd);
        // Under the lock the kernel's list and ours agree, unless a relative adds to the same set, or it has
        // been closed and the description is that of its number's next file.

        const std::unique_lock guard{set, std::try_to_lock};
        if (!guard || set.fd() != fd || table.find(fd) != &set || set.sharers().is_shared()) return;
        for_each_member(description, [&](socket_entry& member, auto is_same_file) {
            if (!is_known_member(member, set) && is_same_file())
                keep_on_tcp(member, "it was added to an epoll set by a system call of the program's own");
        });
    });
}

void check_threads() noexcept {
    const long own_thread = sys::call(SYS_gettid);
    proc_file{"/proc/self/task"}.for_each_number([&](int thread) {
        if (thread == own_thread) return;
        std::optional<sleeping_call> call;
        proc_file{fixed_text<63>::of("/proc/self/task/", thread, "/syscall").c_str()}.for_each_line(
            [&](std::string_view line) { call = sleeping_call::from(line); });
        const auto made_it = [&](const std::optional<loaded_object>& object) {
            return !object || object->contains(call->code);
        };
        if (call && std::ranges::none_of(seen_callers, made_it)) follow_inline_call(*call);
    });
}

}  // namespace usersmc::unseen_waits
