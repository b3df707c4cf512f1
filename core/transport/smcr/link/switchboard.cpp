#include "core/transport/smcr/link/switchboard.hpp"

#include <new>

namespace usersmc::link {

/// Takes one link's completions.
class switchboard::collector final : public completion_sink {
public:
    collector(switchboard& board, slot where) noexcept : board_{board}, where_{where} {}

    void on_sent(std::uint64_t id) noexcept override {
        board_.had_traffic_ = true;
        board_.paths_[where_]->queue.retire(id, [this](const receipt& note) {
            conduit* line = board_.find(note.token);
            if (line == nullptr || line->slot_ != where_) return;
            board_.announce(*line, line->session_.on_sent(note));
            board_.flush(*line);
        });
    }

    void on_message(std::span<const std::byte> bytes) noexcept override {
        board_.had_traffic_ = board_.paths_[where_]->heard = true;
        if (!cdc::is_cdc(bytes)) {
            board_.on_llc(where_, bytes);
        } else if (const auto message = cdc::decode(bytes)) {
            board_.on_cdc(*message);
        } else {
            board_.fail(where_, "malformed CDC message");
        }
    }

    void on_failure(const char* cause) noexcept override { board_.fail(where_, cause); }

private:
    switchboard& board_;
    slot where_;
};

void switchboard::poll() noexcept {
    const std::unique_lock hold{lock_, std::try_to_lock};
    if (!hold) return;
    program_polled_ = true;
    drain();
}

void switchboard::expect_sleep() noexcept {
    const std::lock_guard hold{lock_};
    program_polled_ = false;
    listen();
}

bool switchboard::tend(bool interrupted, bool asleep) noexcept {
    const std::lock_guard hold{lock_};
    if (interrupted) listening_ = false;
    drain();
    const bool polled = std::exchange(program_polled_, false);
    const bool busy = std::exchange(had_traffic_, false);
    if (!polled || !busy || asleep) listen();
    return !listening_;
}

void switchboard::listen() noexcept {
    if (std::exchange(listening_, true)) return;
    for (auto& each : paths_) {
        if (each) each->device.listen();
    }
    // What completed before that raises no interrupt.
    drain();
}

void switchboard::drain() noexcept {
    for (slot where = 0; where < slot_count; ++where) drain(where);
}

void switchboard::drain(slot where) noexcept {
    std::optional<path>& link = paths_[where];
    if (!link || link->draining) return;
    link->draining = true;
    collector sink{*this, where};
    link->device.poll(sink);
    link->draining = false;
    if (link->starved && link->queue.has_room()) {
        link->starved = false;
        flush_all();
    }
}

conduit* switchboard::find(std::uint32_t token) const noexcept {
    conduit* line = conduits_[token % most_conduits];
    return line != nullptr && line->token() == token ? line : nullptr;
}

void switchboard::on_cdc(const cdc::message& message) noexcept {
    conduit* line = find(message.alert_token);
    // A late message for a connection that has ended is no fault.
    if (line == nullptr) return;
    cdc_session& session = line->session_;
    std::optional<unsigned> changes = 0;
    if (message.failover_validation) {
        // The failed link's last messages may still wait in its completion queue.
        if (!session.on_validation(message.sequence)) drain();
        if (!session.on_validation(message.sequence)) changes.reset();
    } else {
        changes = session.on_message(message);
    }
    if (changes) {
        announce(*line, *changes);
        flush(*line);
    } else {
        breaches_ = {breaches_.count + 1, message};
        lose(*line);
    }
}

void switchboard::on_llc(slot from, std::span<const std::byte> bytes) noexcept {
    if (letter_count_ == letters_.size()) return fail(from, "too many LLC messages");
    letter& fresh = letters_[letter_count_];
    fresh = {from, bytes.size(), std::unique_ptr<std::byte[]>{new (std::nothrow) std::byte[bytes.size()]}};
    if (!fresh.bytes) return fail(from, "no memory for an LLC message");
    std::copy(bytes.begin(), bytes.end(), fresh.bytes.get());
    ++letter_count_;
    kick_();
}

void switchboard::flush(conduit& line) noexcept {
    std::optional<path>& link = paths_[line.slot_];
    while (link && link->active && !line.held_ && line.session_.has_work()) {
        const post_result result = link->queue.has_room()
                                       ? line.session_.post(link->queue, line.routes_[line.slot_])
                                       : post_result::busy;
        if (result == post_result::failed) fail(line.slot_, "the device refused a work request");
        if (line.session_.peer().lost) lose(line);
        if (result == post_result::busy) {
            link->starved = true;
            return;
        }
    }
}

/// Starts where the last round ran out of room, so that no connection starves.
void switchboard::flush_all() noexcept {
    const std::size_t first = next_served_;
    for (std::size_t step = 0; step < most_conduits; ++step) {
        conduit* line = conduits_[(first + step) % most_conduits];
        if (line == nullptr || !line->session_.has_work()) continue;
        flush(*line);
        if (!line->session_.has_work()) next_served_ = (first + step + 1) % most_conduits;
    }
}

void switchboard::announce(conduit& line, unsigned changes) noexcept {
    if (line.released_ && line.session_.is_finished()) kick_();
    if (line.observer_ == nullptr) return;
    if ((changes & notable) != 0) line.observer_->take_note();
    if ((changes & line.armed_) != 0) {
        line.armed_ = 0;
        line.observer_->wake();
    }
}

void switchboard::lose(conduit& line) noexcept {
    line.session_.lose();
    announce(line, notable);
    kick_();
}

// The conduits move only once the control thread has halted the link, so no write can land on it late.
void switchboard::fail(slot where, const char* cause) noexcept {
    path& link = *paths_[where];
    link.active = false;
    if (link.failure != nullptr) return;
    link.failure = cause;
    kick_();
}

}  // namespace usersmc::link
