#include "core/link/switchboard.hpp"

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

bool switchboard::tend(bool interrupted) noexcept {
    const std::lock_guard hold{lock_};
    if (interrupted) listening_ = false;
    drain();
    const bool polled = std::exchange(program_polled_, false);
    const bool busy = std::exchange(had_traffic_, false);
    if (!polled || !busy || sleepers_ > 0) listen();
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
        if (!session.has_heard(message.sequence)) drain();
        if (!session.has_heard(message.sequence)) changes.reset();
    } else {
        changes = session.on_message(message);
    }
    if (changes) {
        announce(*line, *changes);
        flush(*line);
    } else {
        ++breaches_;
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
    while (link && link->active && line.session_.has_work()) {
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
        set_armed(line, 0);
        line.observer_->wake();
    }
}

void switchboard::set_armed(conduit& line, unsigned changes) noexcept {
    if (line.armed_ != 0) --sleepers_;
    line.armed_ = changes;
    if (line.armed_ != 0) ++sleepers_;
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

void switchboard::evacuate(slot where) noexcept {
    const auto usable = [](const std::optional<path>& link) { return link && link->active; };
    const auto other = static_cast<slot>(std::find_if(paths_.begin(), paths_.end(), usable) - paths_.begin());
    for (conduit* line : conduits_) {
        if (line == nullptr || line->slot_ != where) continue;
        if (other == slot_count) {
            lose(*line);
        } else {
            line->slot_ = other;
            line->session_.fail_over();
        }
    }
    flush_all();
}

void switchboard::plug(slot where, queue_pair& device) noexcept {
    const std::lock_guard hold{lock_};
    paths_[where].emplace(device);
    if (listening_) device.listen();
}

void switchboard::activate(slot where) noexcept {
    const std::lock_guard hold{lock_};
    paths_[where]->active = paths_[where]->failure == nullptr;
    flush_all();
}

void switchboard::unplug(slot where) noexcept {
    const std::lock_guard hold{lock_};
    paths_[where]->active = false;
    paths_[where]->device.halt();
    drain(where);
    paths_[where].reset();
    // Its slot may serve another link before the letters are read.
    const auto stale = [where](const letter& each) { return each.from == where; };
    letter_count_ = static_cast<std::size_t>(
        std::remove_if(letters_.begin(), letters_.begin() + letter_count_, stale) - letters_.begin());
    evacuate(where);
}

switchboard::link_status switchboard::check(slot where) noexcept {
    const std::lock_guard hold{lock_};
    path& link = *paths_[where];
    const auto rides = [where](const conduit* line) {
        return line != nullptr && line->slot_ == where && !line->released_;
    };
    return {link.failure, std::exchange(link.heard, false), link.queue.is_empty(),
            static_cast<std::size_t>(std::count_if(conduits_.begin(), conduits_.end(), rides))};
}

post_result switchboard::send_llc(slot where, std::span<const std::byte> message) noexcept {
    const std::lock_guard hold{lock_};
    const post_result result = paths_[where]->queue.post({}, message, {}, true);
    if (result == post_result::failed) fail(where, "the device refused a work request");
    return result;
}

std::vector<switchboard::letter> switchboard::take_letters() {
    std::vector<letter> taken;
    taken.reserve(letters_.size());
    const std::lock_guard hold{lock_};
    std::move(letters_.begin(), letters_.begin() + std::exchange(letter_count_, 0),
              std::back_inserter(taken));
    return taken;
}

unsigned switchboard::take_breaches() noexcept {
    const std::lock_guard hold{lock_};
    return std::exchange(breaches_, 0);
}

// Only the control thread changes the table, so it may read it without the lock.
std::uint32_t switchboard::free_token(std::uint32_t random) const noexcept {
    const auto index = static_cast<std::uint32_t>(std::find(conduits_.begin(), conduits_.end(), nullptr) -
                                                  conduits_.begin());
    if (index == most_conduits) return 0;
    return static_cast<std::uint32_t>((random | 1) * most_conduits) + index;
}

void switchboard::add(conduit& line, slot where) noexcept {
    const std::lock_guard hold{lock_};
    line.slot_ = where;
    conduits_[line.token() % most_conduits] = &line;
}

void switchboard::set_routes(conduit& line, const std::array<route, slot_count>& routes) noexcept {
    const std::lock_guard hold{lock_};
    line.routes_ = routes;
}

void switchboard::bind(conduit& line, std::uint32_t peer_token, std::size_t peer_size) noexcept {
    const std::lock_guard hold{lock_};
    line.session_.bind(peer_token, peer_size);
    flush(line);
}

void switchboard::release(conduit& line) noexcept {
    const std::lock_guard hold{lock_};
    line.observer_ = nullptr;
    line.released_ = true;
    set_armed(line, 0);
    stream_state last = line.session_.mine();
    last.closed = true;
    line.session_.tell(last);
    flush(line);
    kick_();
}

void switchboard::remove(conduit& line) noexcept {
    const std::lock_guard hold{lock_};
    conduits_[line.token() % most_conduits] = nullptr;
}

switchboard::conduit_status switchboard::check(conduit& line) noexcept {
    const std::lock_guard hold{lock_};
    const cdc_session& session = line.session_;
    return {line.slot_, session.is_bound(), session.is_finished(), session.peer().lost};
}

}  // namespace usersmc::link
