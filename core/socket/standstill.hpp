#pragma once
#include <cstdint>

#include "base/clock.hpp"

namespace usersmc {

/// Times a count that is only looked at now and then, so that whoever moves it need not read the clock.
class standstill {
public:
    /// How long the count has been seen to stay at `current`.
    duration age(std::uint64_t current, instant now) noexcept {
        if (current != count_ || since_ == never) {
            count_ = current;
            since_ = now;
        }
        return now - since_;
    }

private:
    std::uint64_t count_ = 0;
    instant since_ = never;
};

}  // namespace usersmc
