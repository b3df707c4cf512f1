#include "core/diag/log.hpp"

#include <poll.h>
#include <unistd.h>

#include <new>

#include "core/config/files.hpp"
#include "core/diag/output.hpp"
#include "core/diag/output_file.hpp"
#include "core/diag/process.hpp"

namespace usersmc::diag {
namespace {

/// How long a line waits for the reader of a full pipe or terminal.
constexpr duration patience = 250ms;
constexpr std::array<std::string_view, 5> level_names{"off", "error", "warn", "info", "debug"};

// All of these belong to the descriptor guard.
constinit hidden_fd* log_file = nullptr;
constinit int opened_by = 0;
constinit bool reader_stalled = false;
constinit std::uint64_t lines_lost = 0;

bool has_file() noexcept {
    return log_file != nullptr && *log_file;
}

int destination() noexcept {
    return has_file() ? log_file->get() : STDERR_FILENO;
}

mode_t type_of(int fd) noexcept {
    struct stat status {};
    return sys::call(SYS_fstat, fd, &status) < 0 ? 0 : status.st_mode & S_IFMT;
}

/// Waits once for a slow reader, and then not again until it has caught up.
bool has_room(int fd) noexcept {
    pollfd entry{.fd = fd, .events = POLLOUT};
    timespec limit = to_timespec(reader_stalled ? 0ms : patience);
    long ready = -EINTR;
    while (ready == -EINTR) ready = sys::call(SYS_ppoll, &entry, 1, &limit, nullptr, 0);
    reader_stalled = ready == 0;
    return !reader_stalled;
}

bool deliver(std::string_view line) noexcept {
    const int fd = destination();
    const mode_t type = type_of(fd);
    if (type == 0 || type == S_IFSOCK || (type != S_IFREG && !has_room(fd))) return false;
    const iovec part{const_cast<char*>(line.data()), line.size()};
    return write_quietly(fd, {&part, 1}) > 0;
}

net_cookie own_namespace() noexcept {
    const descriptor_guard guard;
    const auto probe = static_cast<int>(sys::call(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (probe < 0) return 0;
    const net_cookie cookie = net_cookie_of(probe);
    sys::close(probe);
    return cookie;
}

log_line event_line(level severity, std::string_view event, net_cookie net,
                    std::string_view detail) noexcept {
    log_line line{event};
    line.text("level", level_names[static_cast<std::size_t>(severity)])
        .number("net", net != 0 ? net : own_namespace())
        .number("pid", process_id())
        .quoted("detail", detail);
    return line;
}

void emit(log_line& line) noexcept {
    if (lines_lost != 0) line.number("lost", lines_lost);
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    lines_lost = deliver(line.finish(now)) ? 0 : lines_lost + 1;
}

}  // namespace

void open_log() noexcept {
    const config::path_text& pattern = config::current().log_file;
    if (pattern.size() == 0 || !logs(level::error)) return;
    const descriptor_guard guard;
    if (opened_by == process_id()) return;
    if (has_file() && !names_process(pattern)) return;
    const config::path_text path = for_this_process(pattern);
    config::brief_file file = open_output(path, O_WRONLY | O_CREAT | O_APPEND, DEFFILEMODE);
    const int error = file ? -EMFILE : file.get();
    if (log_file == nullptr) log_file = new (std::nothrow) hidden_fd;
    hidden_fd kept = file.keep();
    if (kept || error != -EMFILE) opened_by = process_id();
    if (kept && log_file != nullptr) {
        *log_file = std::move(kept);
    } else if (!has_file() && error != -EMFILE) {
        // A child that cannot have its own file keeps its parent's.
        const auto detail =
            fixed_text<511>::of("SMC_LOG_FILE: cannot open ", path, ": ", output_error_text(error));
        log_line line = event_line(level::error, "bad_setting", 0, detail.view());
        emit(line);
    }
}

void write_to_log(log_line& line) noexcept {
    if (is_sandboxed()) return;
    const descriptor_guard guard;
    open_log();
    emit(line);
}

void log_event(level severity, std::string_view event, net_cookie net, std::string_view detail,
               std::uint64_t dropped) noexcept {
    if (is_sandboxed()) return;
    log_line line = event_line(severity, event, net, detail);
    if (dropped != 0) line.number("dropped", dropped);
    write_to_log(line);
}

}  // namespace usersmc::diag
