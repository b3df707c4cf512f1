#include "core/engine/io/urgent.hpp"

#include "core/engine/io/blocking_call.hpp"
#include "core/socket/af_smc_stream.hpp"

namespace usersmc::io {
namespace {

using outcome = transfer::outcome;

template <class Work>
std::optional<long> on_af_smc_stream(int fd, Work work) noexcept {
    if (!is_ours(fd)) return std::nullopt;
    return inside([&]() -> std::optional<long> {
        const ref<socket_entry> ours = look_up<socket_entry>(fd);
        if (!ours) return std::nullopt;
        const std::lock_guard guard{*ours};
        af_smc_stream* lane = ours->inband().lane();
        if (lane == nullptr) return std::nullopt;
        return work(lane->stream(true));
    });
}

}  // namespace

std::optional<verdict> send_urgent(socket_entry& ours, int fd, io_cursor from, int flags) {
    blocking_call call{ours, fd, direction::send, flags};
    while (ours.inband().has_no_way_back()) {
        if (ours.inband().lane() == nullptr) {
            if (const std::optional<verdict> result = call.pause(1ms)) return result;
            continue;
        }
        const transfer put = *ours.inband().send(from, true);
        if (put.result == outcome::failed) return call.fail(static_cast<int>(put.count));
        call.moved += put.count;
        if (from.left() == 0) return call.done();
        if (const std::optional<verdict> result = call.wait()) return result;
    }
    return call.moved > 0 ? std::optional{call.done()} : std::nullopt;
}

std::optional<long> receive_urgent(int fd, io_cursor into, int flags) noexcept {
    return on_af_smc_stream(fd, [&](const af_smc_stream::access& stream) {
        const transfer got = stream->receive_urgent(into, (flags & MSG_PEEK) != 0);
        return static_cast<long>(got.count) * (got.result == outcome::failed ? -1 : 1);
    });
}

std::optional<long> at_urgent_mark(int fd) noexcept {
    return on_af_smc_stream(
        fd, [](const af_smc_stream::access& stream) { return stream->at_urgent_mark() ? 1L : 0L; });
}

}  // namespace usersmc::io
