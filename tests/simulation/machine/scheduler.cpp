#include "tests/simulation/machine/scheduler.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <utility>

namespace usersmc::simulation {
namespace {

/// Several times what the longest seed takes.
constexpr std::uint64_t most_turns = 20'000'000;
constexpr int first_thread_id = 1000;

stack_t stack_for(const thread& owner) {
    constexpr std::size_t size = std::size_t{512} << 10;
    constexpr std::size_t guard = std::size_t{64} << 10;
    static std::vector<std::byte*> stacks;
    const auto index = static_cast<std::size_t>(owner.id - first_thread_id);
    while (stacks.size() <= index) {
        stacks.push_back(arena{size}.take(size));
        mprotect(stacks.back(), guard, PROT_NONE);
    }
    return {.ss_sp = stacks[index], .ss_size = size};
}

}  // namespace

scheduler::scheduler(std::uint64_t seed)
    : dice_{seed},
      tick_{dice_.among<duration>({50ns, 200ns, 500ns})},
      mean_quantum_{dice_.among<std::size_t>({8, 32, 128, 512})},
      preemption_odds_{dice_.among<std::size_t>({1'000'000, 16'000, 2000}) / mean_quantum_},
      longest_preemption_{dice_.among<duration>({200us, 5ms, 5ms, 200ms})} {}

void scheduler::run() {
    if (_setjmp(outside_) == 0) enter(*choose());
}

void scheduler::finish() {
    _longjmp(outside_, 1);
}

void scheduler::fail(const char* format, ...) {
    std::array<char, 512> text{};
    va_list values;
    va_start(values, format);
    std::vsnprintf(text.data(), text.size(), format, values);
    va_end(values);
    failure_ = text.data();
    finish();
}

thread& scheduler::start(address_space& space, std::function<void()> body) {
    thread& made = threads_.emplace_back();
    made.space = &space;
    made.id = first_thread_id + static_cast<int>(threads_.size()) - 1;
    made.body = std::move(body);
    if (space.engine != nullptr) made.thread_locals = space.engine->new_thread_locals();
    return made;
}

// The engine reaches into the stacks of the parent's other threads, of which a real child has copies. So
// `adjust` runs here and alone, and all that it has done to the parent is then undone.
void scheduler::start_forked(address_space& child, void (*adjust)(), std::function<void()> body) {
    thread& first = start(child, std::move(body));
    address_space& parent = *current_->space;
    image& engine = *parent.engine;
    engine.save(parent.memory);
    std::ranges::copy(engine.thread_locals(), current_->thread_locals.begin());
    std::vector<std::pair<std::byte*, std::vector<std::byte>>> stacks;
    for (const thread& each : threads_) {
        if (each.space == &parent && &each != current_)
            stacks.emplace_back(each.frames.data(), std::vector(each.frames.begin(), each.frames.end()));
    }
    is_forking_ = true;
    current_->space = &child;
    adjust();
    current_->space = &parent;
    is_forking_ = false;
    engine.save(child.memory);
    std::ranges::copy(engine.thread_locals(), first.thread_locals.begin());
    engine.restore(parent.memory);
    std::ranges::copy(current_->thread_locals, engine.thread_locals().begin());
    for (const auto& [place, content] : stacks) std::ranges::copy(content, place);
}

void scheduler::at(instant when, std::function<void()> work) {
    agenda_.emplace(when, std::move(work));
    next_deadline_ = std::min(next_deadline_, when);
}

void scheduler::preempt() {
    if (turns_ > most_turns) fail("threads spin without end");
    if (is_forking_) return;
    if (dice_.one_in(preemption_odds_)) {
        current_->is_awake = [](const void* /*context*/) { return false; };
        current_->deadline = now_ + dice_.up_to(longest_preemption_);
        current_->is_preempted = true;
    }
    switch_threads();
}

thread* scheduler::choose() {
    while (!agenda_.empty() && agenda_.begin()->first <= now_) agenda_.extract(agenda_.begin()).mapped()();
    next_deadline_ = agenda_.empty() ? never : agenda_.begin()->first;
    runnable_.clear();
    for (thread& each : threads_) {
        if (each.has_ended || each.space->is_stopped) continue;
        if (each.is_awake == nullptr || each.deadline <= now_ || each.is_awake(each.context)) {
            runnable_.push_back(&each);
        } else {
            next_deadline_ = std::min(next_deadline_, each.deadline);
        }
    }
    if (runnable_.empty()) return nullptr;
    // Changing places with a relative copies all its memory, so the one that is in the image is favoured.
    for (int tries = 8;; --tries) {
        thread* chosen = runnable_[dice_.below(runnable_.size())];
        if (tries == 0 || chosen->space->engine == nullptr ||
            residents_[chosen->space->engine] == chosen->space)
            return chosen;
    }
}

void scheduler::pass_time() {
    const instant next = std::min(next_deadline_, now_ + 1s);
    const auto is_preempted = [](const thread& each) {
        return each.is_preempted && !each.has_ended && !each.space->is_stopped;
    };
    if (agenda_.empty() && std::ranges::none_of(threads_, is_preempted)) on_silence(next - now_);
    now_ = next;
}

void scheduler::switch_threads() {
    if (is_forking_) fail("a new child waits for a thread that it does not have");
    thread* next = nullptr;
    while ((next = choose()) == nullptr) pass_time();
    next->is_awake = nullptr;
    next->is_preempted = false;
    quantum_ = static_cast<long>(1 + dice_.below(2 * mean_quantum_));
    if (next != current_) switch_to(*next);
}

void scheduler::switch_to(thread& next) {
    const stack_t stack = stack_for(*current_);
    current_->frames = {static_cast<std::byte*>(__builtin_frame_address(0)),
                        static_cast<std::byte*>(stack.ss_sp) + stack.ss_size};
    if (_setjmp(current_->registers) == 0) enter(next);
}

void scheduler::enter(thread& next) {
    if (current_ != nullptr && current_->space->engine != nullptr)
        std::ranges::copy(current_->space->engine->thread_locals(), current_->thread_locals.begin());
    current_ = &next;
    if (image* engine = next.space->engine) {
        std::ranges::copy(next.thread_locals, engine->thread_locals().begin());
        if (address_space* resident = std::exchange(residents_[engine], next.space); resident != next.space) {
            if (resident != nullptr) engine->save(resident->memory);
            engine->restore(next.space->memory);
        }
    }
    if (std::exchange(next.has_started, true)) _longjmp(next.registers, 1);
    // Only a thread's start takes a context: each switch of one costs a system call.
    static ucontext_t fresh;
    getcontext(&fresh);
    fresh.uc_stack = stack_for(next);
    makecontext(&fresh, begin_thread, 0);
    setcontext(&fresh);
}

void scheduler::begin_thread() {
    cpu->current_->body();
    cpu->current_->has_ended = true;
    cpu->switch_threads();
    __builtin_unreachable();
}

void trace(const char* format, ...) {
    if (!is_tracing) return;
    const std::chrono::duration<double, std::milli> time = cpu->now() - instant{1000s};
    std::printf("%11.4f ms  %d/%d  ", time.count(), cpu->current().space->pid, cpu->current().id);
    va_list values;
    va_start(values, format);
    std::vprintf(format, values);
    va_end(values);
    std::putchar('\n');
}

}  // namespace usersmc::simulation
