#pragma once

namespace usersmc {

/// A global that is never destroyed: other threads, and other libraries' destructors, call us during exit.
template <class T>
class immortal {
public:
    constexpr immortal() noexcept : value_{} {}
    ~immortal() {}  // NOLINT(modernize-use-equals-default): the default one would be deleted.
    constexpr T& operator*() noexcept { return value_; }
    constexpr T* operator->() noexcept { return &value_; }

private:
    union {
        T value_;
    };
};

}  // namespace usersmc
