#pragma once
#include "base/hidden_fd.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/wait/kernel_pace.hpp"

/// The frame of every call that moves bytes: the lane if there is one, else the program's own call.
namespace usersmc::io {

struct verdict {
    enum class step : std::uint8_t {
        done,       ///< `value` is the count or a negative errno.
        restart,    ///< After the signal handlers have run.
        to_kernel,  ///< connection::enter_kernel has been called.
    };
    step next = step::done;
    long value = 0;
};

/// What the program asked for, as far as the frame cares.
struct request {
    direction which;
    /// A send that moves less may have met a full socket, and is owed an edge.
    std::size_t size = 0;
    int flags = 0;
    /// Null if the bytes do not pass through the program's memory.
    const iovec* parts = nullptr;
};

/// Ends connection::enter_kernel, also when the thread is cancelled.
class kernel_visit {
public:
    kernel_visit(ref<socket_entry> ours, const request& asked) noexcept
        : ours_{std::move(ours)}, asked_{asked} {}
    ~kernel_visit() noexcept(false) {
        if (ours_) finish(-EINTR);
    }
    kernel_visit(const kernel_visit&) = delete;
    kernel_visit& operator=(const kernel_visit&) = delete;

    /// Returns whether `result` stands. If not, the call is to be made again.
    bool finish(long result);

private:
    ref<socket_entry> ours_;
    request asked_;
};

void raise_broken_pipe() noexcept;
/// Whether the kernel reports `error` once, for the connection, and not for one call.
bool is_connection_error(int error) noexcept;
/// For a call that has met `error`, but has earlier messages to report.
void keep_error_for_next_call(int fd, int error);

/// To the program, the library's own descriptors do.
inline bool looks_closed(int fd) noexcept {
    return called_by_program() && hidden_fd::is_hidden(fd);
}

/// For a descriptor that is no connection of ours.
inline long pass_through(int fd, direction which, kernel_call kernel) {
    if (looks_closed(fd)) return -EBADF;
    const long result = kernel();
    if (which == direction::send) kernel_pace::stir();
    return result;
}

/// Whether `pass_through` would do nothing but the call. For the commonest calls on files and pipes, where a
/// return through our frame, just after a system call, costs a mispredicted branch.
[[gnu::always_inline]] inline bool may_skip_frame(int fd, direction which) noexcept {
    return table.find(fd) == nullptr && !hidden_fd::is_hidden(fd) &&
           (which == direction::receive || !kernel_pace::has_ever_paced());
}

inline bool is_ours(int fd) noexcept {
    return glimpse<socket_entry>(fd) != nullptr && called_by_program();
}

/// `attempt(socket)` runs inside an entry and gives a verdict.
template <class Attempt>
long route(int fd, const request& asked, Attempt attempt, kernel_call kernel) {
    while (is_ours(fd)) {
        ref<socket_entry> for_kernel;
        const verdict result = inside([&] {
            ref<socket_entry> ours = look_up<socket_entry>(fd);
            const verdict outcome = ours ? attempt(*ours) : verdict{verdict::step::restart};
            if (outcome.next == verdict::step::to_kernel) for_kernel = std::move(ours);
            return outcome;
        });
        if (result.next == verdict::step::done) {
            if (result.value == -EPIPE && (asked.flags & MSG_NOSIGNAL) == 0) raise_broken_pipe();
            return result.value;
        }
        if (result.next == verdict::step::restart) continue;
        kernel_visit visit{std::move(for_kernel), asked};
        const long value = kernel();
        if (visit.finish(value)) return value;
    }
    return pass_through(fd, asked.which, kernel);
}

}  // namespace usersmc::io
