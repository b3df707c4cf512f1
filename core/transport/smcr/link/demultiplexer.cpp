#include "core/transport/smcr/link/demultiplexer.hpp"

#include <new>

namespace usersmc::link {

/// Takes one link's completions.
class demultiplexer::collector final : public completion_sink {
public:
    collector(demultiplexer& demux, slot where) noexcept : demux_{demux}, where_{where} {}

    void on_sent(std::uint64_t id) noexcept override {
        demux_.had_traffic_ = true;
        demux_.paths_[where_]->queue.retire(id, [this](const receipt& note) {
            smc_connection* line = demux_.find(note.token);
            if (line == nullptr || line->slot_ != where_) return;
            demux_.announce(*line, line->session_.on_sent(note));
            demux_.flush(*line);
        });
    }

    void on_message(std::span<const std::byte> bytes) noexcept override {
        demux_.had_traffic_ = demux_.paths_[where_]->heard = true;
        if (!cdc::is_cdc(bytes)) {
            demux_.on_llc(where_, bytes);
        } else if (const auto message = cdc::decode(bytes)) {
            demux_.on_cdc(*message);
        } else {
            demux_.fail(where_, "malformed CDC message");
        }
    }

    void on_failure(const char* cause) noexcept override { demux_.fail(where_, cause); }

private:
    demultiplexer& demux_;
    slot where_;
};

void demultiplexer::poll() noexcept {
    const std::unique_lock hold{lock_, std::try_to_lock};
    if (!hold) return;
    program_polled_ = true;
    drain();
}

void demultiplexer::expect_sleep() noexcept {
    const std::lock_guard hold{lock_};
    program_polled_ = false;
    listen();
}

bool demultiplexer::tend(bool interrupted, bool asleep) noexcept {
    const std::lock_guard hold{lock_};
    if (interrupted) listening_ = false;
    drain();
    const bool polled = std::exchange(program_polled_, false);
    const bool busy = std::exchange(had_traffic_, false);
    if (!polled || !busy || asleep) listen();
    return !listening_;
}

void demultiplexer::listen() noexcept {
    if (std::exchange(listening_, true)) return;
    for (auto& each : paths_) {
        if (each) each->device.listen();
    }
    // What completed before that raises no interrupt.
    drain();
}

void demultiplexer::drain() noexcept {
    for (slot where = 0; where < slot_count; ++where) drain(where);
}

void demultiplexer::drain(slot where) noexcept {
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

smc_connection* demultiplexer::find(std::uint32_t token) const noexcept {
    smc_connection* line = connections_[token % most_connections];
    return line != nullptr && line->token() == token ? line : nullptr;
}

void demultiplexer::on_cdc(const cdc::message& message) noexcept {
    smc_connection* line = find(message.alert_token);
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

void demultiplexer::on_llc(slot from, std::span<const std::byte> bytes) noexcept {
    if (llc_count_ == llc_inbox_.size()) return fail(from, "too many LLC messages");
    llc_message& fresh = llc_inbox_[llc_count_];
    fresh = {from, bytes.size(), std::unique_ptr<std::byte[]>{new (std::nothrow) std::byte[bytes.size()]}};
    if (!fresh.bytes) return fail(from, "no memory for an LLC message");
    std::copy(bytes.begin(), bytes.end(), fresh.bytes.get());
    ++llc_count_;
    kick_();
}

void demultiplexer::flush(smc_connection& line) noexcept {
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
void demultiplexer::flush_all() noexcept {
    const std::size_t first = next_served_;
    for (std::size_t step = 0; step < most_connections; ++step) {
        smc_connection* line = connections_[(first + step) % most_connections];
        if (line == nullptr || !line->session_.has_work()) continue;
        flush(*line);
        if (!line->session_.has_work()) next_served_ = (first + step + 1) % most_connections;
    }
}

void demultiplexer::announce(smc_connection& line, unsigned changes) noexcept {
    if (line.released_ && line.session_.is_finished()) kick_();
    if (line.observer_ == nullptr) return;
    if ((changes & notable) != 0) line.observer_->take_note();
    if ((changes & line.armed_) != 0) {
        line.armed_ = 0;
        line.observer_->wake();
    }
}

void demultiplexer::lose(smc_connection& line) noexcept {
    line.session_.lose();
    announce(line, notable);
    kick_();
}

// The connections move only once the control thread has halted the link, so no write can land on it late.
void demultiplexer::fail(slot where, const char* cause) noexcept {
    path& link = *paths_[where];
    link.active = false;
    if (link.failure != nullptr) return;
    link.failure = cause;
    kick_();
}

}  // namespace usersmc::link
