#include "core/transport/shm/link_group.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>

#include "base/sys.hpp"
#include "core/config/settings.hpp"
#include "core/diag/log.hpp"
#include "core/transport/shm/life_sign.hpp"

namespace usersmc::shm {
namespace {

/// Rings stay warm this long for the next connection.
constexpr duration trim_delay = 1s;
constexpr duration first_relatives_pause = 200ms;
constexpr duration longest_relatives_pause = 60s;

constexpr std::uint64_t bit(bell_id bell) noexcept {
    return std::uint64_t{1} << bell;
}

/// Writing to a pipe or a socket could block, or raise SIGPIPE.
bool can_be_rung(int fd) noexcept {
    struct statfs system {};
    return sys::call(SYS_fstatfs, fd, &system) == 0 && system.f_type == ANON_INODE_FS_MAGIC &&
           sys::call(SYS_fcntl, fd, F_SETFL, O_NONBLOCK) == 0;
}

/// The group carries on, short of a slot or a ring.
void log_shortage(const std::exception& error) noexcept {
    static constinit diag::rate_limiter limit;
    diag::log(limit, diag::level::warn, "shortage", 0, error.what());
}

void clear(lane_words<>& lane) noexcept {
    lane.phase.store(lane_phase::closed);
    lane.reader_bells.store(0);
    lane.writer_bells.store(0);
    lane.resets_on_death.store(0);
    lane.repeats_due.store(0);
    lane.refusal.store(0);
}

}  // namespace

link_group::link_group(group_services& services, const group_identity& identity, mapping memory)
    : services_{services},
      identity_{identity},
      space_{group_space::create(std::move(memory))},
      own_rings_{space_->own_rings, config::current().receive_ring},
      relatives_timer_{services.loop, [this] { check_relatives(); }},
      idle_since_{clock_now()},
      trim_timer_{services.loop, [this] {
                      own_rings_.trim();
                      report_buffers();
                  }} {
    report_.emplace(diag::link_group_status{
        .net = identity.net,
        .gid = identity.net,
        .peer_gid = identity.peer_net,
        .id = identity.id,
        .peer_pid = services.notes.peer_pid(identity.peer_key),
        .side = identity.side == role::server ? diag::role::server : diag::role::client,
        .smc_version = 1});
    send({.what = note::kind::life}, services.life_fd);
    wanted_bells_.store(bit(control_bell));
    share_bells();
}

std::uint64_t link_group::bit_for(bell_id bell, bool& needs_service) noexcept {
    if (bell >= max_bells) return bit(control_bell);
    if (bell <= control_bell || (shared().ends[identity_.side].known_bells.load() & bit(bell)) != 0) {
        return bit(bell);
    }
    needs_service = (wanted_bells_.fetch_or(bit(bell)) & bit(bell)) == 0;
    return bit(control_bell);
}

void link_group::wake_peer(slot_id id, std::uint64_t bells) noexcept {
    for (bells = space_->wake(other(identity_.side), id, bells); bells != 0; bells &= bells - 1) {
        bells::ring_descriptor(peer_bells_[static_cast<std::size_t>(std::countr_zero(bells))].get());
    }
}

void link_group::deliver_wakes() noexcept {
    notice_board& board = shared().ends[identity_.side].ready;
    if (board.empty()) return;
    const std::lock_guard guard{hosts_lock_};
    board.drain([this](slot_id id) {
        if (id < hosts_.size() && hosts_[id] != nullptr) hosts_[id]->wake();
    });
}

void link_group::forget_host(slot_id id) noexcept {
    const std::lock_guard guard{hosts_lock_};
    if (id < hosts_.size()) hosts_[id] = nullptr;
}

std::optional<slot_id> link_group::allocate_slot() {
    const slot_id id = free_slots_.empty() ? static_cast<slot_id>(in_use_.size()) : free_slots_.back();
    if (!claim_slot(id)) return std::nullopt;
    if (!free_slots_.empty()) free_slots_.pop_back();
    for (auto& lane : slot_at(id).lane_to) clear(lane);
    for (connection_end& end : slot_at(id).ends) {
        end.habits.cpu.store(-1);
        end.habits.leads_trial.store(0);
        for (auto* flag : {&end.aborts, &end.has_shut_down, &end.has_relatives}) flag->store(0);
        end.left.store(0);
    }
    return id;
}

bool link_group::claim_slot(slot_id id) {
    if (id >= max_slots || !populate(std::as_writable_bytes(std::span{&slot_at(id), 1}))) return false;
    // The server reuses a slot only after both ends have left it, which we may not have noticed yet.
    if (parting_.contains(id) && !left_to_relatives_.contains(id)) release(id);
    if (id >= in_use_.size()) in_use_.resize(id + 1);
    if (in_use_[id]) return false;
    in_use_[id] = true;
    count_connection(+1);
    replenish_rings();
    return true;
}

void link_group::set_host(slot_id id, tcp_end& host) {
    const std::lock_guard guard{hosts_lock_};
    if (id >= hosts_.size()) hosts_.resize(id + 1);
    hosts_[id] = &host;
}

void link_group::part(slot_id id, std::optional<ring_id> ring, std::optional<holder_watch> relatives) noexcept
    try {
    count_connection(-1);
    parting_[id] = ring;
    if (relatives) {
        left_to_relatives_.emplace(id, *relatives);
        relatives_pause_ = first_relatives_pause;
        const instant due = clock_now() + relatives_pause_;
        if (due < relatives_timer_.deadline()) relatives_timer_.expire_at(due);
    }
    release_if_parted(id);
    replenish_rings();
} catch (const std::exception& error) {
    log_shortage(error);
}

/// Nothing tells of a relative's end.
void link_group::check_relatives() {
    const instant now = clock_now();
    for (auto at = left_to_relatives_.begin(); at != left_to_relatives_.end();) {
        const slot_id id = at->first;
        const bool is_held = at->second.finds_others(now);
        at = is_held ? std::next(at) : left_to_relatives_.erase(at);
        if (is_held) continue;
        slot_at(id).ends[identity_.side].left.store(connection_end::has_left);
        wake_peer(id, bit(control_bell));
        release_if_parted(id);
    }
    replenish_rings();
    relatives_pause_ = std::min(relatives_pause_ * 2, longest_relatives_pause);
    if (!left_to_relatives_.empty()) relatives_timer_.expire_at(now + relatives_pause_);
}

void link_group::cancel(slot_id id) {
    count_connection(-1);
    release(id);
}

void link_group::release_if_parted(slot_id id) {
    if (parting_.contains(id) && !left_to_relatives_.contains(id) &&
        slot_at(id).ends[other(identity_.side)].left.load() == connection_end::has_left) {
        release(id);
    }
}

void link_group::release(slot_id id) {
    const auto parted = parting_.extract(id);
    if (parted && parted.mapped()) own_rings_.give_back(*parted.mapped());
    in_use_[id] = false;
    if (identity_.side == role::server) free_slots_.push_back(id);
}

void link_group::count_connection(int change) {
    connections_ += change;
    idle_since_ = connections_ == 0 ? clock_now() : never;
}

bool link_group::on_note(const note& message, hidden_fd fd) {
    switch (message.what) {
        case note::kind::life:
            if (space_->knows_peer_life()) return false;
            space_->set_peer_life(map_sealed(fd.get(), sizeof(life_sign::word), false));
            return true;
        case note::kind::bell:
            return message.index < max_bells && add_peer_bell(message.index, std::move(fd));
        case note::kind::rings:
            // Rings that we cannot map are never accepted, and their connections stay on TCP.
            if (message.index >= ring_map::max_segments) return false;
            space_->peer_rings.add(
                message.index, message.ring_size,
                map_sealed(fd.get(), ring_map::segment_size(message.index, message.ring_size)));
            return true;
        default:
            return true;
    }
}

bool link_group::add_peer_bell(bell_id bell, hidden_fd fd) {
    hidden_fd& place = bell == control_bell ? space_->peers_control_bell : peer_bells_[bell];
    if (place || (fd && !can_be_rung(fd.get()))) return false;
    if (!fd) return true;
    const descriptor_guard guard;
    place = std::move(fd);
    if (bell == control_bell) place.make_movable();
    shared().ends[other(identity_.side)].known_bells.fetch_or(bit(bell));
    return true;
}

void link_group::serve() noexcept try {
    if (needs_attention()) {
        const std::lock_guard guard{hosts_lock_};
        shared().ends[identity_.side].attention.drain([this](slot_id id) {
            release_if_parted(id);
            if (id >= hosts_.size() || hosts_[id] == nullptr) return;
            hosts_[id]->wake();
            hosts_[id]->request_service();
        });
    }
    share_bells();
    replenish_rings();
} catch (const std::exception& error) {
    log_shortage(error);
}

void link_group::share_bells() {
    for (std::uint64_t due = wanted_bells_.load() & ~sent_bells_; due != 0; due &= due - 1) {
        const auto bell = static_cast<bell_id>(std::countr_zero(due));
        sent_bells_ |= bit(bell);
        const hidden_fd ringer = bells::ringer_for_peer(bell);
        if (ringer) lent_bells_ |= bit(bell);
        send({.what = note::kind::bell, .index = bell}, ringer.get());
    }
}

void link_group::replenish_rings() {
    if (!is_gone() && connections_ > 0 && own_rings_.is_exhausted()) {
        const note message{.what = note::kind::rings,
                           .index = own_rings_.segments(),
                           .ring_size = static_cast<std::uint32_t>(own_rings_.ring_size())};
        if (const hidden_fd fd = own_rings_.grow()) send(message, fd.get());
    }
    report_buffers();
    if (trim_timer_.deadline() == never && own_rings_.holds_spare_memory()) {
        trim_timer_.expire_at(clock_now() + trim_delay);
    }
}

void link_group::report_buffers() noexcept {
    if (!report_) return;
    diag::link_group_status status = report_->status();
    const std::uint64_t bytes = own_rings_.bytes_held();
    if (std::exchange(status.receive_bytes, bytes) != bytes) report_->update(status);
}

void link_group::mark_gone() {
    for (; lent_bells_ != 0; lent_bells_ &= lent_bells_ - 1)
        bells::peer_left(static_cast<bell_id>(std::countr_zero(lent_bells_)));
    gone_.store(true);
    report_.reset();
    const std::lock_guard guard{hosts_lock_};
    for (tcp_end* host : hosts_) {
        if (host != nullptr) host->request_service();
    }
}

void link_group::send(note message, int fd) {
    message.sender = identity_.side;
    message.group = identity_.id;
    services_.notes.send_note(identity_.peer_key, message, fd);
}

}  // namespace usersmc::shm
