#pragma once
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "base/cpu.hpp"
#include "core/diag/vocabulary.hpp"
#include "core/stream/lane_capacity.hpp"
#include "core/stream/lane_words.hpp"
#include "core/stream/peer_copy.hpp"
#include "core/stream/send_stamp.hpp"
#include "core/stream/tcp_port.hpp"
#include "core/stream/transfer.hpp"

namespace usersmc {

/// The sending end of a shared-memory lane. One caller at a time; nothing blocks.
///
/// It starts again at the ring's first byte whenever it finds the ring empty, so a lane of requests and
/// replies touches one page, and only a stream spreads over all of them.
///
/// `Host` supplies tcp(), wake_peer(bells), confirm_order(), populate(bytes), took_back(cause, count) and
/// breached(), which resets the connection of a peer that broke the protocol.
template <class Host, template <class> class Atomic = std::atomic>
class lane_writer {
public:
    lane_writer(Host& host, lane_words<Atomic>& words) noexcept : host_{host}, words_{words} {}

    [[nodiscard]] bool is_open() const noexcept { return !ring_.empty(); }
    [[nodiscard]] bool is_withdrawn() const noexcept { return words_.phase.load() != lane_phase::open; }
    [[nodiscard]] std::size_t capacity() const noexcept { return capacity_.for_any_send(); }
    /// Once the lane has closed: where in TCP's stream its last take-back ends, or 0 if that had no bytes.
    [[nodiscard]] std::uint64_t repeats_end() const noexcept { return tcp_start_; }
    /// The phase word, for lane_phase::is_offer and ring_of.
    [[nodiscard]] std::uint64_t offer() const noexcept { return words_.phase.load(); }
    void stamp_next_send(send_stamp stamp) noexcept { next_stamp_ = stamp; }
    void ask_for_acknowledgement() noexcept { words_.wants_ack.store(1); }
    /// Whether the reader has vouched for the `unsent` bytes that TCP had just now. An acknowledgement
    /// between the two counts can only make the answer no.
    bool reader_has_received(std::size_t unsent) noexcept {
        return unsent + host_.tcp().total_acknowledged() == words_.tcp_received.load();
    }

    /// Accepts `offer`, whose ring is `ring`. Every earlier byte must have reached the reader's socket.
    bool open(std::uint64_t offer, std::span<std::byte> ring, std::size_t limit) noexcept {
        tcp_port& tcp = host_.tcp();
        capacity_ = lane_capacity{std::min(ring.size(), limit)};
        if (capacity() == 0) return false;
        tcp_start_ = tcp.total_written();
        words_.tcp_start.store(tcp_start_);
        words_.resets_on_death.store(1);
        tcp.reset_on_death(true);
        if (!words_.phase.compare_exchange_strong(offer, lane_phase::open)) {
            tcp_start_ = 0;
            end_cleanly_on_death();
            return false;
        }
        ring_ = ring;
        produced_ = consumed_ = claimed_ = 0;
        origin_ = 0;
        reach_ = static_cast<std::uint32_t>(first_reach(ring.size()));
        shared_ = false;
        return true;
    }

    /// Copies of this object in other processes may go on with the take-back between any two calls. None of
    /// them sends again.
    void share() noexcept { shared_ = true; }

    transfer send(io_cursor& from) noexcept {
        std::size_t sent = 0;
        while (is_open() && from.left() > 0) {
            const std::size_t count = room_for(std::min(from.left(), lane_chunk));
            if (count == 0 || !prepare(count)) break;
            put(from, count);
            sent += count;
            if (from.left() == 0 || (sent >= lane_piece && is_withdrawn())) break;
            wake_reader();
        }
        serve_withdrawal();
        if (sent == 0) return {is_open() ? transfer::outcome::would_block : transfer::outcome::use_tcp};
        wake_reader();
        return {transfer::outcome::lane, sent};
    }

    /// Sends all of `bytes` if they are one chunk and fit in one stretch, or else none.
    bool send_whole(std::span<const std::byte> bytes) noexcept {
        if (bytes.size() > lane_chunk) return false;
        const std::span<std::byte> place = next_place(bytes.size());
        if (place.size() < bytes.size()) return false;
        claim_for_copy(bytes.size());
        copy_for_peer(place.data(), bytes.data(), bytes.size());
        cpu::clear_vector_registers();
        send_placed(bytes.size());
        return true;
    }

    /// Where at most `most` of the next bytes belong, for a caller that writes them and then calls
    /// `send_placed`.
    std::span<std::byte> next_place(std::size_t most) noexcept {
        const std::size_t count = is_open() ? room_for(most) : 0;
        return count > 0 && prepare(count) ? ring_stretches(ring_, offset(), count).first
                                           : std::span<std::byte>{};
    }
    void send_placed(std::size_t count) noexcept {
        publish(count);
        serve_withdrawal();
        wake_reader();
    }

    /// Sees to the memory for `count` more bytes. If there is none, it takes the lane back and returns false.
    bool prepare(std::size_t count) noexcept {
        return reach_ == ring_.size() || offset() + count <= reach_ / 2 || rewind_or_grow(count);
    }

    /// May be too high unless `exact`, which costs a look at the reader's cache line.
    std::size_t unread(bool exact) noexcept {
        if (has_tail()) return capacity();
        if (exact && is_open()) accept_cursor(words_.consumed.load());
        return is_open() ? produced_ - consumed_ : 0;
    }

    /// `bells` ring once half of the capacity is free.
    void arm(std::uint64_t bells) noexcept {
        words_.wake_at.store(produced_ - std::min<std::uint64_t>(produced_, capacity() / 2));
        words_.writer_bells.fetch_or(bells);
    }

    void serve_withdrawal() noexcept {
        if (is_open() && (has_tail() || is_withdrawn())) take_back(diag::take_back_cause::reader_asked);
    }

    /// The socket may refuse some of the bytes. That *tail* stays in the ring, the lane counts as full, and
    /// each further call sends what it can.
    [[gnu::noinline]] void take_back(diag::take_back_cause cause) noexcept {
        if (!is_open() || (shared_ && !follow_relatives(cause)) || (!has_tail() && !freeze(cause))) return;
        const std::size_t count = produced_ - consumed_;
        const auto [first, second] = ring_stretches(ring_, consumed_ - origin_, count);
        const std::array<iovec, 2> parts{{{first.data(), first.size()}, {second.data(), second.size()}}};
        io_cursor bytes{parts.data(), count};
        if (count == 0 || host_.tcp().flush(bytes)) return end(lane_phase::flushed);
        // In this order, a reset that comes between the two questions is not taken for a shutdown.
        if (!host_.tcp().can_send()) return host_.tcp().is_dead() ? end(lane_phase::flushed) : give_up_tail();
        consumed_ = produced_ - bytes.left();
        wake_reader();
    }
    [[nodiscard]] bool has_tail() const noexcept { return taking_back_.has_value(); }
    [[nodiscard]] std::size_t tail() const noexcept { return has_tail() ? produced_ - consumed_ : 0; }

    /// Resets the connection, since later bytes must never follow a gap.
    void give_up_tail() noexcept {
        host_.tcp().abort();
        end(lane_phase::flushed);
    }

private:
    static constexpr std::size_t claim_ahead = 2048;

    struct frozen_bytes {
        diag::take_back_cause cause;
        std::uint32_t count;
    };

    /// Of the next byte. Once the reach is the whole ring, it is that only modulo the ring's size.
    [[nodiscard]] std::size_t offset() const noexcept {
        return static_cast<std::uint32_t>(produced_ - origin_);
    }

    [[gnu::noinline]] bool rewind_or_grow(std::size_t count) noexcept {
        if (offset() > 0 && unread(true) == 0) {
            if (!is_open()) return false;
            claimed_ = produced_;
            origin_ = static_cast<std::uint32_t>(produced_);
            words_.origin.store(origin_, std::memory_order_relaxed);
        }
        const std::size_t needed = std::min(std::bit_ceil(offset() + count), ring_.size());
        if (needed <= reach_) return true;
        if (!host_.populate(ring_.subspan(reach_, needed - reach_))) {
            take_back(diag::take_back_cause::stalled);
            return false;
        }
        reach_ = static_cast<std::uint32_t>(needed);
        return true;
    }

    /// Returns false if the lane has ended instead.
    bool freeze(diag::take_back_cause cause) noexcept {
        taking_back_ = {cause, 0};
        if (!host_.confirm_order()) {
            end(lane_phase::spoiled);
            host_.tcp().abort();
            return false;
        }
        if (!accept_cursor(words_.consumed.fetch_or(lane_words<Atomic>::frozen))) return false;
        taking_back_->count = static_cast<std::uint32_t>(produced_ - consumed_);
        return true;
    }

    /// Returns false if a relative has ended the lane. One that was killed on the way has left no count but
    /// the kernel's.
    bool follow_relatives(diag::take_back_cause cause) noexcept {
        const std::uint64_t phase = words_.phase.load();
        const std::uint64_t cursor = words_.consumed.load();
        const std::uint64_t start = std::clamp(cursor & ~lane_words<Atomic>::frozen,
                                               produced_ - std::min(produced_, ring_.size()), produced_);
        // The reader may have made its next offer by now.
        const bool has_ended = phase != lane_phase::open && phase != lane_phase::withdrawn;
        const bool is_frozen = (cursor & lane_words<Atomic>::frozen) != 0;
        if (!has_ended && !is_frozen) return true;
        if (!has_tail())
            taking_back_ = {cause, static_cast<std::uint32_t>(is_frozen ? produced_ - start : 0)};
        if (has_ended) {
            host_.tcp().forget_reset_on_death();
            leave_ring();
            return false;
        }
        const std::uint64_t written = std::max(host_.tcp().total_written(), tcp_start_) - tcp_start_;
        consumed_ = std::min(start + written, produced_);
        return true;
    }

    void put(io_cursor& from, std::size_t count) noexcept {
        const auto [first, second] = ring_stretches(ring_, offset(), count);
        claim_for_copy(count);
        from.copy_to(first, copy_for_peer);
        from.copy_to(second, copy_for_peer);
        publish(count);
    }

    /// A reader that waits for a single message would take lines that are claimed ahead straight back.
    [[nodiscard]] bool is_in_small_run(std::size_t count) const noexcept {
        return count <= few_lines && next_stamp_.word == 0;
    }
    void claim_for_copy(std::size_t count) const noexcept {
        is_in_small_run(count) ? claim_for_run() : cpu::claim_line(&words_.produced);
    }

    void start_run() noexcept {
        constexpr auto relaxed = std::memory_order_relaxed;
        words_.earlier_stamp.store(std::exchange(stamp_, std::exchange(next_stamp_, {})).word, relaxed);
        words_.run_stamp.store(stamp_.word, relaxed);
        words_.run_start.store(produced_, relaxed);
    }

    /// The reader's prefetcher takes back the lines ahead of a run of small sends, which fill one after
    /// another.
    void claim_for_run() const noexcept {
        for (std::size_t ahead = 64; ahead <= claim_ahead / 2; ahead += 256) {
            cpu::claim_line(&ring_[(offset() + ahead) & (reach_ - 1)]);
        }
    }

    /// A store and a fence, not one locked store: the cursor's and the bytes' cache lines are then claimed
    /// together.
    void publish(std::size_t count) noexcept {
        const bool claims_ahead = is_in_small_run(count);
        if (next_stamp_.word != 0) start_run();
        words_.produced.store(produced_ += count, std::memory_order_release);
        std::atomic_thread_fence(std::memory_order_seq_cst);
        if (claims_ahead && claimed_ < produced_ + claim_ahead / 2) claim_lines();
    }

    /// The reader still shares the lines ahead from the last lap, and each fence would wait for one. Claimed
    /// many at a time, they arrive together.
    void claim_lines() noexcept {
        const std::uint64_t end = std::min(produced_ + claim_ahead, consumed_ + reach_ - 64);
        for (claimed_ = std::max(claimed_, produced_ + 64 - offset() % 64); claimed_ < end; claimed_ += 64)
            cpu::claim_line(&ring_[(claimed_ - origin_) & (reach_ - 1)]);
    }

    std::size_t room_for(std::size_t wanted) noexcept {
        if (has_tail()) return 0;
        const std::size_t used = unread(capacity_.fit(wanted, produced_ - consumed_) < wanted);
        return is_open() ? capacity_.fit(wanted, used) : 0;
    }

    bool accept_cursor(std::uint64_t consumed) noexcept {
        if (consumed >= consumed_ && consumed <= produced_) {
            consumed_ = consumed;
            return true;
        }
        host_.breached();
        end(lane_phase::flushed);
        return false;
    }

    void end_cleanly_on_death() noexcept {
        host_.tcp().reset_on_death(false);
        words_.resets_on_death.store(0);
    }

    void end(std::uint64_t phase) noexcept {
        end_cleanly_on_death();
        words_.phase.store(phase);
        wake_reader();
        leave_ring();
    }

    void leave_ring() noexcept {
        ring_ = {};
        const frozen_bytes taken = taking_back_.value_or(frozen_bytes{diag::take_back_cause::link_lost, 0});
        taking_back_.reset();
        tcp_start_ = taken.count > 0 ? tcp_start_ + taken.count : 0;
        host_.took_back(taken.cause, taken.count);
    }

    void wake_reader() noexcept {
        if (words_.reader_bells.load() != 0) host_.wake_peer(words_.reader_bells.exchange(0));
    }

    Host& host_;
    lane_words<Atomic>& words_;
    std::span<std::byte> ring_;
    std::uint64_t produced_ = 0;
    std::uint64_t consumed_ = 0;  ///< The reader's cursor when last seen.
    std::uint64_t claimed_ = 0;
    std::uint64_t tcp_start_ = 0;
    std::uint32_t origin_ = 0;
    /// How much of the ring has memory.
    std::uint32_t reach_ = 0;
    lane_capacity capacity_;
    /// From the freeze until TCP has every byte. Meanwhile `consumed_` counts those that it has.
    std::optional<frozen_bytes> taking_back_;
    bool shared_ = false;
    send_stamp stamp_;
    send_stamp next_stamp_;
};

}  // namespace usersmc
