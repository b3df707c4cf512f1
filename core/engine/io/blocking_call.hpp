#pragma once
#include <mutex>
#include <optional>

#include "core/engine/io/route.hpp"

namespace usersmc::io {

/// One receive or send on a connection: holds its lock, except while it waits, and knows how the kernel ends
/// a call that cannot go on.
class blocking_call {
public:
    /// Gives the connection the upgrade check that it may want.
    blocking_call(socket_entry& ours, int fd, direction which, int flags);
    ~blocking_call();
    blocking_call(const blocking_call&) = delete;
    blocking_call& operator=(const blocking_call&) = delete;

    /// Bytes so far; they are reported in place of any error.
    std::size_t moved = 0;

    [[nodiscard]] bool may_block() noexcept;
    /// False once another thread has closed the call's descriptor, whose number may name another file by now.
    [[nodiscard]] bool keeps_its_number() const noexcept { return table.find(fd_) == &ours_; }
    /// Waits until the call can go on. Returns the verdict if it must end instead.
    std::optional<verdict> wait(std::size_t at_least = 1);
    /// The same, for the other end of a splice.
    std::optional<verdict> wait_for_other(int fd, short wanted);
    /// The same, for another thread to change `word` and wake it.
    std::optional<verdict> wait_on(std::atomic<std::uint32_t>& word, std::uint32_t seen);
    /// The same, where no event will tell.
    std::optional<verdict> pause(duration time);
    /// Sleeps whether the socket blocks or not. False if a signal has arrived.
    bool nap(duration time);
    /// The same, until the connection wakes its watchers, or `limit`.
    bool await_change(instant limit);
    void review();
    void poll_fabrics() noexcept;
    /// For work that may be slow, and is not on the socket.
    template <class Work>
    auto while_unlocked(Work work) {
        const unlocked meanwhile{ours_};
        return work();
    }

    [[nodiscard]] verdict done() const noexcept { return {verdict::step::done, static_cast<long>(moved)}; }
    verdict fail(int error) noexcept;
    /// The call's direction must be on TCP.
    verdict hand_to_kernel() noexcept;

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

    std::optional<verdict> after_sleep(long result) noexcept;
    instant deadline() noexcept;

    socket_entry& ours_;
    int fd_;
    direction which_;
    int flags_;
    std::optional<instant> deadline_;
};

}  // namespace usersmc::io
