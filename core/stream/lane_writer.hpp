#pragma once
#include <array>
#include <optional>
#include <utility>

#include "base/cpu.hpp"
#include "core/diag/connection_report.hpp"
#include "core/stream/lane_capacity.hpp"
#include "core/stream/lane_words.hpp"
#include "core/stream/send_stamp.hpp"
#include "core/stream/tcp_port.hpp"
#include "core/stream/transfer.hpp"

namespace usersmc {

/// The sending end of a shared-memory lane. One caller at a time; nothing blocks.
///
/// `Host` supplies tcp(), wake_peer(bells), confirm_order(), took_back(cause, count) and breached(), which
/// resets the connection of a peer that broke the protocol.
template <class Host, template <class> class Atomic = std::atomic>
class lane_writer {
public:
    lane_writer(Host& host, lane_words<Atomic>& words) noexcept : host_{host}, words_{words} {}

    [[nodiscard]] bool is_open() const noexcept { return !ring_.empty(); }
    [[nodiscard]] bool is_withdrawn() const noexcept { return words_.phase.load() != lane_phase::open; }
    [[nodiscard]] std::size_t capacity() const noexcept { return capacity_.for_any_send(); }
    /// The phase word, for lane_phase::is_offer and ring_of.
    [[nodiscard]] std::uint64_t offer() const noexcept { return words_.phase.load(); }
    void stamp_next_send(send_stamp stamp) noexcept { next_stamp_ = stamp; }
    void ask_for_acknowledgement() noexcept { words_.wants_ack.store(1); }
    /// Whether the reader has vouched for the `unsent` bytes that TCP had just now. An acknowledgement
    /// between the two counts can only make the answer no.
    bool reader_has_received(std::size_t unsent) noexcept {
        return unsent + host_.tcp().total_acknowledged() == words_.tcp_received.load();
    }

    /// Accepts `offer`, whose ring is `ring`. Every earlier byte must have reached the reader's socket, and
    /// ours must be all but empty, so that it can take the lane's bytes back.
    bool open(std::uint64_t offer, std::span<std::byte> ring, std::size_t limit) noexcept {
        tcp_port& tcp = host_.tcp();
        capacity_ = lane_capacity{std::min({ring.size(), limit, tcp.sure_capacity()})};
        if (capacity() == 0) return false;
        words_.tcp_start.store(std::max(tcp.total_acknowledged(), words_.tcp_received.load()));
        tcp.reset_on_death(true);
        if (!words_.phase.compare_exchange_strong(offer, lane_phase::open)) {
            tcp.reset_on_death(false);
            return false;
        }
        ring_ = ring;
        produced_ = consumed_ = claimed_ = 0;
        return true;
    }

    /// Sends all of `from`, which is not empty, if it is one chunk and there is room; else nothing.
    bool send_fast(io_cursor& from) noexcept {
        const std::size_t count = from.left();
        if (count > lane_chunk || room_for(count) < count) return false;
        put(from, count);
        serve_withdrawal();
        wake_reader();
        return true;
    }

    transfer send(io_cursor& from) noexcept {
        std::size_t sent = 0;
        while (is_open() && from.left() > 0) {
            const std::size_t count = room_for(std::min(from.left(), lane_chunk));
            if (count > 0) put(from, count);
            sent += count;
            serve_withdrawal();
            if (count == 0) break;
            wake_reader();
        }
        if (sent > 0) return {transfer::outcome::lane, sent};
        return {is_open() ? transfer::outcome::would_block : transfer::outcome::use_tcp};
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
        if (is_open() && is_withdrawn()) start_take_back(diag::take_back_cause::reader_asked);
    }

    /// A socket that is short of memory may refuse some of the bytes. That *tail* stays in the ring, the lane
    /// counts as full, and each further call sends what it can.
    [[gnu::noinline]] void start_take_back(diag::take_back_cause cause) noexcept {
        if (!is_open() || (!has_tail() && !freeze(cause))) return;
        const std::size_t count = produced_ - consumed_;
        const auto [first, second] = ring_stretches(ring_, consumed_, count);
        const std::array<iovec, 2> parts{{{first.data(), first.size()}, {second.data(), second.size()}}};
        io_cursor bytes{parts.data(), count};
        if (count == 0 || host_.tcp().flush(bytes) || host_.tcp().is_dead()) return finish_take_back();
        if (!host_.tcp().can_send()) return give_up_tail();
        consumed_ = produced_ - bytes.left();
        wake_reader();
    }
    [[nodiscard]] bool has_tail() const noexcept { return taking_back_.has_value(); }

    /// Leaves no tail.
    void take_back(diag::take_back_cause cause) noexcept {
        start_take_back(cause);
        if (has_tail()) give_up_tail();
    }

private:
    static constexpr std::size_t claim_ahead = 2048;
    static constexpr std::size_t few_lines = 128;

    struct frozen_bytes {
        diag::take_back_cause cause;
        std::size_t count;
    };

    /// Returns false if the lane has ended instead.
    bool freeze(diag::take_back_cause cause) noexcept {
        if (!host_.confirm_order()) {
            end(lane_phase::spoiled);
            host_.tcp().abort();
            host_.took_back(cause, 0);
            return false;
        }
        if (!accept_cursor(words_.consumed.fetch_or(lane_words<Atomic>::frozen))) return false;
        taking_back_ = {cause, produced_ - consumed_};
        return true;
    }

    /// Later bytes must never follow a gap.
    void give_up_tail() noexcept {
        host_.tcp().abort();
        finish_take_back();
    }

    void finish_take_back() noexcept {
        end(lane_phase::flushed);
        if (const auto taken = std::exchange(taking_back_, std::nullopt))
            host_.took_back(taken->cause, taken->count);
    }

    void put(io_cursor& from, std::size_t count) noexcept {
        const auto [first, second] = ring_stretches(ring_, produced_, count);
        if (count > few_lines) {
            claim_for_copy(first);
        } else if (next_stamp_.word == 0) {
            claim_for_run();
        }
        from.copy_to(first);
        from.copy_to(second);
        if (next_stamp_.word != 0) start_run();
        publish(count);
    }

    void start_run() noexcept {
        constexpr auto relaxed = std::memory_order_relaxed;
        words_.earlier_stamp.store(std::exchange(stamp_, std::exchange(next_stamp_, {})).word, relaxed);
        words_.run_stamp.store(stamp_.word, relaxed);
        words_.run_start.store(produced_, relaxed);
    }

    /// The reader's prefetcher takes back lines that were claimed ahead, and the stores would wait for each
    /// in turn.
    void claim_for_copy(std::span<const std::byte> target) const noexcept {
        cpu::claim_line(&words_.produced);
        const std::size_t size = std::min(target.size(), claim_ahead);
        for (std::size_t at = 0; at < size; at += 64) cpu::claim_line(&target[at]);
    }

    /// The same for a run of small sends, which fill one line after another.
    void claim_for_run() const noexcept {
        for (std::size_t ahead = 64; ahead <= claim_ahead / 2; ahead += 64) {
            cpu::claim_line(&ring_[(produced_ + ahead) & (ring_.size() - 1)]);
        }
    }

    /// A store and a fence, not one locked store: the cursor's and the bytes' cache lines are then claimed
    /// together.
    void publish(std::size_t count) noexcept {
        words_.produced.store(produced_ += count, std::memory_order_release);
        std::atomic_thread_fence(std::memory_order_seq_cst);
        if (claimed_ < produced_ + claim_ahead / 2) claim_lines();
    }

    /// The reader still shares the lines ahead from the last lap, and each fence would wait for one. Claimed
    /// many at a time, they arrive together.
    void claim_lines() noexcept {
        const std::uint64_t end =
            std::min(produced_ + claim_ahead, consumed_ + ring_.size()) & ~std::uint64_t{63};
        for (claimed_ = std::max(claimed_, (produced_ | 63) + 1); claimed_ < end; claimed_ += 64) {
            cpu::claim_line(&ring_[claimed_ & (ring_.size() - 1)]);
        }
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

    void end(std::uint64_t phase) noexcept {
        host_.tcp().reset_on_death(false);
        ring_ = {};
        words_.phase.store(phase);
        wake_reader();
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
    lane_capacity capacity_;
    /// From the freeze until TCP has every byte. Meanwhile `consumed_` counts those that it has.
    std::optional<frozen_bytes> taking_back_;
    send_stamp stamp_;
    send_stamp next_stamp_;
};

}  // namespace usersmc
