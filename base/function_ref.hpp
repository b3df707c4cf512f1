#pragma once
#include <type_traits>

namespace usersmc {

template <class Signature>
class function_ref;

/// Borrows a callable, for the length of one call.
template <class Result, class... Args>
class function_ref<Result(Args...)> {
public:
    template <class Callable, class = std::enable_if_t<!std::is_same_v<Callable, function_ref>>>
    function_ref(const Callable& callable) noexcept  // NOLINT(google-explicit-constructor)
        : callable_{&callable}, call_{[](const void* target, Args... args) -> Result {
              return (*static_cast<const Callable*>(target))(args...);
          }} {}

    Result operator()(Args... args) const { return call_(callable_, args...); }

private:
    const void* callable_;
    Result (*call_)(const void*, Args...);
};

}  // namespace usersmc
