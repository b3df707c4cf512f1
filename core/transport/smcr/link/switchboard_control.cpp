#include "core/transport/smcr/link/switchboard.hpp"

// What the control thread does to the data path.
namespace usersmc::link {

void switchboard::evacuate(slot where, bool hold) noexcept {
    const auto usable = [](const std::optional<path>& link) { return link && link->active; };
    const auto other = static_cast<slot>(std::find_if(paths_.begin(), paths_.end(), usable) - paths_.begin());
    for (conduit* line : conduits_) {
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

void switchboard::unplug(slot where, bool hold) noexcept {
    const std::lock_guard guard{lock_};
    paths_[where]->active = false;
    paths_[where]->device.halt();
    drain(where);
    paths_[where].reset();
    // Its slot may serve another link before the letters are read.
    const auto stale = [where](const letter& each) { return each.from == where; };
    letter_count_ = static_cast<std::size_t>(
        std::remove_if(letters_.begin(), letters_.begin() + letter_count_, stale) - letters_.begin());
    evacuate(where, hold);
}

void switchboard::resume() noexcept {
    const std::lock_guard hold{lock_};
    for (conduit* line : conduits_) {
        if (line != nullptr) line->held_ = false;
    }
    flush_all();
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

switchboard::breaches switchboard::take_breaches() noexcept {
    const std::lock_guard hold{lock_};
    return std::exchange(breaches_, {});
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
