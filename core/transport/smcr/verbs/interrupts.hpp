#pragma once
#include <pthread.h>

#include <set>

#include "base/hidden_fd.hpp"
#include "core/transport/smcr/link/demultiplexer.hpp"
#include "core/transport/smcr/verbs/library.hpp"

namespace usersmc::verbs {

/// A completion queue's context. It tells whose interrupt has come, once `interrupts` knows it.
struct interrupt_target {
    link::demultiplexer* demux = nullptr;
};

/// Gets completions to their link groups, with no help from the control thread, whose calls to a device can
/// take a second.
///
/// Waiting threads of the program poll. Of those that sleep, one is the *leader*, and sleeps on the devices'
/// interrupts too. While there is none, a thread that does nothing else, the *relay*, takes them.
class interrupts {
public:
    /// Throws std::system_error when there are no descriptors for it.
    interrupts();
    ~interrupts() { stop_relay(); }
    interrupts(const interrupts&) = delete;
    interrupts& operator=(const interrupts&) = delete;

    // The control thread's calls. What has been removed is no longer in use by any thread.
    /// Returns an errno, or 0.
    int add(ibv_comp_channel* channel);
    void remove(ibv_comp_channel* channel) noexcept;
    void add(interrupt_target& target);
    void remove(interrupt_target& target) noexcept;
    /// See fabric::resume and fabric::rest.
    bool start_relay() noexcept;
    void stop_relay() noexcept;

    // From any thread; see fabric.
    void poll(bool thorough) noexcept;
    int lead(const void* sleeper) noexcept;
    void stop_leading(const void* sleeper, bool was_interrupted) noexcept;

private:
    void run_relay() noexcept;
    void let_relay_hear(bool hears) noexcept;
    /// These need the lock. The first two return whether some group is left to polling, which none is while a
    /// thread sleeps.
    bool take() noexcept;
    bool tend_busy() noexcept;
    void note_busy(link::demultiplexer& demux) noexcept;

    /// An epoll set of the completion channels, and one of that and `stop_`.
    hidden_fd channel_set_;
    hidden_fd relay_set_;
    hidden_fd stop_;
    std::optional<pthread_t> relay_;
    long relay_id_ = 0;
    // Whoever has set it from null alone changes `relay_set_`, and clears it afterwards.
    std::atomic<const void*> leader_{nullptr};
    // A hint: a sleeper that misses it leaves the interrupts to the relay.
    std::atomic<bool> has_channels_{false};

    mutex lock_;
    std::vector<ibv_comp_channel*> channels_;
    std::set<const void*> targets_;
    /// The groups that had the latest interrupts. Waiting threads poll only these, so that the cost of a wait
    /// does not grow with the number of peers; the others go on interrupting.
    std::array<link::demultiplexer*, 16> busy_{};
    std::size_t next_busy_ = 0;
};

}  // namespace usersmc::verbs
