#include "core/diag/log_line.hpp"

#include <chrono>

#include "core/diag/escape.hpp"

namespace usersmc::diag {
namespace {

/// Room that fields leave for a number, closing quotes and the time.
constexpr std::size_t reserve = 96;

bool needs_quotes(std::string_view value) noexcept {
    return value.empty() || std::any_of(value.begin(), value.end(), [](unsigned char letter) {
               return letter <= ' ' || letter > '~' || letter == '"' || letter == '\\' || letter == '=';
           });
}

fixed_text<31> utc_text(const timespec& time) noexcept {
    namespace chrono = std::chrono;
    const chrono::sys_seconds moment{chrono::seconds{time.tv_sec}};
    const auto midnight = chrono::floor<chrono::days>(moment);
    const chrono::year_month_day date{midnight};
    const chrono::hh_mm_ss clock{moment - midnight};
    fixed_text<31> text;
    const auto add = [&](char before, long value, long modulus) {
        text << before << fixed_text<7>::of(modulus + value).view().substr(1);
    };
    text << static_cast<int>(date.year());
    add('-', static_cast<unsigned>(date.month()), 100);
    add('-', static_cast<unsigned>(date.day()), 100);
    add('T', clock.hours().count(), 100);
    add(':', clock.minutes().count(), 100);
    add(':', clock.seconds().count(), 100);
    add('.', time.tv_nsec / 1000, 1'000'000);
    return text << 'Z';
}

}  // namespace

log_line::log_line(std::string_view event, config::log_format format) noexcept
    : json_{format == config::log_format::json} {
    text("event", event);
}

bool log_line::begin_field(std::string_view key) noexcept {
    if (line_.size() + key.size() + reserve > capacity) return false;
    if (json_) {
        line_ << (line_.size() == 0 ? "{\"" : ",\"") << key << "\":";
    } else {
        line_ << (line_.size() == 0 ? "" : " ") << key << '=';
    }
    return true;
}

log_line& log_line::text(std::string_view key, std::string_view value) noexcept {
    if (json_ || needs_quotes(value) || line_.size() + key.size() + value.size() + reserve > capacity) {
        return quoted(key, value);
    }
    if (begin_field(key)) line_ << value;
    return *this;
}

log_line& log_line::quoted(std::string_view key, std::string_view value) noexcept {
    if (!begin_field(key)) return *this;
    line_ << '"';
    while (!value.empty() && line_.size() + reserve < capacity) line_ << take_escaped(value);
    line_ << '"';
    return *this;
}

log_line& log_line::number(std::string_view key, std::uint64_t value) noexcept {
    if (begin_field(key)) line_ << value;
    return *this;
}

std::string_view log_line::finish(const timespec& wall_time) noexcept {
    line_ << (json_ ? R"(,"time":")" : " time=") << utc_text(wall_time) << (json_ ? "\"}\n" : "\n");
    return line_.view();
}

}  // namespace usersmc::diag
