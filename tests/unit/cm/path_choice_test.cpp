#include "core/transport/smcr/cm/path_choice.hpp"

#include <catch2/catch.hpp>
#include <random>

#include "tests/unit/cm/path_records.hpp"

using namespace usersmc;
using namespace usersmc::testing;

namespace {

std::string outcome(std::span<const std::byte> bytes) {
    const cm::path_outcome made = cm::choose_path(bytes);
    return made.choice ? to_text(*made.choice) : made.problem;
}

/// The same in every order.
std::string outcome(std::vector<ibv_path_data> records) {
    const auto by_flags = [](const ibv_path_data& a, const ibv_path_data& b) { return a.flags < b.flags; };
    std::sort(records.begin(), records.end(), by_flags);
    std::string first = outcome(as_route(records));
    while (std::next_permutation(records.begin(), records.end(), by_flags))
        CHECK(outcome(as_route(records)) == first);
    return first;
}

}  // namespace

TEST_CASE("one, two and three records of a routed path, in any order") {
    CHECK(outcome({gmp}) == "slid=12 dlid=40 out=40 in=src");
    CHECK(outcome({gmp, outbound}) == "slid=12 dlid=40 out=41 in=src");
    CHECK(outcome({gmp, inbound}) == "slid=12 dlid=40 out=40 in=13");
    CHECK(outcome({gmp, outbound, inbound}) == "slid=12 dlid=40 out=41 in=13");
}

TEST_CASE("the alternate path's records are not the primary's") {
    const auto spare = record(IBV_PATH_FLAG_ALTERNATE | IBV_PATH_FLAG_GMP, 90);
    const auto spare_out = record(IBV_PATH_FLAG_ALTERNATE | IBV_PATH_FLAG_OUTBOUND, 91);
    CHECK(outcome({gmp, spare, spare_out, inbound}) == "slid=12 dlid=40 out=40 in=13 alt=2");
    CHECK(outcome({spare, outbound}) == "the primary path has no GMP record");
}

TEST_CASE("within a subnet, or with a permissive LID, the responder answers to the source") {
    CHECK(outcome({record(gmp.flags, 40, 1), outbound, inbound}) == "slid=12 dlid=40 out=41 in=src");
    CHECK(outcome({gmp, record(outbound.flags, 0xffff), record(inbound.flags, 0xffff)}) ==
          "slid=12 dlid=40 out=40 in=src");
    CHECK(cm::responder_destination(13, 77, true) == 13);
    CHECK(cm::responder_destination(13, 77, false) == 77);
    CHECK(cm::responder_destination(0, 77, true) == 77);
    CHECK(cm::responder_destination(0xffff, 77, true) == 77);
    CHECK_FALSE(cm::responder_destination(0, 0xffff, true));
}

TEST_CASE("the GMP record gets exactly the flags that the kernel takes") {
    const auto made =
        cm::choose_path(as_route({record(IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_GMP, 40), inbound}));
    CHECK(made.choice.value().management.flags == 0x2b);
    CHECK(be16toh(made.choice.value().management.path.dlid) == 40);
}

TEST_CASE("duplicate, unflagged and truncated records are refused with a reason") {
    CHECK(outcome(as_route({gmp, inbound, gmp})) == "path record 3 is a duplicate GMP record");
    CHECK(outcome(as_route({outbound, outbound, gmp})) == "path record 2 is a duplicate outbound record");
    CHECK(outcome(as_route({gmp, record(0, 41)})) ==
          "path record 2 is not flagged as either primary or alternate");
    CHECK(outcome(as_route({record(IBV_PATH_FLAG_PRIMARY, 41)})) ==
          "path record 1 is not flagged as one of GMP, outbound and inbound");
    CHECK(outcome({record(gmp.flags, 0xffff)}) == "the GMP record lacks a unicast LID");
    const std::vector<std::byte> two = as_route({gmp, outbound});
    for (std::size_t size = sizeof gmp + 1; size < two.size(); ++size) {
        CHECK(outcome(std::vector(two.begin(), two.begin() + static_cast<long>(size))) ==
              "path record 2 is truncated");
    }
}

TEST_CASE("arbitrary records give a reason or unicast LIDs") {
    std::mt19937 random{6};  // NOLINT(cert-msc51-cpp,cert-msc32-c)
    int chosen = 0;
    for (int round = 0; round < 5000; ++round) {
        std::vector<ibv_path_data> records(random() % 4);
        for (ibv_path_data& each : records) each = record(random() % 64, random(), random() % 3);
        const cm::path_outcome made = cm::choose_path(as_route(records));
        REQUIRE(made.problem.empty() == made.choice.has_value());
        if (!made.choice) continue;
        ++chosen;
        REQUIRE(cm::is_unicast(made.choice->outbound));
        REQUIRE((made.choice->inbound == 0 || cm::is_unicast(made.choice->inbound)));
    }
    CHECK(chosen > 100);
}
