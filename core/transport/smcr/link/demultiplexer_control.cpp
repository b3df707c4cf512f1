#include "core/transport/smcr/link/demultiplexer.hpp"

// What the control thread does to the data path.
namespace usersmc::link {

void demultiplexer::evacuate(slot where, bool hold) noexcept {
    const auto usable = [](const std::optional<path>& link) { return link && link->active; };
    const auto other = static_cast<slot>(std::find_if(paths_.begin(), paths_.end(), usable) - paths_.begin());
    for (smc_connection* line : connections_) {
        if (line == nullptr || line->slot_ != where) continue;
        if (other == slot_count) {
            lose(*line);
        } else {
            line->slot_ = other;
            line->held_ = hold;
            line->session_.fail_over();
        }
    }
    flush_all();
}

void demultiplexer::plug(slot where, queue_pair& device) noexcept {
    const std::lock_guard hold{lock_};
    paths_[where].emplace(device);
    if (listening_) device.listen();
}

void demultiplexer::activate(slot where) noexcept {
    const std::lock_guard hold{lock_};
    paths_[where]->active = paths_[where]->failure == nullptr;
    flush_all();
}

void demultiplexer::unplug(slot where, bool hold) noexcept {
    const std::lock_guard guard{lock_};
    paths_[where]->active = false;
    paths_[where]->device.halt();
    drain(where);
    paths_[where].reset();
    // Its slot may serve another link before the LLC messages are read.
    const auto stale = [where](const llc_message& each) { return each.from == where; };
    llc_count_ = static_cast<std::size_t>(
        std::remove_if(llc_inbox_.begin(), llc_inbox_.begin() + llc_count_, stale) - llc_inbox_.begin());
    evacuate(where, hold);
}

void demultiplexer::resume() noexcept {
    const std::lock_guard hold{lock_};
    for (smc_connection* line : connections_) {
        if (line != nullptr) line->held_ = false;
    }
    flush_all();
}

demultiplexer::link_status demultiplexer::check(slot where) noexcept {
    const std::lock_guard hold{lock_};
    path& link = *paths_[where];
    const auto rides = [where](const smc_connection* line) {
        return line != nullptr && line->slot_ == where && !line->released_;
    };
    return {link.failure, std::exchange(link.heard, false), link.queue.is_empty(),
            static_cast<std::size_t>(std::count_if(connections_.begin(), connections_.end(), rides))};
}

post_result demultiplexer::send_llc(slot where, std::span<const std::byte> message) noexcept {
    const std::lock_guard hold{lock_};
    const post_result result = paths_[where]->queue.post({}, message, {}, true);
    if (result == post_result::failed) fail(where, "the device refused a work request");
    return result;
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

// Only the control thread changes the table, so it may read it without the lock.
std::uint32_t demultiplexer::free_token(std::uint32_t random) const noexcept {
    const auto index = static_cast<std::uint32_t>(
        std::find(connections_.begin(), connections_.end(), nullptr) - connections_.begin());
    if (index == most_connections) return 0;
    return static_cast<std::uint32_t>((random | 1) * most_connections) + index;
}

void demultiplexer::add(smc_connection& line, slot where) noexcept {
    const std::lock_guard hold{lock_};
    line.slot_ = where;
    connections_[line.token() % most_connections] = &line;
}

void demultiplexer::set_routes(smc_connection& line, const std::array<route, slot_count>& routes) noexcept {
    const std::lock_guard hold{lock_};
    line.routes_ = routes;
}

void demultiplexer::bind(smc_connection& line, std::uint32_t peer_token, std::size_t peer_size) noexcept {
    const std::lock_guard hold{lock_};
    line.session_.bind(peer_token, peer_size);
    flush(line);
}

void demultiplexer::release(smc_connection& line) noexcept {
    const std::lock_guard hold{lock_};
    line.observer_ = nullptr;
    line.released_ = true;
    stream_state last = line.session_.mine();
    last.closed = true;
    line.session_.tell(last);
    flush(line);
    kick_();
}

void demultiplexer::remove(smc_connection& line) noexcept {
    const std::lock_guard hold{lock_};
    connections_[line.token() % most_connections] = nullptr;
}

demultiplexer::connection_status demultiplexer::check(smc_connection& line) noexcept {
    const std::lock_guard hold{lock_};
    const cdc_session& session = line.session_;
    return {line.slot_, session.is_bound(), session.is_finished(), session.peer().lost};
}

}  // namespace usersmc::link
