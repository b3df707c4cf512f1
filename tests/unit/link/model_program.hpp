#pragma once
#include <stdexcept>

#include "core/transport/smcr/verbs/smcr_channel.hpp"
#include "tests/unit/link/fake_tcp.hpp"
#include "tests/unit/link/rig.hpp"
#include "tests/unit/link/simulation.hpp"

namespace usersmc::testing {

/// One end of a connection: a program that writes a known stream and checks its peer's, and as much of the
/// socket layer as it takes to drive a channel. A difference from the model throws.
class model_program final : public verbs::smcr_channel::host {
public:
    enum class stage : std::uint8_t { running, escaping, closing, closed };

    static constexpr std::size_t largest_first_ring = 64 << 10;

    /// Both ends get the same `stream`, and repeat it.
    model_program(peer& process, link::rmb_element& place, const fake_network& network,
                  std::string_view stream, coverage& seen)
        : stream_{stream}, seen_{seen} {
        const auto release = [&](link::smc_connection*) { process.group->release(place, network.now); };
        lanes = std::make_unique<verbs::smcr_channel>(
            std::shared_ptr<link::smc_connection>{&place.line, release}, *this);
    }

    void write(std::size_t size, bool may_open) {
        if (shut_ || now_ != stage::running) return;
        const std::size_t offset = written % stream_.size();
        const iovec part{const_cast<char*>(stream_.data() + offset), std::min(size, stream_.size() - offset)};
        io_cursor from{&part, part.iov_len};
        if (lanes && may_open && socket.unsent() == 0) lanes->open_sending();
        const transfer sent = lanes ? lanes->send(from) : transfer{transfer::outcome::use_tcp};
        written += sent.result == transfer::outcome::use_tcp ? socket.send(from) : sent.count;
    }

    void read(std::size_t size, bool peek) {
        if (at_end || was_reset || now_ != stage::running) return;
        std::string bytes(size, '\0');
        const iovec part{bytes.data(), size};
        io_cursor into{&part, size};
        const std::size_t promised = lanes ? std::min(lanes->look_receiving().available, size) : 0;
        const long result = receive(into, peek);
        const auto count = static_cast<std::size_t>(std::max(result, 0L));
        expect(count >= promised, "fewer bytes than were said to be available");
        for (std::size_t at = 0; at < count; ++at) {
            expect(bytes[at] == stream_[(checked + at) % stream_.size()], "a wrong byte");
        }
        if (!peek) checked += count;
        at_end = result == 0;
        was_reset = result < 0 && result != -EAGAIN;
    }

    void shut_down() {
        if (now_ != stage::running) return;
        if (lanes) lanes->take_back(diag::take_back_cause::shutdown);
        if (!lanes || !lanes->has_tail()) socket.shut_down();
        shut_ = true;
    }

    /// Begins to close or to hand on the socket; `serve` goes on with it.
    void leave(stage next) {
        if (now_ != stage::running) return;
        now_ = next;
        if (!lanes) return;
        lanes->take_back(diag::take_back_cause::escape);
        lanes->withdraw();
    }

    /// With `impatient`, the time limit on leaving has run out.
    void serve(bool impatient = false) {
        if (now_ == stage::closed) return;
        if (now_ == stage::running && lanes) {
            seen_.tails += lanes->look_sending(false).tail > 0 ? 1 : 0;
            if (std::exchange(wants_service_, false)) lanes->serve();
            if (lanes->is_spent()) leave(stage::escaping);
        }
        if (now_ == stage::running) return;
        const bool closing = now_ == stage::closing;
        if (lanes) {
            if (closing && lanes->has_tail()) lanes->leave_tail_to_reader();
            const bool is_ready =
                closing ? lanes->ready_to_close() : lanes->settle() && lanes->look_sending(false).tail == 0;
            if (!is_ready && !impatient) return;
            lanes->detach(closing);
            lanes.reset();
            seen_.escapes += closing ? 0 : 1;
        }
        if (closing) socket.close();
        now_ = closing ? stage::closed : stage::running;
    }

    /// Its queue pairs are gone already, so the channel says nothing more.
    void die() {
        lanes.reset();
        if (std::exchange(now_, stage::closed) != stage::closed) socket.close();
    }

    [[nodiscard]] stage current() const { return now_; }
    static void expect(bool holds, const char* otherwise) {
        if (!holds) throw std::runtime_error{otherwise};
    }

    tcp_port& tcp() noexcept override { return socket; }
    void lane_taken_back(diag::take_back_cause /*cause*/, std::size_t /*count*/) noexcept override {
        ++seen_.take_backs;
        if (shut_) socket.shut_down();
    }
    void wake() noexcept override {}
    void request_service() noexcept override { wants_service_ = true; }

    slow_socket socket;
    std::unique_ptr<verbs::smcr_channel> lanes;
    std::uint64_t written = 0;
    std::uint64_t checked = 0;
    bool at_end = false;
    bool was_reset = false;

private:
    long receive(io_cursor& into, bool peek) {
        const transfer got = lanes ? lanes->receive(into, peek) : transfer{transfer::outcome::use_tcp};
        if (got.result == transfer::outcome::use_tcp) return socket.receive(into, peek);
        if (got.result == transfer::outcome::would_block) return -EAGAIN;
        if (got.result == transfer::outcome::lane &&
            lanes->window_of(direction::receive).size > largest_first_ring)
            seen_.grown_bytes += got.count;
        if (got.result == transfer::outcome::lane && !peek) seen_.lane_bytes += got.count - got.from_tcp;
        return static_cast<long>(got.count) * (got.result == transfer::outcome::failed ? -1 : 1);
    }

    std::string_view stream_;
    coverage& seen_;
    stage now_ = stage::running;
    bool shut_ = false;
    bool wants_service_ = false;
};

}  // namespace usersmc::testing
