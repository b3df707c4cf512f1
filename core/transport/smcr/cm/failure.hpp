#pragma once
#include "core/diag/rate_limiter.hpp"
#include "core/diag/reason.hpp"
#include "core/transport/smcr/cm/driver.hpp"

namespace usersmc::cm {

enum class step : std::uint8_t { listen, resolve_address, resolve_route, connect, accept, established };

/// Why a listener turns a request down: the one byte of its rejection's private data.
enum class refusal : std::uint8_t { no_live_token = 1, no_return_path, local_failure };

struct failure {
    step at = step::listen;
    diag::reason why = diag::reason::none;
    /// As in event::status.
    int status = 0;
    std::string cause;
    binding where;
    net_cookie net = 0;

    /// For a fallback's detail.
    [[nodiscard]] std::string detail() const;
};

/// The reason for a call that fails, or time that runs out, during a step.
diag::reason reason_for(step at, int status) noexcept;
/// Fills in `why`, `status` and `cause`. Nothing for an event that reports no failure.
std::optional<failure> failure_in(const event& news, step at);
std::string_view in_words(refusal why) noexcept;

/// Writes a handful of lines however many failures there are, and loses count of none.
class failure_log {
public:
    using writer = void (*)(const failure& what, std::uint64_t dropped);
    static constexpr std::uint32_t burst = 5;
    static constexpr duration period = 10s;

    explicit failure_log(writer write = write_line) noexcept : write_{write} {}
    void report(const failure& what, instant now);
    /// Once the limit allows, writes the last failure that was dropped, with the count of the others.
    void flush(instant now);
    [[nodiscard]] instant deadline() const noexcept { return held_ ? flush_at_ : never; }

private:
    static void write_line(const failure& what, std::uint64_t dropped);
    writer write_;
    diag::rate_limiter limit_{burst, period};
    std::optional<failure> held_;
    instant flush_at_;
};

}  // namespace usersmc::cm
