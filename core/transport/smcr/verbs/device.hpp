#pragma once
#include <optional>

#include "core/control/reactor.hpp"
#include "core/transport/smcr/verbs/interrupts.hpp"

namespace usersmc::verbs {

/// An open RDMA device, with one completion channel for all of its links. Control thread only.
///
/// Its links share it, and it closes with the last: some drivers cannot be removed while they are open.
class device : public std::enable_shared_from_this<device> {
public:
    /// `on_event` follows a change of a port or of the device. Null, with `why_not`, on failure.
    static std::shared_ptr<device> open(reactor& loop, interrupts& takers, const std::string& name,
                                        reactor::callback on_event, std::string& why_not);
    device(const device&) = delete;
    device& operator=(const device&) = delete;
    ~device();

    [[nodiscard]] ibv_context* context() const noexcept { return context_; }
    /// A completion queue on it has an interrupt_target as its context.
    [[nodiscard]] ibv_comp_channel* completions() const noexcept { return completions_; }
    [[nodiscard]] const ibv_device_attr& attributes() const noexcept { return attributes_; }
    /// It has been unplugged, or has failed.
    [[nodiscard]] bool is_dead() const noexcept { return dead_; }

private:
    explicit device(interrupts& takers) noexcept : takers_{takers} {}
    std::string attach(ibv_device* which);
    void read_events();
    void die();

    interrupts& takers_;
    ibv_context* context_ = nullptr;
    ibv_comp_channel* completions_ = nullptr;
    ibv_device_attr attributes_{};
    reactor::callback on_event_;
    std::optional<fd_watch> events_;
    bool dead_ = false;
};

}  // namespace usersmc::verbs
