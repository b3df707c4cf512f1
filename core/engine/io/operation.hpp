#pragma once
#include <optional>

#include "core/engine/entry.hpp"
#include "core/engine/io/pass_through.hpp"
#include "core/engine/wait/change_watch.hpp"
#include "core/engine/wait/waiter.hpp"

namespace usersmc::io {

/// What the program asked for, as far as an operation cares.
struct request {
    direction which;
    /// A send that moves less may have met a full socket, and is owed an edge.
    std::size_t size = 0;
    int flags = 0;
    /// Null if the bytes do not pass through the program's memory.
    const iovec* parts = nullptr;
    bool raises_broken_pipe = true;
};

/// The answer to one step of a transfer.
struct step {
    enum class kind : std::uint8_t {
        done,       ///< `value` is the count or a negative errno.
        restart,    ///< From the beginning, after the signal handlers have run.
        to_kernel,  ///< The program's own call is made instead.
        again,
        wait,             ///< Until the connection is ready, with `value` bytes if it is to be read.
        wait_for_change,  ///< Of any kind, in the stream or its socket.
        wait_for_lane,    ///< Or until the time `value`, whether the socket blocks or not.
        wait_for_turn,    ///< Until another thread has sent the rest of its message.
        wait_to_read,     ///< The descriptor `value`, which is the other end of a splice.
        wait_to_write,
    };
    kind next;
    long value = 0;
};

/// One call that moves bytes on a connection, be it a send, a receive, a sendfile or a splice. It holds the
/// lock except while it waits, and knows how the kernel ends a call that cannot go on.
class operation {
public:
    /// Makes the call by repeating a step, which is a function of the operation. Each restart makes a new
    /// one.
    template <class MakeStep>
    static long perform(int fd, const request& asked, MakeStep make_step, kernel_call kernel);

    socket_entry& ours;
    /// Bytes so far; they are reported in place of any error.
    std::size_t moved = 0;

    [[nodiscard]] bool may_block() noexcept {
        return (asked_.flags & MSG_DONTWAIT) == 0 && !ours.options().non_blocking;
    }
    /// False once another thread has closed the call's descriptor, whose number may name another file by now.
    [[nodiscard]] bool keeps_its_number() const noexcept { return table.find(fd_) == &ours; }
    /// Keeps other blocking sends out until this one ends or gives its turn up.
    void take_turn() noexcept { owns_turn_ = ours.mid_message = true; }
    void give_up_turn() noexcept;
    void check_upgrade();
    /// For work that may be slow, and is not on the socket.
    template <class Work>
    auto while_unlocked(Work work) {
        hold();
        const unlocked meanwhile{ours};
        return work();
    }

    [[nodiscard]] step done() const noexcept { return {step::kind::done, static_cast<long>(moved)}; }
    step fail(int error) noexcept;
    /// The call's direction must be on TCP.
    step to_kernel() noexcept;

    operation(const operation&) = delete;
    operation& operator=(const operation&) = delete;

private:
    class unlocked {
    public:
        explicit unlocked(socket_entry& ours) noexcept;
        ~unlocked();
        unlocked(const unlocked&) = delete;
        unlocked& operator=(const unlocked&) = delete;

    private:
        socket_entry& ours_;
    };

    /// Takes over the socket's lock. `held` is given a reference before that is let go of for a time.
    operation(socket_entry& socket, ref<socket_entry>& held, int fd, const request& asked) noexcept
        : ours{socket}, held_{held}, asked_{asked}, fd_{fd} {}
    [[gnu::always_inline]] ~operation() {
        note_wake(ours);
        if (owns_turn_ || ours.kept_open) [[unlikely]]
            clean_up();
        ours.unlock();
    }

    /// Null if the descriptor is no longer a socket of ours.
    static socket_entry* wait_for_lock(int fd, ref<socket_entry>& held) noexcept;
    void hold() noexcept {
        if (!held_) held_ = ref{ours};
    }
    template <class Step>
    step run(Step take_step) {
        if (ours.upgrade.is_check_due() || ours.expects_marker) [[unlikely]]
            prepare();
        const step first = take_step(*this);
        return first.next < step::kind::again
                   ? first
                   : run_on(first, [&](operation& call) { return take_step(call); });
    }
    step run_on(step last, function_ref<step(operation&)> take_step);
    void prepare();
    void clean_up() noexcept;
    /// Returns the step that ends the call, if the wait does.
    std::optional<step> wait(step asked, std::optional<change_watch>& watch);
    std::optional<step> after_sleep(long result) noexcept;
    instant deadline() noexcept;
    /// Makes the program's call. Nothing is returned if it has to be made again.
    static std::optional<long> visit_kernel(ref<socket_entry> socket, const request& asked,
                                            kernel_call kernel);
    static void raise_broken_pipe() noexcept;

    ref<socket_entry>& held_;
    const request& asked_;
    int fd_;
    bool owns_turn_ = false;
    instant deadline_{};
};

template <class MakeStep>
long operation::perform(int fd, const request& asked, MakeStep make_step, kernel_call kernel) {
    while (is_ours(fd)) {
        front_end::test_cancellation();
        ref<socket_entry> for_kernel;
        const step result = inside([&] {
            ref<socket_entry> held;
            socket_entry* socket = try_lock_at<socket_entry>(fd);
            if (socket == nullptr) [[unlikely]]
                socket = wait_for_lock(fd, held);
            if (socket == nullptr) return step{step::kind::restart};
            const step last = operation{*socket, held, fd, asked}.run(make_step());
            if (last.next == step::kind::to_kernel) for_kernel = std::move(held);
            return last;
        });
        if (result.next == step::kind::done) {
            if (result.value == -EPIPE && asked.raises_broken_pipe) raise_broken_pipe();
            return result.value;
        }
        if (result.next == step::kind::restart) continue;
        if (const std::optional<long> value = visit_kernel(std::move(for_kernel), asked, kernel))
            return *value;
    }
    return pass_through(fd, asked.which, kernel);
}

/// For a call that has met `error`, but has earlier messages to report.
void keep_error_for_next_call(int fd, int error);

}  // namespace usersmc::io
