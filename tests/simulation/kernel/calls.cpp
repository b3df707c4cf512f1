// The system calls of the model: all that the programs and the engine make, and no more.
#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <optional>

#include "tests/simulation/kernel/epoll.hpp"
#include "tests/simulation/kernel/local_sockets.hpp"
#include "tests/simulation/kernel/plain_files.hpp"
#include "tests/simulation/kernel/tcp.hpp"

namespace usersmc::simulation {
namespace {

/// An argument, which becomes whatever its parameter is.
struct word {
    template <class T>
    operator T*() const noexcept {
        return reinterpret_cast<T*>(value);
    }
    [[nodiscard]] int number() const noexcept { return static_cast<int>(value); }
    [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(value); }
    long value;
};
using arguments = std::array<word, 6>;
using answer = std::optional<long>;

instant deadline_in(const timespec* limit) noexcept {
    return limit == nullptr ? never : cpu->now() + from_timespec(*limit);
}

/// The flags of socket, eventfd2, pipe2 and the like have the values of open's.
long open_as(file& made, long flags) {
    made.status |= static_cast<int>(flags & O_NONBLOCK);
    return kernel::caller().install(made, (flags & O_CLOEXEC) != 0);
}

long transfer(file& target, bool sends, msghdr& message, int flags) {
    if (!target.blocks()) flags |= MSG_DONTWAIT;
    return sends ? target.send(message, flags) : target.receive(message, flags);
}

long transfer(file& target, bool sends, const void* buffer, std::size_t size, int flags = 0,
              void* to = nullptr) {
    iovec part{const_cast<void*>(buffer), size};
    msghdr message{.msg_name = to, .msg_iov = &part, .msg_iovlen = 1};
    return transfer(target, sends, message, flags);
}

long splice_files(file& from, file* to, std::size_t most) {
    if (to == nullptr) return -EBADF;
    if (auto* source = dynamic_cast<pipe_file*>(&from)) {
        const bytes next = source->content.front(most);
        const long count = next.empty() ? -EAGAIN : transfer(*to, true, next.data(), next.size());
        if (count > 0) source->content.drop(static_cast<std::size_t>(count));
        return count;
    }
    auto* target = dynamic_cast<pipe_file*>(to);
    if (target == nullptr) return -EINVAL;
    std::array<std::byte, pipe_file::capacity> passing;
    iovec part{passing.data(), std::min(most, target->room())};
    msghdr message{.msg_iov = &part, .msg_iovlen = 1};
    const long count = transfer(from, false, message, 0);
    if (count > 0) target->content.push({passing.data(), static_cast<std::size_t>(count)});
    return count;
}

long send_file(file& to, off_t* offset, std::size_t count) {
    const long sent = transfer(to, true, &test_data()[static_cast<std::size_t>(*offset)], count);
    if (sent > 0) *offset += sent;
    return sent;
}

long read_at(file& from, std::byte* into, std::size_t count, off_t offset) {
    if (dynamic_cast<data_file*>(&from) != nullptr) {
        std::memcpy(into, &test_data()[static_cast<std::size_t>(offset)], count);
    } else {
        for (std::size_t i = 0; i < count; ++i) into[i] = os->registry[offset++];
    }
    return static_cast<long>(count);
}

long write_at(const std::byte* from, std::size_t count, off_t offset) {
    for (const std::byte each : bytes{from, count}) os->registry[offset++] = each;
    return static_cast<long>(count);
}

long accept_from(file& listener, void* address, socklen_t* length, long flags) {
    if (!cpu->sleep_until([&] { return !listener.backlog.empty(); }, listener.blocks() ? never : instant{}))
        return -EAGAIN;
    file& accepted = *listener.backlog.front();
    listener.backlog.pop_front();
    if (address != nullptr) accepted.name(true, address, length);
    const long fd = open_as(accepted, flags);
    accepted.release();
    return fd;
}

long lock_whole_file(file& target, short type) {
    const auto is_free = [&target, own = &kernel::caller()] {
        const auto holder = os->whole_file_locks.find(&target);
        return holder == os->whole_file_locks.end() || holder->second == own;
    };
    if (type != F_UNLCK) {
        cpu->sleep_until(is_free);
        os->whole_file_locks[&target] = &kernel::caller();
    } else if (is_free()) {
        os->whole_file_locks.erase(&target);
    }
    return 0;
}

long control_file(file& target, const arguments& with) {
    descriptor& entry = kernel::caller().descriptors[with[0].number()];
    auto* memory = dynamic_cast<memory_file*>(&target);
    switch (const int command = with[1].number()) {
        case F_DUPFD:
        case F_DUPFD_CLOEXEC:
            return kernel::caller().install(target, command != F_DUPFD, with[2].size());
        case F_GETFD:
            return entry.closes_on_exec ? FD_CLOEXEC : 0;
        case F_SETFD:
            entry.closes_on_exec = with[2].number() != 0;
            return 0;
        case F_GETFL:
            return target.status;
        case F_SETFL:
            target.status = (target.status & O_ACCMODE) | (with[2].number() & O_NONBLOCK);
            return 0;
        case F_GETPIPE_SZ:
            return dynamic_cast<pipe_file*>(&target) != nullptr ? long{pipe_file::capacity} : -EBADF;
        case F_GET_SEALS:
            return memory != nullptr ? memory->seals : -EINVAL;
        case F_ADD_SEALS:
            memory->seals |= with[2].value;
            return 0;
        case F_SETLKW:
            return lock_whole_file(target, static_cast<flock*>(with[2])->l_type);
        default:
            return dynamic_cast<registry_file&>(target).lock(command, *static_cast<flock*>(with[2]));
    }
}

long describe_file(file& target, struct stat* status) {
    *status = {};
    status->st_nlink = 1;
    status->st_mode = S_IRWXU | (dynamic_cast<directory*>(&target) != nullptr ? S_IFDIR : S_IFREG);
    if (const auto* memory = dynamic_cast<memory_file*>(&target))
        status->st_size = std::ssize(memory->content);
    return 0;
}

/// The calls whose first argument is an open descriptor.
answer call_on_file(long number, const arguments& with) {
    file* target = nullptr;
    const auto on = [&](auto work) -> long {
        return (target = os->use(with[0].value)) != nullptr ? work() : -EBADF;
    };
    const auto on_set = [&](auto work) {
        return on([&] {
            auto* set = dynamic_cast<epoll_file*>(target);
            return set != nullptr ? work(*set) : -EINVAL;
        });
    };
    const bool sends =
        number == SYS_write || number == SYS_writev || number == SYS_sendto || number == SYS_sendmsg;
    const bool moves_bytes = sends || number == SYS_sendfile || number == SYS_read || number == SYS_readv ||
                             number == SYS_recvfrom || number == SYS_recvmsg;
    // The engine opens directories only with O_PATH.
    const auto is_path = [&](std::size_t at) {
        return dynamic_cast<directory*>(kernel::caller().find(with[at].value)) != nullptr;
    };
    if (number == SYS_splice ? is_path(0) || is_path(2) : moves_bytes && is_path(0)) return -EBADF;
    switch (number) {
        case SYS_read:
        case SYS_write:
            return on([&] { return transfer(*target, sends, with[1], with[2].size()); });
        case SYS_recvfrom:
        case SYS_sendto:
            return on(
                [&] { return transfer(*target, sends, with[1], with[2].size(), with[3].number(), with[4]); });
        case SYS_readv:
        case SYS_writev:
        case SYS_vmsplice:
            return on([&] {
                msghdr message{.msg_iov = with[1], .msg_iovlen = with[2].size()};
                return transfer(*target, sends, message, 0);
            });
        case SYS_recvmsg:
        case SYS_sendmsg:
            return on(
                [&] { return transfer(*target, sends, *static_cast<msghdr*>(with[1]), with[2].number()); });
        case SYS_splice:
            return on([&] { return splice_files(*target, os->use(with[2].value), with[4].size()); });
        case SYS_sendfile:
            return on([&] { return send_file(*target, with[2], with[3].size()); });
        case SYS_pread64:
            return on([&] { return read_at(*target, with[1], with[2].size(), with[3].value); });
        case SYS_preadv2:
            return on([&] {
                const iovec& part = *static_cast<iovec*>(with[1]);
                // The page cache has two pages in three.
                if (with[3].value / 4096 % 3 == 0) return long{-EAGAIN};
                return read_at(*target, static_cast<std::byte*>(part.iov_base), part.iov_len, with[3].value);
            });
        case SYS_pwrite64:
            return on([&] { return write_at(with[1], with[2].size(), with[3].value); });
        case SYS_bind:
            return on([&] { return target->bind(with[1]); });
        case SYS_listen:
            return on([&] { return target->listen(); });
        case SYS_connect:
            return on([&] { return target->connect(with[1]); });
        case SYS_accept4:
            return on([&] { return accept_from(*target, with[1], with[2], with[3].value); });
        case SYS_shutdown:
            return on([&] { return target->shut_down(with[1].number()); });
        case SYS_getsockname:
        case SYS_getpeername:
            return on([&] { return target->name(number == SYS_getpeername, with[1], with[2]); });
        case SYS_getsockopt:
            return on(
                [&] { return target->get_option(with[1].number(), with[2].number(), with[3], with[4]); });
        case SYS_setsockopt:
            return on([&] { return target->set_option(with[1].number(), with[2].number(), with[3]); });
        case SYS_fcntl:
            return on([&] { return control_file(*target, with); });
        case SYS_dup3:
            return on([&] {
                kernel::caller().close(with[1].number());
                return kernel::caller().install(*target, (with[2].value & O_CLOEXEC) != 0, with[1].size());
            });
        case SYS_fstat:
            return on([&] { return describe_file(*target, with[1]); });
        case SYS_fstatfs:
            return on([&] {
                const bool is_memory = dynamic_cast<memory_file*>(target) != nullptr;
                static_cast<struct statfs*>(with[1])->f_type = is_memory ? TMPFS_MAGIC : ANON_INODE_FS_MAGIC;
                return 0;
            });
        case SYS_ioctl:
            return on([&] {
                const long length = target->queue_length(static_cast<unsigned>(with[1].number()));
                if (length >= 0) *static_cast<int*>(with[2]) = static_cast<int>(length);
                return std::min(length, 0L);
            });
        case SYS_ftruncate:
            return on([&] {
                dynamic_cast<memory_file&>(*target).content = {kernel::shared_memory().take(with[1].size()),
                                                               with[1].size()};
                return 0;
            });
        case SYS_epoll_ctl:
            return on_set([&](epoll_file& set) {
                file* watched = os->use(with[2].value);
                return watched != nullptr ? set.control(with[1].number(), with[2].number(), *watched, with[3])
                                          : -EBADF;
            });
        case SYS_epoll_pwait:
        case SYS_epoll_pwait2:
            return on_set([&](epoll_file& set) {
                const instant deadline = number == SYS_epoll_pwait2 ? deadline_in(with[3])
                                         : with[3].number() < 0     ? never
                                                                    : cpu->now() + 1ms * with[3].number();
                return set.wait({static_cast<epoll_event*>(with[1]), with[2].size()}, deadline);
            });
        default:
            return std::nullopt;
    }
}

long open_path(const char* path, long flags) {
    const std::string_view name = path;
    if ((flags & (O_DIRECTORY | O_PATH)) != 0) return open_as(os->make<directory>(), flags);
    if (name == "data") return open_as(os->make<data_file>(), flags);
    // The engine does without its status and log files, whose names have a dot, and without /proc.
    return name.find_first_of("./") == std::string_view::npos ? open_as(os->make<registry_file>(), flags)
                                                              : -EACCES;
}

long open_socket(int family, int type) {
    if (family == AF_UNIX) return open_as(os->make<unix_socket>(), type);
    if (family != AF_INET) return -EAFNOSUPPORT;
    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_DGRAM) return open_as(os->make<udp_socket>(), type);
    return open_as(os->make<tcp_socket>(kernel::caller().network_namespace), type);
}

long open_pipe(int* ends, long flags) {
    auto& outlet = os->make<pipe_file>();
    ends[0] = static_cast<int>(open_as(outlet, flags));
    ends[1] = static_cast<int>(open_as(os->make<pipe_file>(&outlet), flags));
    return 0;
}

answer call_on_names(long number, const arguments& with) {
    switch (number) {
        case SYS_openat:
            return open_path(with[1], with[2].value);
        case SYS_socket:
            return open_socket(with[0].number(), with[1].number());
        case SYS_pipe2:
            return open_pipe(with[0], with[1].value);
        case SYS_eventfd2:
            return open_as(os->make<event_file>(with[0].size()), with[1].value);
        case SYS_epoll_create1:
            return open_as(os->make<epoll_file>(), with[0].value);
        case SYS_memfd_create:
            return open_as(os->make<memory_file>(), O_CLOEXEC);
        case SYS_pidfd_open:
            return open_as(os->make<process_file>(*os->find_process(with[0].number())), O_CLOEXEC);
        case SYS_close:
            return kernel::caller().close(with[0].number());
        case SYS_unlinkat:
            return os->socket_names.erase(static_cast<const char*>(with[1])) > 0 ? 0 : -ENOENT;
        case SYS_mkdirat:
            return -EEXIST;
        case SYS_execve:
        case SYS_newfstatat:
        case SYS_statx:
        case SYS_readlinkat:
            return -ENOENT;
        case SYS_faccessat:
        case SYS_fchdir:
        case SYS_fchmod:
        case SYS_fchmodat:
        case SYS_getdents64:
        case SYS_unshare:
            return 0;
        default:
            return std::nullopt;
    }
}

long poll_files(std::span<pollfd> asked, instant deadline) {
    // The array may be in memory that a relative has taken over by the time that the condition is tested.
    std::array<std::pair<file*, unsigned>, 64> watched{};
    const auto due = [](const std::pair<file*, unsigned>& each) {
        return each.first == nullptr ? 0 : each.first->events() & (each.second | POLLERR | POLLHUP);
    };
    for (;;) {
        long count = 0;
        for (std::size_t i = 0; i < asked.size(); ++i) {
            watched.at(i) = {os->use(asked[i].fd), static_cast<unsigned short>(asked[i].events)};
            const bool is_closed = asked[i].fd >= 0 && watched[i].first == nullptr;
            asked[i].revents = static_cast<short>(is_closed ? POLLNVAL : due(watched[i]));
            count += asked[i].revents != 0 ? 1 : 0;
        }
        const auto any_is_due = [&] {
            return std::any_of(watched.begin(), watched.begin() + asked.size(), due);
        };
        if (count > 0 || !cpu->sleep_until(any_is_due, deadline)) return count;
    }
}

long use_futex(const std::uint32_t* address, int operation, int value, const timespec* limit) {
    if (!kernel::is_mapped(address)) return -EFAULT;
    if ((operation & FUTEX_CMD_MASK) == FUTEX_WAIT) {
        if (*address != static_cast<std::uint32_t>(value)) return -EAGAIN;
        task& own = os->task_of(cpu->current());
        own.futex = address;
        cpu->sleep_until([&] { return own.futex == nullptr; }, deadline_in(limit));
        return std::exchange(own.futex, nullptr) == nullptr ? 0 : -ETIMEDOUT;
    }
    if ((operation & FUTEX_CMD_MASK) != FUTEX_WAKE)
        cpu->fail("the model lacks futex operation %d", operation);
    const bool is_shared = kernel::shared_memory().contains(address) && (operation & FUTEX_PRIVATE_FLAG) == 0;
    long woken = 0;
    for (const thread& each : cpu->threads()) {
        task& other = os->task_of(each);
        if (woken == value || other.futex != address || (!is_shared && each.space != cpu->current().space))
            continue;
        other.futex = nullptr;
        ++woken;
    }
    return woken;
}

long map_memory(std::size_t size, int flags, int fd, std::size_t offset) {
    process& caller = kernel::caller();
    std::byte* start = nullptr;
    if ((flags & MAP_PRIVATE) != 0) {
        start = caller.engine->heap().take(size);
    } else if ((flags & MAP_ANONYMOUS) != 0) {
        start = kernel::shared_memory().take(size);
    } else if (const auto* memory = dynamic_cast<memory_file*>(caller.find(fd))) {
        start = memory->content.data() + offset;
    }
    if (start == nullptr) return -ENOMEM;
    if ((flags & MAP_PRIVATE) == 0) caller.mappings.push_back({{start, size}});
    return reinterpret_cast<long>(start);
}

/// `advice` is madvise's, or nothing for munmap.
long change_mapping(std::byte* start, std::size_t size, std::optional<int> advice) {
    if (advice == MADV_REMOVE) std::memset(start, 0, size);
    if (advice && advice != MADV_DONTFORK && advice != MADV_DOFORK) return 0;
    auto& mappings = kernel::caller().mappings;
    const std::byte* end = start + size;
    // Mappings of the same memory have one address here, so a call is taken to mean the one that fits it.
    auto found = std::find_if(mappings.rbegin(), mappings.rend(), [&](const shared_mapping& each) {
        return start == each.range.data() && size == each.range.size();
    });
    if (found == mappings.rend()) {
        found = std::find_if(mappings.rbegin(), mappings.rend(), [&](const shared_mapping& each) {
            return start >= each.range.data() && start < each.range.data() + each.range.size();
        });
    }
    if (found == mappings.rend()) return 0;
    const shared_mapping whole = *found;
    mappings.erase(std::next(found).base());
    const auto before = static_cast<std::size_t>(start - whole.range.data());
    const auto after = std::min(static_cast<std::size_t>(end - whole.range.data()), whole.range.size());
    if (before > 0) mappings.push_back({whole.range.first(before), whole.is_inherited});
    if (after < whole.range.size()) mappings.push_back({whole.range.subspan(after), whole.is_inherited});
    if (advice) mappings.push_back({whole.range.subspan(before, after - before), advice == MADV_DOFORK});
    return 0;
}

long set_limit(int resource, const rlimit* wanted, rlimit* old) {
    rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
    rlimit& limit = resource == RLIMIT_NOFILE ? kernel::caller().open_files : unlimited;
    if (old != nullptr) *old = limit;
    if (wanted != nullptr) limit = *wanted;
    return 0;
}

/// The engine's list has one entry, which never changes.
long set_robust_futex(const robust_list_head* head) {
    os->task_of(cpu->current()).robust_futex =
        head == nullptr
            ? nullptr
            : reinterpret_cast<std::uint32_t*>(reinterpret_cast<char*>(head->list.next) + head->futex_offset);
    return 0;
}

const thread& thread_with(int id) {
    return *std::ranges::find(cpu->threads(), id, &thread::id);
}

answer call_on_process(long number, const arguments& with) {
    process& caller = kernel::caller();
    switch (number) {
        case SYS_ppoll:
            return poll_files({static_cast<pollfd*>(with[0]), with[1].size()}, deadline_in(with[2]));
        case SYS_futex:
            return use_futex(with[0], with[1].number(), with[2].number(), with[3]);
        case SYS_nanosleep:
            cpu->sleep_for(from_timespec(*static_cast<timespec*>(with[0])));
            return 0;
        case SYS_sched_yield:
            cpu->switch_threads();
            return 0;
        case SYS_mmap:
            return map_memory(with[1].size(), with[3].number(), with[4].number(), with[5].size());
        case SYS_munmap:
            return change_mapping(with[0], with[1].size(), std::nullopt);
        case SYS_madvise:
            return change_mapping(with[0], with[1].size(), with[2].number());
        case SYS_prlimit64:
            return set_limit(with[1].number(), with[2], with[3]);
        case SYS_set_robust_list:
            return set_robust_futex(with[0]);
        case SYS_getpid:
            return caller.pid;
        case SYS_getppid:
            return caller.parent;
        case SYS_gettid:
            return cpu->current().id;
        case SYS_tgkill:
            return thread_with(with[1].number()).has_ended ? -ESRCH : 0;
        case SYS_kill:
            return os->find_process(with[0].number())->is_dead ? -ESRCH : 0;
        case SYS_exit_group:
            os->kill(caller);
            return 0;
        case SYS_getrandom:
            for (std::byte& each : std::span{static_cast<std::byte*>(with[0]), with[1].size()})
                each = static_cast<std::byte>(cpu->chance().next());
            return with[1].value;
        case start_thread:
            return cpu->start(caller, [with] { reinterpret_cast<void* (*)(void*)>(with[0].value)(with[1]); })
                .id;
        case join_thread:
            cpu->sleep_until([&joined = thread_with(with[0].number())] { return joined.has_ended; });
            return 0;
        case which_cpu:
            return cpu->current().id % os->settings.cpus;
        case SYS_shmget:
            return -ENOSPC;
        case SYS_getrusage:
        case SYS_getuid:
        case SYS_geteuid:
        case SYS_prctl:
        case SYS_rt_sigprocmask:
        case SYS_rt_tgsigqueueinfo:
            return 0;
        default:
            return std::nullopt;
    }
}

}  // namespace

long kernel::call(long number, const long* words) {
    constexpr int weight = 4;
    const arguments with{{{words[0]}, {words[1]}, {words[2]}, {words[3]}, {words[4]}, {words[5]}}};
    cpu->turn(weight);
    answer result = call_on_file(number, with);
    if (!result) result = call_on_process(number, with);
    if (!result) result = call_on_names(number, with);
    if (!result) cpu->fail("the model lacks system call %ld", number);
    trace("    system call %ld (%d, %#lx, %#lx) = %ld", number, with[0].number(), words[1], words[2],
          *result);
    task& own = task_of(cpu->current());
    own.has_just_set_linger = number == SYS_setsockopt && words[1] == SOL_SOCKET && words[2] == SO_LINGER;
    for (; !own.in_use.empty(); own.in_use.pop_back()) own.in_use.back()->release();
    cpu->turn(weight);
    return *result;
}

}  // namespace usersmc::simulation

using namespace usersmc::simulation;

long simulated_system_call(long number, const long* words) {
    return os->call(number, words);
}

void simulated_atomic(const volatile void* address) noexcept {
    // An engine's constructors run before any seed.
    if (cpu == nullptr) return;
    cpu->turn(1);
    if (!kernel::is_mapped(address))
        cpu->fail("process %d uses memory that it has unmapped", kernel::caller().pid);
}

long simulated_nanoseconds() noexcept {
    cpu->turn(1);
    return cpu->now().time_since_epoch().count();
}
