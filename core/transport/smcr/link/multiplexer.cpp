#include "core/transport/smcr/link/multiplexer.hpp"

namespace usersmc::link {

void multiplexer::activate(slot where) noexcept {
    links_[where]->active = links_[where]->failure == nullptr;
    flush_all();
}

// The connections move only once the control thread has halted the link, so no write can land on it late.
void multiplexer::fail(slot where, const char* cause) noexcept {
    deactivate(where);
    if (links_[where]->failure != nullptr) return;
    links_[where]->failure = cause;
    kick_();
}

void multiplexer::unplug(slot where, bool hold) noexcept {
    links_[where].reset();
    const auto usable = [](const std::optional<link_sender>& link) { return link && link->active; };
    const auto other = static_cast<slot>(std::ranges::find_if(links_, usable) - links_.begin());
    for (connection_state* connection : connections_.entries()) {
        if (connection == nullptr || connection->on != where) continue;
        if (other == slot_count) {
            lose(*connection);
        } else {
            connection->on = other;
            connection->held = hold;
            connection->session.fail_over();
        }
    }
    flush_all();
}

void multiplexer::resume() noexcept {
    for (connection_state* connection : connections_.entries()) {
        if (connection != nullptr) connection->held = false;
    }
    flush_all();
}

multiplexer::link_status multiplexer::status_of(slot where) const noexcept {
    const auto uses_it = [where](const connection_state* connection) {
        return connection != nullptr && connection->on == where && !connection->released;
    };
    return {links_[where]->failure, links_[where]->queue.is_empty(),
            static_cast<std::size_t>(std::ranges::count_if(connections_.entries(), uses_it))};
}

post_result multiplexer::send_llc(slot where, std::span<const std::byte> message) noexcept {
    const post_result result = links_[where]->queue.post({}, message, {}, true);
    if (result == post_result::failed) fail(where, "the device refused a work request");
    return result;
}

void multiplexer::on_sent(slot where, std::uint64_t id) noexcept {
    links_[where]->queue.retire(id, [&](const receipt& note) {
        connection_state* connection = connections_.find(note.token);
        if (connection != nullptr && connection->on == where)
            on_change(*connection, connection->session.on_sent(note));
    });
}

void multiplexer::refill(slot where) noexcept {
    link_sender& link = *links_[where];
    if (!link.starved || !link.queue.has_room(most_messages_)) return;
    link.starved = false;
    flush_all();
}

void multiplexer::flush(connection_state& connection) noexcept {
    std::optional<link_sender>& link = links_[connection.on];
    cdc_session& session = connection.session;
    while (link && link->active && !connection.held && session.has_work()) {
        const post_result result = link->queue.has_room(most_messages_)
                                       ? session.post(link->queue, connection.ways[connection.on])
                                       : post_result::busy;
        if (result == post_result::failed) fail(connection.on, "the device refused a work request");
        if (session.peer().lost) lose(connection);
        if (result == post_result::busy) {
            link->starved = true;
            return;
        }
    }
}

/// Starts where the last round ran out of room, so that no connection starves.
void multiplexer::flush_all() noexcept {
    constexpr std::size_t count = connection_table::capacity;
    const std::size_t first = next_served_;
    for (std::size_t step = 0; step < count; ++step) {
        connection_state* connection = connections_.entries()[(first + step) % count];
        if (connection == nullptr || !connection->session.has_work()) continue;
        flush(*connection);
        if (!connection->session.has_work()) next_served_ = (first + step + 1) % count;
    }
}

void multiplexer::take_mail(connection_state& connection) noexcept {
    {
        mailbox& mail = connection.mail;
        const std::lock_guard hold{mail.lock};
        mail.has_mail = false;
        connection.session.tell(mail.to_tell);
        if (std::exchange(mail.wants_cursor, false)) connection.session.request_consumer_cursor();
    }
    flush(connection);
}

void multiplexer::want_grown(connection_state& connection, grown_sizes wanted) noexcept {
    grown_rings& has = connection.session.grown;
    if (wanted.send != connection.wanted.send) has.send = {};
    if (wanted.receive != connection.wanted.receive) has.receive = {};
    connection.wanted = wanted;
    kick_();
}

void multiplexer::on_change(connection_state& connection, unsigned changes) noexcept {
    announce(connection, changes);
    flush(connection);
}

void multiplexer::announce(connection_state& connection, unsigned changes) noexcept {
    if (connection.released && connection.session.is_finished()) kick_();
    std::unique_lock hold{connection.mail.lock};
    connection.mail.heard = connection.session.peer();
    const bool wakes = (changes & connection.mail.armed) != 0;
    if (wakes) connection.mail.armed = 0;
    hold.unlock();
    if (connection.observer == nullptr) return;
    if ((changes & notable) != 0) connection.observer->take_note();
    if (wakes) connection.observer->wake();
}

void multiplexer::lose(connection_state& connection) noexcept {
    connection.session.lose();
    announce(connection, notable);
    kick_();
}

void multiplexer::release(connection_state& connection) noexcept {
    connection.observer = nullptr;
    connection.released = true;
    stream_state last = connection.session.mine();
    last.closed = true;
    connection.session.tell(last);
    flush(connection);
    kick_();
}

}  // namespace usersmc::link
