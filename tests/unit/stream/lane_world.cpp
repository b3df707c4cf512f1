#include "tests/unit/stream/lane_world.hpp"

#include <optional>
#include <random>
#include <vector>

#include "core/stream/lane_reader.hpp"
#include "core/stream/lane_writer.hpp"
#include "tests/unit/link/fake_tcp.hpp"

namespace usersmc::testing {
namespace lane_model {

using outcome = transfer::outcome;
constexpr std::size_t ring_size = 256;
constexpr int turns = 120;

/// Decides who runs between any two operations.
class scheduler {
public:
    /// False once the calling end is dead, and its operations must have no effect.
    virtual bool step() = 0;
    sabotage broken = sabotage::none;

protected:
    ~scheduler() = default;
};
scheduler* current = nullptr;

template <class T>
class stepped {
public:
    T load() const {
        current->step();
        return value_;
    }
    void store(T value, std::memory_order /*order*/ = std::memory_order_seq_cst) { exchange(value); }
    T exchange(T value) { return current->step() ? std::exchange(value_, value) : value_; }
    T fetch_or(T bits) {
        const bool takes_effect = current->step() && current->broken != sabotage::freeze_is_lost;
        return takes_effect ? std::exchange(value_, value_ | bits) : value_;
    }
    bool compare_exchange_strong(T& expected, T value) {
        const bool alive = current->step();
        if (value_ != std::exchange(expected, value_)) return false;
        if (alive) value_ = value;
        return true;
    }

private:
    T value_{};
};

class stepped_socket final : public tcp_port {
public:
    slow_socket kernel;
    /// Lags behind what has been delivered.
    std::uint64_t acknowledged = 0;

    long receive(io_cursor& into, bool peek) noexcept override { return step().receive(into, peek); }
    /// In two parts, since a kill can cut a send short.
    bool flush(io_cursor& bytes) noexcept override {
        const std::size_t half = bytes.left() / 2;
        io_cursor first = bytes.first(half);
        if (current->step()) kernel.flush(first);
        bytes.skip(half);
        return !current->step() || kernel.flush(bytes);
    }
    std::size_t unread() noexcept override { return step().unread(); }
    std::size_t unsent() noexcept override {
        const std::size_t undelivered = step().unsent();
        return undelivered + kernel.total_acknowledged() - acknowledged;
    }
    std::uint64_t total_acknowledged() noexcept override {
        step();
        return acknowledged;
    }
    std::uint64_t total_received() noexcept override { return step().total_received(); }
    bool ended() noexcept override { return step().ended(); }
    void reset_on_death(bool on) noexcept override {
        if (current->step() && current->broken != sabotage::linger_is_lost) kernel.reset_on_death(on);
    }
    void abort() noexcept override {
        if (current->step()) kernel.abort();
    }

private:
    slow_socket& step() {
        current->step();
        return kernel;
    }
};

std::byte byte_at(std::size_t position) {
    return static_cast<std::byte>((position * 0x9e3779b97f4a7c15) >> 56);
}

class world final : scheduler {
    enum class party { nobody, writer, reader };

    struct end {
        world& owner;
        stepped_socket socket;
        bool is_busy = false;

        tcp_port& tcp() { return socket; }
        void wake_peer(std::uint64_t /*bells*/) {}
        void took_back(diag::take_back_cause /*cause*/, std::size_t count) {
            owner.run_.bytes_taken_back += count;
        }
        bool peer_died() {
            owner.step();
            return owner.is_dead_;
        }
        /// The ring may be given to another connection at once.
        void ring_released() {
            if (!owner.is_shared_) std::ranges::fill(owner.ring_, std::byte{0xee});
        }
        bool may_run_ahead() { return !owner.is_shared_ || owner.child_; }
        bool confirm_order() { return true; }
        static bool populate(std::span<std::byte> /*bytes*/) { return true; }
        void lost_order() { owner.fail("a take-back was taken for bytes that went round the lane"); }
        void breached() {
            if (this == &owner.reading_ || !owner.is_dead_) owner.fail("an honest peer was taken for a liar");
        }
    };

public:
    world(std::uint32_t seed, std::size_t kill_at, sabotage how) : random_{seed}, kill_at_{kill_at} {
        broken = how;
        current = this;
        writing_.socket.kernel.peer = &reading_.socket.kernel;
        reading_.socket.kernel.peer = &writing_.socket.kernel;
    }
    ~world() { current = nullptr; }

    lane_run run() {
        for (int i = 0; i < turns; ++i) anybody_acts();
        act(party::writer, writing_, [this] { close(); });
        for (int i = 0; i < 100 * turns && !has_ended_; ++i) anybody_acts();
        if (!has_ended_) fail("the reader waits for ever");
        return run_;
    }

private:
    std::size_t pick(std::size_t count) { return random_() % count; }
    void fail(const std::string& what) {
        if (run_.fault.empty()) run_.fault = what + " at byte " + std::to_string(read_);
        has_ended_ = true;
    }

    bool step() override {
        const party caller = running_;
        // A dead writer's call runs on to its end here, so what it copies is undone.
        if (is_dead_ && (!reader_.is_closed() || child_)) std::ranges::copy(left_behind_, ring_.begin());
        if (caller == party::writer && !is_dead_ && run_.writer_steps++ == kill_at_) kill();
        while (pick(4) == 0) anybody_acts();
        return caller != party::writer || !is_dead_;
    }

    template <class Action>
    void act(party who, end& its_end, Action action) {
        if (std::exchange(its_end.is_busy, true)) return;
        const party interrupted = std::exchange(running_, who);
        action();
        running_ = interrupted;
        its_end.is_busy = false;
    }

    void anybody_acts() {
        switch (pick(3)) {
            case 0:
                return act(party::writer, writing_, [this] { writer_acts(); });
            case 1:
                return act(party::reader, reading_, [this] { reader_acts(); });
            default:
                // The mark of a death comes first, and its socket's end some time later.
                if (is_dead_ && !std::exchange(is_closed_, true)) return writing_.socket.kernel.close();
                writing_.socket.kernel.deliver(1 + pick(2 * ring_size));
                if (pick(4) == 0) writing_.socket.acknowledged = writing_.socket.kernel.total_acknowledged();
        }
    }

    void kill() {
        is_dead_ = true;
        left_behind_ = ring_;
        run_.kills_in_take_back += is_taking_back_ ? 1 : 0;
    }

    void take_back() {
        is_taking_back_ = writer_.is_open();
        writer_.take_back(diag::take_back_cause::fork);
        is_taking_back_ = false;
    }

    void close() {
        take_back();
        if (!is_dead_ && !std::exchange(is_closed_, true)) writing_.socket.kernel.close();
    }

    void writer_acts() {
        if (is_dead_ || is_closed_) return;
        const std::size_t choice = pick(12);
        if (choice == 0) return take_back();
        if (choice == 1) return writer_.serve_withdrawal();
        if (choice > 5) return write();
        const std::uint64_t offer = writer_.offer();
        if (writer_.is_open() || !lane_phase::is_offer(offer)) return;
        const std::size_t unsent = writing_.socket.unsent();
        if (unsent > 0 && !writer_.reader_has_received(unsent)) return writer_.ask_for_acknowledgement();
        if (!writer_.open(offer, ring_, ring_size)) return;
        ++run_.lanes_opened;
        run_.opened_on_readers_word += unsent > 0 ? 1 : 0;
    }

    void write() {
        std::vector<std::byte> bytes(1 + pick(ring_size));
        for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = byte_at(written_ + i);
        const iovec part{bytes.data(), bytes.size()};
        io_cursor from{&part, bytes.size()};
        offered_ = written_ + bytes.size();
        if (writer_.send(from).result == outcome::use_tcp && step()) writing_.socket.kernel.send(from);
        if (!is_dead_) offered_ = written_ += bytes.size() - from.left();
    }

    void reader_acts() {
        if (has_ended_) return;
        const std::size_t choice = pick(24);
        if (is_shared_)
            return choice == 0 && reader_.is_closed() ? void(is_shared_ = false) : read(choice < 12, false);
        child_.reset();
        if (choice == 0) return void(reader_.withdraw());
        if (choice == 1) return fork();
        if (choice == 2) return check_view();
        if (choice > 7) return read(false, choice > 21);
        if (reader_.is_closed() && !is_dead_) reader_.offer(0, ring_);
    }

    /// The parent need not wait for the writer. Half of the children exec, and know nothing of the lane.
    void fork() {
        reader_.withdraw();
        reader_.share();
        if (pick(2) == 0 || reader_.awaits_repeats()) child_.emplace(reader_);
        is_shared_ = true;
        ++run_.forks;
    }

    void check_view() {
        const std::size_t available = reader_.look().second;
        if (read_ + available > offered_) fail("more bytes are reported than were sent");
    }

    void read(bool as_child, bool peek) {
        std::vector<std::byte> bytes(1 + pick(2 * ring_size));
        const iovec part{bytes.data(), bytes.size()};
        io_cursor into{&part, bytes.size()};
        const bool lane_in_play = reader_.writer_holds_lane();
        transfer got = as_child ? transfer{outcome::use_tcp} : reader_.receive(into, peek);
        if (as_child && child_) got = child_->receive(into, peek);
        if (as_child && got.result == outcome::lane) run_.bytes_inherited += got.count - got.from_tcp;
        if (got.result == outcome::use_tcp) {
            const long result = reading_.socket.receive(into, peek);
            if (result == -EAGAIN) return;
            got = {result > 0    ? outcome::tcp
                   : result == 0 ? outcome::end
                                 : outcome::failed,
                   result > 0 ? static_cast<std::size_t>(result) : 0};
        }
        if (got.result == outcome::end || got.result == outcome::failed)
            return finish(got.result, as_child && !child_ && lane_in_play);
        if (got.result == outcome::would_block) return;
        for (std::size_t i = 0; i < got.count; ++i) {
            if (bytes[i] != byte_at(read_ + i) || read_ + i >= offered_) return fail("a wrong byte");
        }
        if (peek) return;
        read_ += got.count;
        run_.bytes_on_lane += got.result == outcome::lane ? got.count - got.from_tcp : 0;
    }

    /// Every send that returned must have arrived. Only a holder that cannot see the ring may be told of a
    /// loss instead, and only by an error.
    void finish(outcome how, bool may_be_told_of_loss) {
        has_ended_ = true;
        if (how == outcome::failed && !is_dead_) fail("a reset from a live writer");
        if (read_ < written_ && !(how == outcome::failed && may_be_told_of_loss))
            fail("the stream ends short");
    }

    std::mt19937 random_;
    std::size_t kill_at_;
    lane_run run_;
    party running_ = party::nobody;
    lane_words<stepped> words_{};
    std::vector<std::byte> ring_ = std::vector<std::byte>(ring_size);
    std::vector<std::byte> left_behind_;
    end writing_{*this};
    end reading_{*this};
    lane_writer<end, stepped> writer_{writing_, words_};
    lane_reader<end, stepped> reader_{reading_, words_};
    std::optional<lane_reader<end, stepped>> child_;
    std::size_t written_ = 0;  ///< By sends that have returned.
    std::size_t offered_ = 0;  ///< Those, and the send that is under way.
    std::size_t read_ = 0;
    bool is_dead_ = false;
    bool is_closed_ = false;
    bool is_taking_back_ = false;
    bool is_shared_ = false;
    bool has_ended_ = false;
};

}  // namespace lane_model

lane_run simulate_lane(std::uint32_t seed, std::size_t kill_at, sabotage broken) {
    return lane_model::world{seed, kill_at, broken}.run();
}

}  // namespace usersmc::testing
