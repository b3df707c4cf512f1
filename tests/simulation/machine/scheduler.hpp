#pragma once
#include <csetjmp>
#include <deque>
#include <functional>
#include <map>

#include "tests/simulation/machine/dice.hpp"
#include "tests/simulation/machine/image.hpp"

namespace usersmc::simulation {

/// What the scheduler knows of a process.
struct address_space {
    int pid = 0;
    image* engine = nullptr;  ///< Null if it runs without one.
    saved_memory memory;
    bool is_stopped = false;
};

/// A simulated thread: a stack of its own on the simulator's one real thread.
struct thread {
    address_space* space = nullptr;
    int id = 0;
    std::function<void()> body;
    std::vector<std::byte> thread_locals;
    bool has_started = false;
    bool has_ended = false;
    /// It is asleep while this is set, until the answer is yes or `deadline` comes.
    bool (*is_awake)(const void* context) = nullptr;
    const void* context = nullptr;
    instant deadline = never;
    /// It could run, but the host has given its CPU to something else until `deadline`.
    bool is_preempted = false;
    std::jmp_buf registers;
    /// The part of its stack that was in use when it last gave way.
    std::span<std::byte> frames;
};

/// Runs one thread at a time in virtual time, and switches wherever the dice say.
class scheduler {
public:
    explicit scheduler(std::uint64_t seed);

    /// Until `finish` or `fail`.
    void run();
    [[noreturn]] void finish();
    [[noreturn, gnu::format(printf, 2, 3)]] void fail(const char* format, ...);
    [[nodiscard]] const std::string& failure() const noexcept { return failure_; }

    thread& start(address_space& space, std::function<void()> body);
    /// The first thread of `child`, whose memory is the caller's as `adjust` would leave it.
    void start_forked(address_space& child, void (*adjust)(), std::function<void()> body);
    [[nodiscard]] thread& current() const noexcept { return *current_; }
    std::deque<thread>& threads() noexcept { return threads_; }
    /// Never returns if the caller's thread has been marked as ended.
    void switch_threads();

    /// A place where another thread may run. A system call has more `weight` than an atomic operation.
    void turn(int weight) {
        ++turns_;
        now_ += tick_ * weight;
        if ((quantum_ -= weight) <= 0 || now_ >= next_deadline_) preempt();
    }

    /// `condition` may look only at the model, since another process may be in the image meanwhile. Returns
    /// whether it holds.
    template <class Condition>
    bool sleep_until(Condition condition, instant deadline = never) {
        while (!condition()) {
            if (now_ >= deadline) return false;
            current_->is_awake = [](const void* context) {
                return (*static_cast<const Condition*>(context))();
            };
            current_->context = &condition;
            current_->deadline = deadline;
            switch_threads();
        }
        return true;
    }
    void sleep_for(duration time) {
        sleep_until([] { return false; }, now_ + time);
    }

    /// Work that the kernel does by itself, such as delivering a packet.
    void at(instant when, std::function<void()> work);

    [[nodiscard]] instant now() const noexcept { return now_; }
    [[nodiscard]] std::uint64_t turns() const noexcept { return turns_; }
    dice& chance() noexcept { return dice_; }

    /// Told of each stretch in which only time passes: every thread sleeps, and the kernel has no work.
    std::function<void(duration)> on_silence;

private:
    void preempt();
    thread* choose();
    void pass_time();
    void switch_to(thread& next);
    void enter(thread& next);
    [[noreturn]] static void begin_thread();

    dice dice_;
    duration tick_;
    std::size_t mean_quantum_;
    std::size_t preemption_odds_;
    duration longest_preemption_;
    long quantum_ = 0;
    bool is_forking_ = false;
    std::uint64_t turns_ = 0;
    instant now_{1000s};
    instant next_deadline_ = never;
    std::deque<thread> threads_;
    std::vector<thread*> runnable_;
    thread* current_ = nullptr;
    std::multimap<instant, std::function<void()>> agenda_;
    std::map<image*, address_space*> residents_;
    std::string failure_;
    std::jmp_buf outside_;
};

/// That of the seed which is being played.
inline scheduler* cpu = nullptr;

/// Whether to print what happens.
inline bool is_tracing = false;
[[gnu::format(printf, 1, 2)]] void trace(const char* format, ...);

}  // namespace usersmc::simulation
