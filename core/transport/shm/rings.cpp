#include "core/transport/shm/rings.hpp"

#include <bit>
#include <new>

#include "core/wire/clc.hpp"

namespace usersmc::shm {

bool ring_map::add(std::uint32_t segment, std::size_t ring_size, mapping memory) noexcept {
    const bool size_fits =
        segment == 0 ? ring_size == clc::buffer_size(clc::size_code_for(ring_size)) : ring_size == ring_size_;
    if (!memory || !size_fits || segment != segments() || segment >= max_segments) return false;
    if (segment == 0) ring_size_ = ring_size;
    // A fork holds the guard, so a child knows of all that it has inherited.
    const descriptor_guard guard;
    memory.show_to_children();
    segments_[segment] = std::move(memory);
    count_.store(segment + 1);
    return true;
}

std::span<std::byte> ring_map::find(ring_id ring) const noexcept {
    const auto segment = static_cast<std::uint32_t>(std::bit_width(std::uint64_t{ring} + 1) - 1);
    if (segment >= segments()) return {};
    return segments_[segment].bytes().subspan((ring - first_ring(segment)) * ring_size_, ring_size_);
}

void ring_map::keep(ring_id ring) noexcept {
    if (!kept_) kept_.reset(new (std::nothrow) decltype(kept_)::element_type);
    keeps_all_ = keeps_all_ || !kept_;
    if (kept_) kept_->set(ring);
}

void ring_map::unmap_unkept() noexcept {
    for (std::uint32_t segment = 0; segment < segments(); ++segment) {
        const std::span<std::byte> rings = segments_[segment].release();
        const ring_id count = ring_id{1} << segment;
        for (ring_id start = 0, at = 0; at <= count && !keeps_all_; ++at) {
            if (at < count && !(kept_ && kept_->test(first_ring(segment) + at))) continue;
            mapping::unmap(rings.subspan(start * ring_size_, (at - start) * ring_size_));
            start = std::min(at + 1, count);
        }
    }
    count_.store(0);
    kept_.reset();
}

std::optional<ring_id> ring_pool::take() noexcept {
    const std::lock_guard guard{lock_};
    if (warm_.empty() && (cold_.empty() || !populate(map_.find(cold_.back()).first(first_reach(ring_size_)))))
        return std::nullopt;
    std::vector<ring_id>& source = warm_.empty() ? cold_ : warm_;
    const ring_id ring = source.back();
    source.pop_back();
    return ring;
}

void ring_pool::give_back(ring_id ring) noexcept {
    const std::lock_guard guard{lock_};
    warm_.push_back(ring);
}

bool ring_pool::is_exhausted() noexcept {
    const std::lock_guard guard{lock_};
    return warm_.empty() && cold_.empty();
}

std::size_t ring_pool::bytes_held() noexcept {
    const std::lock_guard guard{lock_};
    return (ring_map::first_ring(segments()) - cold_.size()) * ring_size_;
}

bool ring_pool::holds_spare_memory() noexcept {
    const std::lock_guard guard{lock_};
    return !warm_.empty();
}

hidden_fd ring_pool::grow() {
    const std::uint32_t segment = segments();
    if (segment == ring_map::max_segments) return {};
    auto made = sealed_memory::create("usersmc-rings", ring_map::segment_size(segment, ring_size_));
    const ring_id end = ring_map::first_ring(segment + 1);
    if (!map_.add(segment, ring_size_, std::move(made.memory))) return {};
    const std::lock_guard guard{lock_};
    warm_.reserve(end);
    cold_.reserve(end);
    for (ring_id ring = end; ring > ring_map::first_ring(segment);) cold_.push_back(--ring);
    return std::move(made.fd);
}

void ring_pool::trim() noexcept {
    for (;;) {
        // One at a time, so that a thread that wants a ring does not wait for all of them.
        const std::lock_guard guard{lock_};
        if (warm_.empty()) return;
        discard(map_.find(warm_.back()));
        cold_.push_back(warm_.back());
        warm_.pop_back();
    }
}

}  // namespace usersmc::shm
