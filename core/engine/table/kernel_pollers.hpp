#pragma once
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <utility>

#include "core/control/process_state.hpp"
#include "core/engine/thread_context.hpp"

namespace usersmc {

/// The threads that may be in a poll or select that has left one socket to the kernel alone, and so would see
/// the POLLERR of a tagged send. Threads that share a bit only make the answer more careful.
class kernel_pollers {
public:
    /// Spans one call of poll or select, from before it looks at its sockets.
    class call {
    public:
        call() noexcept = default;
        ~call() {
            if (is_counted_) calls_[own_bit()].calls.fetch_sub(1);
        }
        call(const call&) = delete;
        call& operator=(const call&) = delete;

        /// For each socket. `is_ours()` says whether the library answers for it, and so does the result.
        template <class IsOurs>
        bool includes(kernel_pollers& socket, IsOurs is_ours) noexcept {
            const std::uint64_t mask = std::uint64_t{1} << own_bit();
            const bool is_marked = (socket.threads_.load() & mask) != 0;
            if (is_ours()) {
                if (is_marked && last_bit_.load() <= calls_.size()) socket.threads_.fetch_and(~mask);
                return true;
            }
            if (!std::exchange(is_counted_, true)) calls_[own_bit()].calls.fetch_add(1);
            if (!is_marked) socket.threads_.fetch_or(mask);
            return is_ours();
        }

    private:
        bool is_counted_ = false;
    };

    [[nodiscard]] bool are_absent() const noexcept {
        std::atomic_thread_fence(std::memory_order_seq_cst);
        for (std::uint64_t bits = threads_.load(); bits != 0; bits &= bits - 1) {
            if (calls_[static_cast<std::size_t>(std::countr_zero(bits))].calls.load() != 0) return false;
        }
        return true;
    }

private:
    static std::size_t own_bit() noexcept {
        std::size_t& number = own_thread.poller_number;
        if (number == 0) number = last_bit_.fetch_add(1) + 1;
        return number % calls_.size();
    }

    // A poller counts itself, marks the socket, and then asks whether it is ours; a sender makes it ours and
    // then reads both. So one of them sees the other.
    std::atomic<std::uint64_t> threads_{0};
    static inline constinit auto& calls_ = this_process->polls;
    static inline constinit std::atomic<std::size_t> last_bit_{0};  // Only grows.
};

}  // namespace usersmc
