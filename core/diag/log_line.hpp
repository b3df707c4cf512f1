#pragma once
#include <concepts>
#include <cstdint>
#include <ctime>
#include <string_view>

#include "base/fixed_text.hpp"
#include "core/config/settings.hpp"

namespace usersmc::diag {

/// Builds one line of logfmt or JSON. It is well formed whatever it is given: a long value is cut short.
class log_line {
public:
    explicit log_line(std::string_view event, config::log_format format = config::current().format) noexcept;

    /// Keys are short literals that need no escaping.
    log_line& text(std::string_view key, std::string_view value) noexcept;
    /// Like `text`, but in quotes even where logfmt needs none.
    log_line& quoted(std::string_view key, std::string_view value) noexcept;
    log_line& number(std::string_view key, std::uint64_t value) noexcept;
    /// Adds the time and the newline. Call it once.
    std::string_view finish(const timespec& wall_time) noexcept;

private:
    /// Below PIPE_BUF, so that lines of several processes never mix.
    static constexpr std::size_t capacity = 1023;
    bool begin_field(std::string_view key) noexcept;

    fixed_text<capacity> line_;
    bool json_;
};

}  // namespace usersmc::diag
