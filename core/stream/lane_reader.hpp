#pragma once
#include "base/cpu.hpp"
#include "base/sys.hpp"
#include "core/stream/lane_words.hpp"
#include "core/stream/send_stamp.hpp"
#include "core/stream/tcp_port.hpp"
#include "core/stream/transfer.hpp"

namespace usersmc {

/// The receiving end of a shared-memory lane. One caller at a time; nothing blocks.
///
/// The stream is: what the socket held when the lane opened, the ring, the socket again. A take-back only
/// copies: the ring stays readable, and where the reader is ahead of TCP's *repeats* it drops them as they
/// come. So no read waits for the writer, be it stopped, dead or short of memory.
///
/// `Host` supplies tcp(), wake_peer(bells), peer_died(), may_run_ahead(), ring_released(), lost_order() and
/// breached().
template <class Host, template <class> class Atomic = std::atomic>
class lane_reader {
public:
    lane_reader(Host& host, lane_words<Atomic>& words) noexcept : host_{host}, words_{words} {}

    [[nodiscard]] bool is_closed() const noexcept { return ring_.empty(); }
    /// Whether the writer has opened the lane and not flushed it. Holds even if we have not looked yet.
    [[nodiscard]] bool writer_holds_lane() const noexcept {
        const std::uint64_t phase = words_.phase.load();
        return !is_closed() && (phase == lane_phase::open || phase == lane_phase::withdrawn);
    }
    [[nodiscard]] bool is_merely_offered() const noexcept {
        return !is_closed() && !opened_ && lane_phase::is_offer(words_.phase.load());
    }
    /// As of the last call: the ring gets no more bytes.
    [[nodiscard]] bool is_frozen() const noexcept { return !is_closed() && frozen_; }
    /// The socket holds or will get bytes that the program has had already.
    [[nodiscard]] bool awaits_repeats() const noexcept {
        return is_frozen() && words_.repeats_due.load() != 0;
    }

    /// The lane must be closed.
    void offer(ring_id id, std::span<std::byte> ring) noexcept {
        ring_ = ring;
        produced_ = consumed_ = backlog_ = 0;
        opened_ = drained_ = frozen_ = withdrawn_ = flushed_ = shared_ = refuses_ = false;
        words_.produced.store(0);
        words_.consumed.store(0);
        words_.tcp_received.store(0);
        words_.repeats_due.store(0);
        words_.run_start.store(0);
        words_.origin.store(origin_ = 0);
        words_.phase.store(lane_phase::offer_of(id));
        if (words_.writer_bells.load() != 0) host_.wake_peer(words_.writer_bells.exchange(0));
    }

    /// Until the next offer, copies of this object in other processes may act between any two calls.
    void share() noexcept { shared_ = true; }

    /// The socket has the stream so far, and answers any more of it with a reset.
    void refuse_more() noexcept { refuses_ = true; }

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

    /// After `withdraw`: the socket has all of the stream so far, and nothing else. A later byte makes the
    /// writer take back at once.
    bool awaits_nothing() noexcept {
        survey();
        return is_closed() || (!awaits_repeats() && (frozen_ ? repeated() : 0) >= in_ring(true));
    }
    /// The same, or the rest is on its way there.
    bool is_settled() noexcept { return awaits_nothing() || (flushed_ && !awaits_repeats()); }

    /// The state, and the bytes that `receive` would return.
    std::pair<lane_state, std::size_t> look() noexcept {
        if (!follow_phase()) return {lane_state::closed, 0};
        if (!is_steady()) {
            const layout found = survey();
            if (is_closed()) return {lane_state::closed, 0};
            if (!is_steady()) return {lane_state::changing, found.in_socket + found.in_ring};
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

    /// Spins on the writer's cursor, for at most that many `pauses`. Returns whether it has moved.
    bool watch(int pauses) noexcept {
        // A pause takes as long as a good part of a cache line's way.
        constexpr int looks_per_pause = 8;
        for (int looks = pauses * looks_per_pause; looks > 0 && is_ring_next(); --looks) {
            prefetch_next();
            if (words_.produced.load() != consumed_) return true;
            if (looks % looks_per_pause == 1) sys::relax();
        }
        return false;
    }

    /// Reads the ring if nothing comes before it, and returns the count. If that is 0, or the ring turns out
    /// to be frozen, `receive` has the rest.
    std::size_t read_ahead(io_cursor& into, bool peek) noexcept {
        return is_ring_next() ? read_ring(into, peek) : 0;
    }

    /// The same, but only if that is `least` bytes or more, and all that a receive would give, in one chunk
    /// and one stretch.
    std::size_t read_whole(std::span<std::byte> room, std::size_t least) noexcept {
        if (!is_ring_next()) return 0;
        const std::size_t count = std::min(room.size(), in_ring(in_ring(false) < room.size()));
        if (count == 0 || count < least || count > lane_chunk) return 0;
        const auto [first, second] = ring_stretches(ring_, consumed_ - origin_, count);
        if (!second.empty()) return 0;
        std::memcpy(room.data(), first.data(), count);
        cpu::clear_vector_registers();
        return commit(count) ? count : 0;
    }

    /// One call spans every switch, so that a peek sees all that has arrived and a short read has left
    /// nothing. It says use_tcp once the lane is closed or the socket has nothing left but its end.
    transfer receive(io_cursor& into, bool peek) noexcept {
        if (follow_phase() && is_steady() && in_ring(true) == 0 && !is_closed())
            return {transfer::outcome::would_block};
        transfer got{transfer::outcome::lane};
        layout found;
        do {
            found = survey(into.discards());
            if (is_closed()) break;
            const long count = read_socket(into, found.in_socket, peek);
            if (count < 0 && got.count == 0) return transfer::from_kernel(count);
            got.from_tcp += static_cast<std::uint32_t>(std::max(count, 0L));
            got.count += static_cast<std::size_t>(std::max(count, 0L));
            if (count != static_cast<long>(found.in_socket) || found.in_ring == 0) break;
            if (!peek) drained_ = true;
            got.count += found.is_frozen ? read_frozen(into, found, peek) : read_ring(into, peek);
        } while (frozen_ && !found.is_frozen && into.left() > 0);
        // On one host each drop mostly brings the next at once. Left there, they would keep the writer
        // waiting.
        while (got.count > 0 && !peek && awaits_repeats() && host_.tcp().unread() > 0 && drop_repeats())
            continue;
        if (got.count > 0)
            return got.from_tcp == got.count ? transfer{transfer::outcome::tcp, got.count} : got;
        return {is_closed() || found.has_ended ? transfer::outcome::use_tcp : transfer::outcome::would_block};
    }

private:
    /// Where the unread bytes are: first in the socket, then in the ring from `ring_start` on.
    struct layout {
        std::size_t in_socket = 0;
        std::uint64_t ring_start = 0;
        std::size_t in_ring = 0;
        bool is_frozen = false;
        bool has_ended = false;
    };

    /// Returns whether the lane still exists.
    bool follow_phase() noexcept {
        if (is_closed()) return false;
        const std::uint64_t phase = words_.phase.load();
        return (phase == lane_phase::open && opened_ && !shared_) || follow_change(phase);
    }

    [[gnu::noinline]] bool follow_change(std::uint64_t phase) noexcept {
        if (phase == lane_phase::open || phase == lane_phase::withdrawn || phase == lane_phase::flushed) {
            opened_ = true;
            flushed_ = phase == lane_phase::flushed;
            follow_cursor();
            if (flushed_ && !awaits_repeats() && (in_ring(true) == 0 || repeated() >= in_ring(false)))
                close();
        } else if (phase == lane_phase::spoiled) {
            lose_order();
        } else if (phase == lane_phase::closed && shared_ && !opened_) {
            close();
        } else if (opened_ || !lane_phase::is_offer(phase)) {
            breach();
        }
        return !is_closed();
    }

    /// Takes in the freeze, and what other readers have done.
    void follow_cursor() noexcept {
        const std::uint64_t cursor = words_.consumed.load();
        const std::uint64_t position = cursor & ~lane_words<Atomic>::frozen;
        frozen_ = frozen_ || flushed_ || position != cursor;
        if (position == consumed_) return;
        if (!shared_ || position < consumed_) return breach();
        consumed_ = position;
        in_ring(true);
    }

    /// A caller that `has_peeked` is owed the ring's bytes whatever has happened since.
    [[gnu::noinline]] layout survey(bool has_peeked = false) noexcept {
        if (!follow_phase()) return {};
        tcp_port& tcp = host_.tcp();
        const bool was_open = opened_;
        layout found{.in_socket = socket_backlog()};
        // Bytes may have come just ahead of the end.
        found.has_ended = found.in_socket == 0 && !is_fixed() && tcp.ended();
        if (found.has_ended) found.in_socket = tcp.unread();
        // The socket was asked first: while the ring is not frozen after that, it held no repeats.
        if (!follow_phase() || !opened_) return found;
        // More may have come between that count and the opening.
        if (!was_open) found = {.in_socket = socket_backlog()};
        if (!was_open && !follow_phase()) return found;
        follow_cursor();
        if (frozen_) {
            survey_repeats(found, has_peeked);
        } else {
            if (found.in_socket > 0 || withdrawn_) check_order();
            drained_ = drained_ || found.in_socket == 0;
            found.in_ring = in_ring(true);
            if (frozen_) survey_repeats(found, has_peeked);
        }
        if (refuses_ || tcp.was_aborted()) found.in_ring = 0;
        if (found.has_ended && found.in_socket + found.in_ring == 0 && writer_is_done()) close();
        return found;
    }

    void survey_repeats(layout& found, bool has_peeked) noexcept {
        tcp_port& tcp = host_.tcp();
        const std::size_t frozen = in_ring(true);
        // Before the counts, so that no repeat arrives between them and the end.
        const bool is_readable = has_peeked || host_.may_run_ahead() || tcp.ended();
        std::uint64_t arrived = 0;
        // The two counts belong together if nothing came between them.
        do {
            arrived = repeated();
            found.in_socket = tcp.unread();
        } while (found.in_socket > 0 && (drop_repeats() || (arrived < frozen && repeated() != arrived)));
        const std::size_t ahead = std::min<std::uint64_t>(words_.repeats_due.load(), frozen);
        const std::size_t passed = std::min<std::uint64_t>(arrived + ahead, frozen);
        found.is_frozen = true;
        found.ring_start = consumed_ + passed;
        found.in_ring = is_readable ? frozen - passed : 0;
        if (flushed_ && ahead == 0 && arrived >= frozen) close();
    }

    bool drop_repeats() noexcept {
        const std::uint64_t due = words_.repeats_due.load();
        io_cursor nowhere = io_cursor::discarding(std::min<std::uint64_t>(due, ring_.size()));
        if (due == 0 || host_.tcp().receive(nowhere, false) <= 0) return false;
        words_.repeats_due.store(nowhere.left());
        return true;
    }

    bool writer_is_done() noexcept { return flushed_ || host_.peer_died(); }
    /// The bytes that TCP has brought since the lane opened, and one for a FIN.
    std::uint64_t repeated() noexcept {
        const std::uint64_t received = host_.tcp().total_received();
        return received - std::min(received, words_.tcp_start.load());
    }

    /// Until the freeze, the writer's library sends nothing on TCP.
    void check_order() noexcept {
        if (writer_is_done()) return;
        const std::uint64_t count = repeated();
        if (count == 0 || (count == 1 && host_.tcp().ended())) return;
        follow_cursor();
        if (!frozen_ && !is_closed()) lose_order();
    }

    /// Fetches the next bytes' cache lines alongside the cursor's, not after it.
    void prefetch_next() const noexcept {
        __builtin_prefetch(&ring_[(consumed_ - origin_) & (ring_.size() - 1)]);
        __builtin_prefetch(&ring_[(consumed_ - origin_ + 63) & (ring_.size() - 1)]);
    }
    [[nodiscard]] bool is_ring_next() const noexcept {
        return !is_closed() && drained_ && !frozen_ && !shared_;
    }
    /// Nothing arrives on TCP, and nobody else reads there.
    bool is_fixed() noexcept { return opened_ && !frozen_ && !withdrawn_ && !shared_ && !writer_is_done(); }
    bool is_steady() noexcept { return drained_ && is_fixed(); }

    /// The bytes ahead of an open lane have all arrived, so they are counted only once.
    std::size_t socket_backlog() noexcept {
        if (!is_fixed()) return host_.tcp().unread();
        if (backlog_ == 0 && !drained_) backlog_ = host_.tcp().unread();
        return backlog_;
    }

    std::size_t in_ring(bool look) noexcept {
        if (look && !is_closed()) {
            const std::uint64_t produced = words_.produced.load();
            if (produced < produced_ || produced - consumed_ > ring_.size()) {
                breach();
            } else {
                produced_ = produced;
                origin_ = words_.origin.load();
            }
        }
        return is_closed() ? 0 : produced_ - consumed_;
    }

    void copy_out(io_cursor& into, std::uint64_t position, std::size_t count) const noexcept {
        const auto [first, second] = ring_stretches(ring_, position - origin_, count);
        into.fill_from(first);
        into.fill_from(second);
    }

    /// Copies, then commits; a copy that the freeze overtook is dropped.
    std::size_t read_ring(io_cursor& into, bool peek) noexcept {
        std::size_t total = 0;
        for (std::size_t left = std::min(into.left(), in_ring(in_ring(false) < into.left())); left > 0;) {
            const std::size_t count = peek ? left : std::min(left, lane_chunk);
            io_cursor attempt = into;
            copy_out(attempt, consumed_, count);
            if (!peek && !commit(count)) break;
            into = attempt;
            total += count;
            left -= count;
        }
        return total;
    }

    bool commit(std::size_t count) noexcept {
        std::uint64_t expected = consumed_;
        if (!words_.consumed.compare_exchange_strong(expected, consumed_ + count)) {
            frozen_ = true;
            return false;
        }
        consumed_ += count;
        if (words_.writer_bells.load() != 0 && consumed_ >= words_.wake_at.load()) {
            host_.wake_peer(words_.writer_bells.exchange(0));
        }
        return true;
    }

    std::size_t read_frozen(io_cursor& into, const layout& found, bool peek) noexcept {
        const std::size_t count = std::min(into.left(), found.in_ring);
        copy_out(into, found.ring_start, count);
        if (!peek) words_.repeats_due.store(words_.repeats_due.load() + count);
        return count;
    }

    /// No more than `limit`, which the socket is known to hold.
    long read_socket(io_cursor& into, std::size_t limit, bool peek) noexcept {
        io_cursor front = into.first(limit);
        if (front.left() == 0) return 0;
        tcp_port& tcp = host_.tcp();
        const long result = tcp.receive(front, peek);
        if (!peek) backlog_ -= result > 0 ? std::min(backlog_, static_cast<std::size_t>(result)) : backlog_;
        if (result <= 0) return result;
        into.skip(static_cast<std::size_t>(result));
        if (!opened_ && words_.wants_ack.load() != 0) {
            words_.wants_ack.store(0);
            tcp.acknowledge_now();
            // Linux holds a delayed acknowledgement back while the socket has unread bytes.
            words_.tcp_received.store(tcp.total_received());
        }
        return result;
    }

    void lose_order() noexcept {
        host_.lost_order();
        close();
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
    std::uint64_t consumed_ = 0;  ///< After the freeze: where TCP's repeats begin.
    std::size_t backlog_ = 0;
    std::uint32_t origin_ = 0;
    bool opened_ = false;   ///< We have seen the writer open the lane.
    bool drained_ = false;  ///< The socket has been empty since then, so the ring is next.
    bool frozen_ = false;
    bool withdrawn_ = false;
    bool flushed_ = false;
    bool shared_ = false;
    bool refuses_ = false;
};

}  // namespace usersmc
