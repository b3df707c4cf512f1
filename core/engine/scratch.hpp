#pragma once
#include <array>
#include <memory>
#include <new>
#include <span>

namespace usersmc {

/// An array for the length of one call: on the stack if it is short. Empty if there is no memory.
template <class T, std::size_t OnStack>
class scratch {
public:
    explicit scratch(std::size_t count) noexcept {
        if (count > OnStack) heap_.reset(new (std::nothrow) T[count]);
        if (count <= OnStack || heap_) items_ = {heap_ ? heap_.get() : stack_.data(), count};
    }
    [[nodiscard]] std::span<T> items() const noexcept { return items_; }

private:
    std::array<T, OnStack> stack_;
    std::unique_ptr<T[]> heap_;
    std::span<T> items_;
};

}  // namespace usersmc
