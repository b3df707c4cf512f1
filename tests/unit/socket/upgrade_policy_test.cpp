#include "core/socket/upgrade_policy.hpp"

#include <catch2/catch.hpp>

using namespace usersmc;

namespace {

/// Small calls, at most 100,000.
int calls_until_check(upgrade_policy& policy) {
    int calls = 0;
    for (; !policy.is_check_due() && calls < 100'000; ++calls) policy.count_call(1);
    return calls;
}

}  // namespace

TEST_CASE("a connection proves busy by calls or by bytes") {
    upgrade_policy policy;
    const auto [calls, size] = GENERATE(table<int, std::size_t>({{32, 1}, {8, 3 * 4096}, {1, 31 * 4096}}));
    for (int call = 0; call < calls; ++call) {
        CHECK_FALSE(policy.has_proved_busy());
        policy.count_call(size);
    }
    CHECK(policy.has_proved_busy());
}

TEST_CASE("checks grow apart without end, unless the peer is known and has not declined") {
    upgrade_policy policy;
    const bool is_known = GENERATE(false, true);
    const bool has_declined = GENERATE(false, true);
    if (is_known) policy.met_peer();
    if (has_declined) policy.declined();
    for (int gap = has_declined ? 32 : 4, total = 0; gap <= 1024; gap = total += gap) {
        policy.postpone_check(false, false);
        CHECK(calls_until_check(policy) == (is_known && !has_declined ? std::min(gap, 256) : gap));
    }
}

TEST_CASE("a joined connection goes on checking only while something hinders its lanes") {
    upgrade_policy policy;
    policy.count_call(std::size_t{1} << 30);
    policy.postpone_check(true, true);
    CHECK(calls_until_check(policy) == 256);
    policy.count_blind_watcher(+1);
    policy.postpone_check(true, false);
    CHECK(calls_until_check(policy) == 256);
    policy.count_blind_watcher(-1);
    policy.postpone_check(true, false);
    CHECK(calls_until_check(policy) == 100'000);
}
