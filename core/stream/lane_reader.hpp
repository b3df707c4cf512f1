#pragma once
#include <cerrno>

#include "base/cpu.hpp"
#include "base/sys.hpp"
#include "core/stream/lane_words.hpp"
#include "core/stream/send_stamp.hpp"
#include "core/stream/tcp_port.hpp"
#include "core/stream/transfer.hpp"

namespace usersmc {

/// Two values of a lane's cursors.
struct unread_stretch {
    std::uint64_t start;
    std::uint64_t end;
};

/// The receiving end of a shared-memory lane. One caller at a time; nothing blocks.
///
/// The stream is: what the socket held when the lane opened, the ring up to the frozen cursor, the socket
/// again. The ring is kept until TCP has repeated its unread bytes, and makes up for any that TCP does not.
/// `Host` supplies tcp(), wake_peer(bells), peer_died(), ring_released(), keep_error(errno), lost_order() and
/// breached().
template <class Host, template <class> class Atomic = std::atomic>
class lane_reader {
public:
    lane_reader(Host& host, lane_words<Atomic>& words) noexcept : host_{host}, words_{words} {}

    /// A forked child's reader, after `share`. Its `ring` is a copy, and any later bytes come on TCP.
    lane_reader(Host& host, lane_words<Atomic>& words, std::span<std::byte> ring,
                unread_stretch unread) noexcept
        : host_{host},
          words_{words},
          ring_{ring},
          produced_{unread.end},
          consumed_{unread.start},
          copy_ends_at_{unread.end},
          opened_{true},
          withdrawn_{true},
          shared_{true} {}

    /// After `withdraw`. Returns whether some bytes are in the ring alone. If so, other readers may
    /// move the cursor from now on, each for the bytes that it delivers.
    bool share() noexcept {
        if (!follow_phase() || !opened_ || !withdrawn_ || in_ring(true) == 0) return false;
        if (flushed_ && !holds_only_copy()) return false;
        return shared_ = true;
    }
    /// Until the next offer.
    [[nodiscard]] bool is_shared() const noexcept { return shared_; }
    [[nodiscard]] std::size_t ring_size() const noexcept { return ring_.size(); }
    /// To the same places in `copy`, which is as large as the ring.
    [[nodiscard]] unread_stretch copy_unread(std::span<std::byte> copy) const noexcept {
        const auto [first, second] = ring_stretches(ring_, consumed_, produced_ - consumed_);
        for (const auto part : {first, second})
            std::copy(part.begin(), part.end(), copy.begin() + (part.data() - ring_.data()));
        return {consumed_, produced_};
    }

    [[nodiscard]] bool is_closed() const noexcept { return ring_.empty(); }
    /// Whether the writer has opened the lane and not flushed it. Holds even if we have not looked yet.
    [[nodiscard]] bool writer_holds_lane() const noexcept {
        const std::uint64_t phase = words_.phase.load();
        return !is_closed() && (phase == lane_phase::open || phase == lane_phase::withdrawn);
    }

    [[nodiscard]] bool is_merely_offered() const noexcept {
        return !opened_ && lane_phase::is_offer(words_.phase.load());
    }

    /// The lane must be closed.
    void offer(ring_id id, std::span<std::byte> ring) noexcept {
        ring_ = ring;
        produced_ = consumed_ = backlog_ = 0;
        opened_ = drained_ = frozen_ = withdrawn_ = flushed_ = recovered_ = shared_ = false;
        words_.produced.store(0);
        words_.consumed.store(0);
        words_.tcp_received.store(0);
        words_.run_start.store(0);
        words_.phase.store(lane_phase::offer_of(id));
        if (words_.writer_bells.load() != 0) host_.wake_peer(words_.writer_bells.exchange(0));
    }

    /// Returns whether the writer has to act.
    bool withdraw() noexcept {
        if (is_closed() || withdrawn_) return false;
        std::uint64_t phase = words_.phase.load();
        if (lane_phase::is_offer(phase) && words_.phase.compare_exchange_strong(phase, lane_phase::closed)) {
            close();
            return false;
        }
        withdrawn_ = true;
        return phase == lane_phase::open &&
               words_.phase.compare_exchange_strong(phase, lane_phase::withdrawn);
    }

    /// After `withdraw`: no unread byte is in the ring alone. A later one makes the writer take back at once.
    bool settled() noexcept { return !follow_phase() || flushed_ || in_ring(true) == 0; }

    /// The same, and TCP has no repeat of them on its way either.
    bool awaits_nothing() noexcept { return !follow_phase() || in_ring(true) == 0; }

    bool holds_only_copy() noexcept {
        if (!follow_phase() || !opened_ || !(host_.peer_died() || host_.tcp().is_dead())) return false;
        return in_ring(true) > (recovered_ || is_readable() ? 0 : repeated());
    }

    /// The state, and the bytes that `receive` would return.
    std::pair<lane_state, std::size_t> look() noexcept {
        if (!follow_phase()) return {lane_state::closed, 0};
        if (!is_steady()) {
            if (opened_ && writer_is_done()) finish_from_ring();
            if (is_closed()) return {lane_state::closed, 0};
            // The socket is asked first: while the ring is not frozen after that, it held no repeats.
            const std::size_t in_socket = socket_backlog();
            if (is_closed()) return {lane_state::closed, 0};
            if (opened_ && in_socket == 0) drained_ = true;
            if (!is_steady()) return {lane_state::changing, in_socket + (is_readable() ? in_ring(true) : 0)};
        }
        prefetch_next();
        const std::size_t count = in_ring(true);
        // A read is likely to follow, and its commit need not wait for the line then.
        if (count > 0) cpu::claim_line(&words_.consumed);
        return {lane_state::open, count};
    }

    /// After `look`. Bytes that are left from a run that was partly read count as very old.
    send_stamp oldest_stamp() noexcept {
        if (is_closed() || produced_ == consumed_) return {};
        constexpr auto relaxed = std::memory_order_relaxed;
        const std::uint64_t start = words_.run_start.load(relaxed);
        if (start < consumed_) return send_stamp::at(1, 0);
        return {(start == consumed_ ? words_.run_stamp : words_.earlier_stamp).load(relaxed)};
    }

    /// Reads the ring, if nothing comes before it.
    std::size_t receive_fast(io_cursor& into, bool peek) noexcept {
        return is_ring_next() ? read_ring(into, peek) : 0;
    }

    /// Spins on the writer's cursor, at most `looks` times. Returns whether it has moved.
    bool watch(int looks) noexcept {
        for (; looks > 0 && is_ring_next(); --looks) {
            prefetch_next();
            if (words_.produced.load() != consumed_) return true;
            sys::relax();
        }
        return false;
    }

    /// With would_block, a count above 0 says that a take-back has bytes on their way.
    transfer receive(io_cursor& into, bool peek) noexcept {
        if (const std::size_t count = receive_fast(into, peek)) return {transfer::outcome::lane, count};
        if (!follow_phase()) return {transfer::outcome::use_tcp};
        if (!opened_) return read_socket(into, peek);
        if (writer_is_done()) finish_from_ring();
        if (is_closed()) return {transfer::outcome::use_tcp};
        if (!frozen_) {
            const transfer got = read_socket_then_ring(into, peek);
            if (got.result != transfer::outcome::would_block) return got;
        }
        if (withdrawn_ && !is_closed()) check_order();
        if (is_closed()) return {transfer::outcome::use_tcp};
        if (frozen_ || withdrawn_) return read_socket(into, peek);
        return {transfer::outcome::would_block};
    }

private:
    /// Returns whether the lane still exists.
    bool follow_phase() noexcept {
        if (is_closed()) return false;
        const std::uint64_t phase = words_.phase.load();
        return (phase == lane_phase::open && opened_ && !shared_) || follow_change(phase);
    }

    [[gnu::noinline]] bool follow_change(std::uint64_t phase) noexcept {
        if (shared_) in_ring(true);
        if (is_closed()) return false;
        if (phase == lane_phase::open || phase == lane_phase::withdrawn) {
            opened_ = true;
        } else if (phase == lane_phase::flushed) {
            opened_ = flushed_ = true;
            if (!shared_) frozen_ = !recovered_;
            if (in_ring(true) == 0 || (frozen_ && repeated() >= in_ring(false))) close();
        } else if (phase == lane_phase::spoiled) {
            lose_order();
        } else if (opened_ || !lane_phase::is_offer(phase)) {
            breach();
        }
        return !is_closed();
    }

    bool writer_is_done() noexcept { return flushed_ || host_.peer_died(); }
    /// The bytes that TCP has brought since the lane opened, and one for a FIN.
    std::uint64_t repeated() noexcept {
        const std::uint64_t received = host_.tcp().total_received();
        return received - std::min(received, words_.tcp_start.load());
    }

    /// Until the freeze, the writer's library sends nothing on TCP.
    void check_order() noexcept {
        if (!opened_ || frozen_ || writer_is_done()) return;
        const std::uint64_t count = repeated();
        if ((count > 1 || (count == 1 && !host_.tcp().ended())) && is_readable()) lose_order();
    }

    void lose_order() noexcept {
        host_.lost_order();
        close();
    }

    /// Fetches the next bytes' cache line alongside the cursor's, not after it.
    void prefetch_next() const noexcept { __builtin_prefetch(&ring_[consumed_ & (ring_.size() - 1)]); }
    [[nodiscard]] bool is_ring_next() const noexcept {
        return !is_closed() && drained_ && !frozen_ && !shared_;
    }
    bool is_steady() noexcept { return drained_ && !frozen_ && !withdrawn_ && !writer_is_done(); }

    /// The bytes ahead of an open lane have all arrived, so while nobody else reads they are counted only
    /// once.
    std::size_t socket_backlog() noexcept {
        const bool is_fixed = opened_ && !withdrawn_ && !frozen_ && !writer_is_done();
        if (is_fixed && backlog_ > 0) return backlog_;
        const std::size_t count = host_.tcp().unread();
        if (count > 0) check_order();
        if (is_fixed) backlog_ = count;
        return count;
    }

    bool is_readable() noexcept {
        const std::uint64_t cursor = words_.consumed.load();
        frozen_ = frozen_ || (opened_ && is_frozen(cursor));
        return opened_ && !frozen_;
    }

    [[nodiscard]] bool is_frozen(std::uint64_t cursor) const noexcept {
        return shared_ ? (cursor & lane_words<Atomic>::frozen) != 0 : cursor != consumed_;
    }

    /// Takes over what other readers have done. Returns the writer's cursor.
    [[gnu::noinline]] std::uint64_t follow_other_readers() noexcept {
        std::uint64_t produced = words_.produced.load();
        const std::uint64_t cursor = words_.consumed.load();
        const std::uint64_t consumed = cursor & ~lane_words<Atomic>::frozen;
        // A withdrawn writer publishes at most once more.
        if (consumed > produced) produced = words_.produced.load();
        produced = std::min(produced, copy_ends_at_);
        consumed_ = std::max(consumed_, std::min(consumed, produced));
        recovered_ = recovered_ || (frozen_ && !is_frozen(cursor));
        frozen_ = is_frozen(cursor);
        return produced;
    }

    std::size_t in_ring(bool look) noexcept {
        if (look && !is_closed()) {
            const std::uint64_t produced = shared_ ? follow_other_readers() : words_.produced.load();
            if (produced < produced_ || produced - consumed_ > ring_.size()) {
                breach();
            } else {
                produced_ = produced;
            }
        }
        return is_closed() ? 0 : produced_ - consumed_;
    }

    /// Copies, then commits; a copy that the freeze overtook is dropped, since TCP repeats it.
    std::size_t read_ring(io_cursor& into, bool peek) noexcept {
        std::size_t total = 0;
        for (std::size_t left = std::min(into.left(), in_ring(in_ring(false) < into.left())); left > 0;) {
            const std::size_t count = peek ? left : std::min(left, lane_chunk);
            io_cursor attempt = into;
            const auto [first, second] = ring_stretches(ring_, consumed_, count);
            attempt.fill_from(first);
            attempt.fill_from(second);
            if (!(peek ? is_readable() : commit(count))) break;
            into = attempt;
            total += count;
            left -= count;
        }
        return total;
    }

    bool commit(std::size_t count) noexcept {
        std::uint64_t expected = consumed_;
        if (!words_.consumed.compare_exchange_strong(expected, consumed_ + count)) {
            frozen_ = is_frozen(expected);
            return false;
        }
        consumed_ += count;
        if (words_.writer_bells.load() != 0 && consumed_ >= words_.wake_at.load()) {
            host_.wake_peer(words_.writer_bells.exchange(0));
        }
        return true;
    }

    /// One call spans the switch, so that a peek sees every byte that has arrived.
    transfer read_socket_then_ring(io_cursor& into, bool peek) noexcept {
        const std::size_t in_socket = drained_ ? 0 : socket_backlog();
        if (is_closed()) return {transfer::outcome::would_block};
        std::size_t from_socket = 0;
        if (in_socket > 0) {
            const transfer got = read_socket(into, peek);
            if (got.result != transfer::outcome::tcp || got.count < in_socket) return got;
            from_socket = got.count;
        }
        if (!peek || in_socket == 0) drained_ = true;
        const std::size_t total = from_socket + read_ring(into, peek);
        if (total == 0) return {transfer::outcome::would_block};
        return {transfer::outcome::lane, total, from_socket};
    }

    transfer read_socket(io_cursor& into, bool peek) noexcept {
        tcp_port& tcp = host_.tcp();
        const long result = tcp.receive(into, peek);
        if (!peek) backlog_ -= result > 0 ? std::min(backlog_, static_cast<std::size_t>(result)) : backlog_;
        if (result > 0) {
            if (!opened_ && words_.wants_ack.load() != 0) {
                words_.wants_ack.store(0);
                tcp.acknowledge_now();
                // Linux holds a delayed acknowledgement back while the socket has unread bytes.
                words_.tcp_received.store(tcp.total_received());
            }
            return {transfer::outcome::tcp, static_cast<std::size_t>(result)};
        }
        if (result == -EAGAIN) return {transfer::outcome::would_block, frozen_ ? in_ring(false) : 0};
        // The end of the socket is not the end of the stream while the ring has more.
        if (follow_phase() && opened_ && writer_is_done() && tcp.ended()) {
            finish_from_ring();
            // We have used up the reset, and another holder must not be left with a clean end.
            if (!is_closed() && result < 0) tcp.abort();
            if (flushed_ && result < 0) host_.keep_error(static_cast<int>(-result));
            return {transfer::outcome::would_block, 1};
        }
        if (result == 0) return {transfer::outcome::end};
        return {transfer::outcome::failed, static_cast<std::size_t>(-result)};
    }

    /// Once the socket has ended and is empty, the ring has whatever a take-back did not deliver.
    void finish_from_ring() noexcept {
        tcp_port& tcp = host_.tcp();
        if (!tcp.ended() || tcp.unread() > 0) return;
        drained_ = true;
        if (!is_readable()) thaw();
        if (in_ring(true) == 0) close();
    }

    /// Moves the frozen cursor past the bytes that TCP has repeated. Of several readers, only the first does.
    void thaw() noexcept {
        const std::size_t unread = in_ring(true);
        const std::uint64_t count = repeated();
        if (count >= unread && frozen_) return close();
        std::uint64_t expected = consumed_ | lane_words<Atomic>::frozen;
        if (words_.consumed.compare_exchange_strong(expected, consumed_ + count)) {
            consumed_ += count;
        } else if (!shared_) {
            return breach();
        }
        frozen_ = false;
        recovered_ = true;
    }

    void breach() noexcept {
        host_.breached();
        close();
    }

    void close() noexcept {
        if (is_closed()) return;
        ring_ = {};
        host_.ring_released();
    }

    Host& host_;
    lane_words<Atomic>& words_;
    std::span<std::byte> ring_;
    std::uint64_t produced_ = 0;  ///< The writer's cursor when last seen.
    std::uint64_t consumed_ = 0;
    std::uint64_t copy_ends_at_ = UINT64_MAX;
    std::size_t backlog_ = 0;
    bool opened_ = false;   ///< We have seen the writer open the lane.
    bool drained_ = false;  ///< The socket has been empty since then, so the ring is next.
    bool frozen_ = false;
    bool withdrawn_ = false;
    bool flushed_ = false;
    bool recovered_ = false;  ///< TCP has ended short of the frozen ring, which is read again.
    bool shared_ = false;
};

}  // namespace usersmc
