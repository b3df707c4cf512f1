#pragma once
#include <atomic>
#include <cstdint>
#include <utility>

namespace usersmc {

/// An intrusive count. An object that lives in a free_list block may be approached through a stale pointer
/// with `try_acquire`: a free block's count is 0, and its memory never holds another type.
class ref_counted {
public:
    ref_counted(const ref_counted&) = delete;
    ref_counted& operator=(const ref_counted&) = delete;

    void acquire() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
    bool try_acquire() noexcept {
        std::uint32_t seen = count_.load(std::memory_order_relaxed);
        while (seen != 0 && !count_.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire))
            continue;
        return seen != 0;
    }
    [[gnu::always_inline]] void release() noexcept {
        if (count_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy();
    }

protected:
    ref_counted() noexcept = default;
    ~ref_counted() = default;

private:
    virtual void destroy() noexcept = 0;
    // The last release sees every other owner's writes; once 0, only a new object's constructor raises it.
    std::atomic<std::uint32_t> count_{1};
};

/// Owns one count of a ref_counted object.
template <class T>
class ref {
public:
    constexpr ref() noexcept = default;
    explicit ref(T& object) noexcept : object_{&object} { object.acquire(); }
    /// Takes over a count that the caller holds.
    static ref adopt(T* object) noexcept {
        ref owner;
        owner.object_ = object;
        return owner;
    }
    ref(ref&& other) noexcept : object_{other.release()} {}
    ref& operator=(ref&& other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    [[gnu::always_inline]] ~ref() {
        if (object_ != nullptr) object_->release();
    }

    /// Hands the count to the caller.
    T* release() noexcept { return std::exchange(object_, nullptr); }
    [[nodiscard]] T* get() const noexcept { return object_; }
    T* operator->() const noexcept { return object_; }
    T& operator*() const noexcept { return *object_; }
    explicit operator bool() const noexcept { return object_ != nullptr; }

private:
    T* object_ = nullptr;
};

}  // namespace usersmc
