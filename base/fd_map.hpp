#pragma once
#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

#include "base/mapping.hpp"

namespace usersmc {

/// A lock-free map from descriptor numbers to pointers. It needs no constructor, and its memory grows with
/// the numbers in use, not with the open-file limit.
template <class T>
class fd_map {
public:
    [[nodiscard, gnu::always_inline]] T* find(int fd) const noexcept {
        const auto index = static_cast<unsigned>(fd);
        if (index >= limit) return nullptr;
        const page* slots = pages_[index / page_slots].load(std::memory_order_acquire);
        return slots == nullptr ? nullptr : (*slots)[index % page_slots].load(std::memory_order_acquire);
    }

    /// False if there is no memory for `fd`'s page.
    bool put(int fd, T* value) noexcept {
        const auto index = static_cast<unsigned>(fd);
        page* slots = index < limit ? page_for(index) : nullptr;
        if (slots == nullptr) return false;
        for (int seen = end_.load(); seen <= fd && !end_.compare_exchange_weak(seen, fd + 1);) continue;
        (*slots)[index % page_slots].store(value, std::memory_order_release);
        return true;
    }

    T* take(int fd) noexcept {
        if (find(fd) == nullptr) return nullptr;
        const auto index = static_cast<unsigned>(fd);
        return (*pages_[index / page_slots].load())[index % page_slots].exchange(nullptr);
    }

    /// The lowest number from `fd` up that has a value, or -1.
    [[nodiscard]] int next(int fd) const noexcept {
        for (const int end = end_.load(); fd < end; ++fd) {
            if (pages_[fd / page_slots].load(std::memory_order_acquire) == nullptr) {
                fd |= page_slots - 1;
            } else if (find(fd) != nullptr) {
                return fd;
            }
        }
        return -1;
    }

private:
    static constexpr int page_slots = 1 << 13;
    static constexpr unsigned limit = 1U << 30;
    using page = std::array<std::atomic<T*>, page_slots>;

    page* page_for(unsigned index) noexcept {
        auto& entry = pages_[index / page_slots];
        page* present = entry.load(std::memory_order_acquire);
        if (present != nullptr) return present;
        mapping fresh = mapping::anonymous(sizeof(page));
        if (!fresh || !entry.compare_exchange_strong(present, fresh.as<page>())) return present;
        return reinterpret_cast<page*>(fresh.release().data());
    }

    // A page is published once and never freed, so a reader needs no guard.
    std::array<std::atomic<page*>, limit / page_slots> pages_{};
    // Only grows, and does so before the value is stored: every number in use is below it.
    std::atomic<int> end_{0};
};

}  // namespace usersmc
