#pragma once
#include <optional>

#include "core/transport/smcr/verbs/library.hpp"
#include "core/transport/smcr/verbs/message_area.hpp"

namespace usersmc::verbs {

/// Posts to a queue pair and takes its completions, on the program's threads too; the contracts are
/// link::queue_pair's. It owns none of the device's objects.
class work_queues {
public:
    /// `completions` serves both of `pair`'s queues, and `area_key` is the local key of `area`.
    work_queues(ibv_qp* pair, ibv_cq* completions, message_area& area, std::uint32_t area_key,
                link_shape shape, std::uint32_t inline_size) noexcept
        : pair_{pair},
          completions_{completions},
          area_{area},
          area_key_{area_key},
          shape_{shape},
          inline_size_{inline_size} {}

    /// Once, in the INIT state. `poll` posts each again.
    bool post_receives() noexcept;
    link::post_result post(const link::work& request) noexcept;
    void poll(link::completion_sink& sink) noexcept;
    void listen() noexcept;

private:
    [[nodiscard]] ibv_sge segment(std::span<const std::byte> in_area) const noexcept;
    [[nodiscard]] std::span<const std::byte> receive_buffer(std::size_t index) const noexcept;
    bool post_receive(std::size_t index) noexcept;
    void deliver(const ibv_wc& done, link::completion_sink& sink) noexcept;

    ibv_qp* pair_;
    ibv_cq* completions_;
    message_area& area_;
    std::uint32_t area_key_;
    link_shape shape_;
    std::uint32_t inline_size_;
    /// The work that is using the one buffer for long messages.
    std::optional<std::uint64_t> long_send_;
};

}  // namespace usersmc::verbs
