#include <catch2/catch.hpp>

#include "core/diag/log_line.hpp"
#include "core/diag/rate_limiter.hpp"

using namespace usersmc;
using config::log_format;
using diag::log_line;

namespace {

constexpr timespec leap_day{.tv_sec = 1709164805, .tv_nsec = 42'000};

std::string logfmt_value(std::string_view text) {
    const std::string line{log_line{"e", log_format::text}.text("v", text).finish(leap_day)};
    const std::size_t start = line.find("v=") + 2;
    return line.substr(start, line.rfind(" time=") - start);
}

}  // namespace

TEST_CASE("a line has the same fields in both formats") {
    const auto line = [](log_format format) {
        return std::string{log_line{"close", format}
                               .number("net", 7)
                               .text("peer", "[::1]:80")
                               .quoted("detail", "x")
                               .finish(leap_day)};
    };
    CHECK(line(log_format::text) ==
          "event=close net=7 peer=[::1]:80 detail=\"x\" time=2024-02-29T00:00:05.000042Z\n");
    CHECK(line(log_format::json) ==
          R"({"event":"close","net":7,"peer":"[::1]:80","detail":"x","time":"2024-02-29T00:00:05.000042Z"})"
          "\n");
}

TEST_CASE("other people's text stays one value") {
    CHECK(logfmt_value("") == R"("")");
    CHECK(logfmt_value("a=b") == R"("a=b")");
    CHECK(logfmt_value("a\" b\\\nevent=x") == R"("a\" b\\\nevent=x")");
    CHECK(logfmt_value("\x1b[2J\xc2\x9b") == R"("\u001b[2J\u009b")");
    CHECK(logfmt_value("caf\xc3\xa9") == "\"caf\xc3\xa9\"");
    // A lone byte, an overlong form and a cut-off sequence.
    CHECK(logfmt_value("\xff\xc0\x8a\xe2\x82") == R"("\ufffd\ufffd\ufffd\ufffd\ufffd")");
}

TEST_CASE("an overlong line is cut inside a value and stays whole") {
    for (std::size_t length = 140; length < 170; ++length) {
        log_line line{"e", log_format::json};
        line.quoted("first", std::string(length, '\1'))
            .number("second", UINT64_MAX)
            .text("third", std::string(99, 'x'));
        const std::string text{line.finish(leap_day)};
        CHECK(text.ends_with(R"(,"time":"2024-02-29T00:00:05.000042Z"})"
                             "\n"));
        CHECK(std::ranges::count(text, '"') % 2 == 0);
        CHECK(text.find("\\u0001\"") != std::string::npos);
    }
}

TEST_CASE("a rate limiter admits a burst in each period, and reports the rest") {
    diag::rate_limiter limit{2, 1s};
    const instant start = instant{} + 1h;
    CHECK(limit.admit(start) == 0U);
    CHECK(limit.admit(start) == 0U);
    for (int i = 0; i < 3; ++i) CHECK_FALSE(limit.admit(start + 999ms));
    CHECK(limit.admit(start + 1s) == 3U);
    CHECK(limit.admit(start + 1s) == 0U);
}
