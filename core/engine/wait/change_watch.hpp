#pragma once
#include <optional>

#include "core/engine/wait/alarm.hpp"

namespace usersmc {

/// For a wait whose end is no poll() event: it is woken by any change in a connection from its making on. It
/// is made and destroyed with the connection locked.
class change_watch final : private alarm {
public:
    /// The socket's own events count only `with_socket`.
    change_watch(connection& ours, bool with_socket) noexcept;
    ~change_watch();
    change_watch(const change_watch&) = delete;
    change_watch& operator=(const change_watch&) = delete;

    /// With the connection unlocked. As the sleeps of sleep.hpp.
    long sleep(instant deadline);
    /// The same, but no cancellation point, and deaf to signals.
    void sleep_firmly(instant deadline) noexcept;

private:
    [[nodiscard]] instant next_look(instant deadline) const noexcept;

    connection& ours_;
    std::optional<bell_id> own_bell_;
    int watched_fd_ = -1;
    std::atomic<std::uint32_t> own_word_{0};  // Only grows.
    std::atomic<std::uint32_t>* word_ = &own_word_;
    std::uint32_t seen_ = 0;
    bool is_deaf_ = false;
};

}  // namespace usersmc
