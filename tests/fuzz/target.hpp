#pragma once
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

namespace usersmc::fuzz {

using bytes = std::vector<std::byte>;
using input = std::span<const std::byte>;

/// Defining one adds it to the fuzzer.
struct target {
    target(std::string_view target_name, void (*runner)(input), std::vector<bytes> (*seeder)());

    std::string_view name;
    void (*run)(input);
    /// Good inputs, from our own encoders.
    std::vector<bytes> (*seeds)();
};

/// A broken invariant is a finding, like a crash.
inline void expect(bool holds) {
    if (!holds) std::abort();
}

inline std::string_view as_text(input data) {
    return {reinterpret_cast<const char*>(data.data()), data.size()};
}

inline bytes as_seed(input data) {
    return {data.begin(), data.end()};
}

inline bytes as_seed(std::string_view text) {
    return as_seed(std::as_bytes(std::span{text}));
}

/// Removes and returns the first byte, or 0 at the end.
inline unsigned take_byte(input& data) {
    if (data.empty()) return 0;
    const auto first = std::to_integer<unsigned>(data.front());
    data = data.subspan(1);
    return first;
}

}  // namespace usersmc::fuzz
