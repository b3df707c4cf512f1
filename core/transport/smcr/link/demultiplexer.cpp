#include "core/transport/smcr/link/demultiplexer.hpp"

#include <new>

namespace usersmc::link {

/// Takes one link's completions.
class demultiplexer::collector final : public completion_sink {
public:
    collector(demultiplexer& demux, slot where) noexcept : demux_{demux}, where_{where} {}

    void on_sent(std::uint64_t id) noexcept override {
        demux_.had_traffic_ = true;
        demux_.mux_.on_sent(where_, id);
    }
    void on_message(std::span<const std::byte> bytes) noexcept override { demux_.on_message(where_, bytes); }
    void on_failure(const char* cause) noexcept override { demux_.mux_.fail(where_, cause); }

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

peer_news demultiplexer::poll_for(const connection_state& connection) noexcept {
    const std::lock_guard hold{lock_};
    program_polled_ = true;
    drain();
    return connection.session.peer();
}

void demultiplexer::expect_sleep() noexcept {
    const std::lock_guard hold{lock_};
    program_polled_ = false;
    listen();
}

bool demultiplexer::tend(bool interrupted, bool asleep) noexcept {
    std::unique_lock hold{lock_, std::try_to_lock};
    // The holder would have to wake us, and is likely to be polling.
    if (!hold && !interrupted && !asleep) return true;
    if (!hold) hold.lock();
    if (interrupted) listening_ = false;
    drain();
    const bool polled = std::exchange(program_polled_, false);
    const bool busy = std::exchange(had_traffic_, false);
    if (!polled || !busy || asleep) listen();
    return !listening_;
}

void demultiplexer::plug(slot where, queue_pair& device) noexcept {
    const std::lock_guard hold{lock_};
    links_[where] = {.device = &device};
    mux_.plug(where, device);
    if (listening_) device.listen();
}

void demultiplexer::unplug(slot where, bool hold) noexcept {
    const std::lock_guard guard{lock_};
    mux_.deactivate(where);
    links_[where].device->halt();
    drain(where);
    links_[where] = {};
    // Its slot may serve another link before the LLC messages are read.
    const auto stale = [where](const llc_message& each) { return each.from == where; };
    llc_count_ = static_cast<std::size_t>(
        std::remove_if(llc_inbox_.begin(), llc_inbox_.begin() + llc_count_, stale) - llc_inbox_.begin());
    mux_.unplug(where, hold);
}

demultiplexer::link_status demultiplexer::check(slot where) noexcept {
    const std::lock_guard hold{lock_};
    return {mux_.status_of(where), std::exchange(links_[where].heard, false)};
}

std::vector<demultiplexer::llc_message> demultiplexer::take_llc_messages() {
    std::vector<llc_message> taken;
    taken.reserve(llc_inbox_.size());
    const std::lock_guard hold{lock_};
    std::move(llc_inbox_.begin(), llc_inbox_.begin() + std::exchange(llc_count_, 0),
              std::back_inserter(taken));
    return taken;
}

demultiplexer::breaches demultiplexer::take_breaches() noexcept {
    const std::lock_guard hold{lock_};
    return std::exchange(breaches_, {});
}

void demultiplexer::listen() noexcept {
    if (std::exchange(listening_, true)) return;
    for (const link_receiver& link : links_) {
        if (link.device != nullptr) link.device->listen();
    }
    // What completed before that raises no interrupt.
    drain();
}

void demultiplexer::drain() noexcept {
    for (slot where = 0; where < slot_count; ++where) drain(where);
}

void demultiplexer::drain(slot where) noexcept {
    link_receiver& link = links_[where];
    if (link.device == nullptr || link.draining) return;
    link.draining = true;
    collector sink{*this, where};
    link.device->poll(sink);
    link.draining = false;
    mux_.refill(where);
}

void demultiplexer::on_message(slot from, std::span<const std::byte> bytes) noexcept {
    had_traffic_ = links_[from].heard = true;
    if (!cdc::is_cdc(bytes)) {
        on_llc(from, bytes);
    } else if (const auto message = cdc::decode(bytes)) {
        on_cdc(from, *message, bytes.subspan(cdc::size));
    } else {
        mux_.fail(from, "malformed CDC message");
    }
}

void demultiplexer::on_cdc(slot from, const cdc::message& message,
                           std::span<const std::byte> carried) noexcept {
    connection_state* connection = mux_.connections().find(message.alert_token);
    // A late message for a connection that has ended is no fault.
    if (connection == nullptr) return;
    cdc_session& session = connection->session;
    std::optional<unsigned> changes = 0;
    if (message.failover_validation) {
        // The failed link's last messages may still wait in its completion queue.
        if (!session.on_validation(message.sequence)) drain();
        if (!session.on_validation(message.sequence)) changes.reset();
    } else {
        changes = session.on_message(message, carried, from);
    }
    if (changes) {
        mux_.on_change(*connection, *changes);
    } else {
        breaches_ = {breaches_.count + 1, message};
        mux_.lose(*connection);
    }
}

void demultiplexer::on_llc(slot from, std::span<const std::byte> bytes) noexcept {
    if (llc_count_ == llc_inbox_.size()) return mux_.fail(from, "too many LLC messages");
    llc_message& fresh = llc_inbox_[llc_count_];
    fresh = {from, bytes.size(), std::unique_ptr<std::byte[]>{new (std::nothrow) std::byte[bytes.size()]}};
    if (!fresh.bytes) return mux_.fail(from, "no memory for an LLC message");
    std::copy(bytes.begin(), bytes.end(), fresh.bytes.get());
    ++llc_count_;
    kick_();
}

}  // namespace usersmc::link
