#include <arpa/inet.h>

#include <catch2/catch.hpp>
#include <filesystem>
#include <memory>

#include "core/config/options.hpp"
#include "core/config/ueid.hpp"

using namespace usersmc;
using namespace usersmc::config;

namespace {

struct reading {
    settings values;
    /// `NAME:wrong part;` for each refused variable.
    std::string refused;
};

std::unique_ptr<reading> read(const std::vector<std::string>& variables) {
    std::vector<const char*> environment(variables.size() + 1);
    std::ranges::transform(variables, environment.begin(), &std::string::c_str);
    auto result = std::make_unique<reading>();
    complaints refused;
    read_environment(environment.data(), result->values, refused);
    for (const auto& [about, wrong_part] : refused) {
        if (about != nullptr) result->refused += std::string{about->name} + ':' + wrong_part.c_str() + ';';
    }
    return result;
}

endpoint end_at(const char* address, std::uint16_t port) {
    endpoint result{.port = port};
    if (in_addr v4{}; inet_pton(AF_INET, address, &v4) == 1) return {ip_address::from(v4), port};
    REQUIRE(inet_pton(AF_INET6, address, result.address.bytes.data()) == 1);
    return result;
}

bool matches(const char* text, const char* address, std::uint16_t port = 80) {
    const auto parsed = rule::parse(text);
    INFO(text);
    REQUIRE(parsed);
    return parsed->matches(end_at(address, port));
}

}  // namespace

TEST_CASE("unset and empty variables give the documented defaults") {
    const auto [values, refused] = *read({"SMC_LOG=", "SMC_SWITCH=  ", "SMC_LOGX=debug", "SMC_STRICT"});
    CHECK(refused.empty());
    CHECK(values.log == log_level::error);
    CHECK(values.format == log_format::text);
    CHECK(values.switching == switch_policy::automatic);
    CHECK(values.receive_ring == 131072);
    CHECK(values.send_ring == 131072);
    CHECK(values.memory_cap == std::uint64_t{8} << 30);
    CHECK(values.run_directory.size() == 0);
    CHECK_FALSE((values.strict || values.kernel_peers));
}

TEST_CASE("words ignore case and surrounding blanks") {
    const auto [values, refused] = *read({"SMC_LOG= Info\r\n", "SMC_LOG_FORMAT=JSON", "SMC_SWITCH=\tNever",
                                          "SMC_FABRIC=rdma", "SMC_RDMA_CM=ALWAYS", "SMC_STRICT= Yes "});
    CHECK(refused.empty());
    CHECK(values.log == log_level::info);
    CHECK(values.format == log_format::json);
    CHECK(values.switching == switch_policy::never);
    CHECK(values.fabric == fabric_choice::rdma);
    CHECK(values.rdma_cm == rdma_cm_policy::always);
    CHECK(values.strict);
    CHECK(read({"SMC_DEBUG=1", "SMC_LOG=off"})->values.log == log_level::debug);
    CHECK(read({"SMC_DEBUG=0", "SMC_LOG=warn"})->values.log == log_level::warn);
}

TEST_CASE("sizes are read in every usual spelling, and rings round up") {
    for (const std::string size : {"65536", "64k", "64K", "64KB", "64KiB", " 64 kib ", "65536B", "40000"}) {
        CHECK(read({"SMC_RCVBUF=" + size})->values.receive_ring == 65536);
    }
    CHECK(read({"SMC_SNDBUF=1"})->values.send_ring == 16384);
    CHECK(read({"SMC_SNDBUF=512m"})->values.send_ring == 536870912);
    CHECK(read({"SMC_MEMORY=6G"})->values.memory_cap == 6442450944);
    CHECK(read({"SMC_MEMORY=0"})->values.memory_cap == 0);
}

TEST_CASE("a bad value is named and gives way to the default") {
    for (const std::string size :
         {"0", "-1", "k", "1.5m", "64x", "64kk", "0x10", "513m", "18014398509481985k"}) {
        const auto [values, refused] = *read({"SMC_RCVBUF=" + size});
        CHECK(refused == "SMC_RCVBUF:" + size + ';');
        CHECK(values.receive_ring == 131072);
    }
    const auto [values, refused] =
        *read({"SMC_SWITCH=auto, early", "SMC_DENY=:80, nonsense ,:81", "SMC_STRICT=2"});
    CHECK(refused == "SMC_SWITCH:auto, early;SMC_DENY:nonsense;SMC_STRICT:2;");
    CHECK(values.deny.empty());
}

TEST_CASE("paths become absolute, and long ones are refused rather than cut") {
    CHECK(read({"SMC_LOG_FILE=a b.log"})->values.log_file.view() ==
          (std::filesystem::current_path() / "a b.log").native());
    const auto [values, refused] = *read({"SMC_RUNDIR=/" + std::string(1000, 'x')});
    CHECK(refused.starts_with("SMC_RUNDIR:"));
    CHECK(values.run_directory.size() == 0);
}

TEST_CASE("a rule matches by prefix, port or both, within its family") {
    CHECK(matches("192.0.2.0/25", "192.0.2.127"));
    CHECK_FALSE(matches("192.0.2.0/25", "192.0.2.128"));
    CHECK(matches("192.0.2.77/24", "::ffff:192.0.2.1"));
    CHECK_FALSE(matches("192.0.2.1", "192.0.2.0"));
    CHECK(matches(":80-90", "::1", 90));
    CHECK_FALSE(matches(":80-90", "::1", 91));
    CHECK_FALSE(matches("10.0.0.0/8:81", "10.1.1.1", 80));
    CHECK_FALSE(matches("0.0.0.0/0", "2001:db8::1"));
    CHECK_FALSE(matches("[::/0]", "192.0.2.1"));
    for (const char* text : {"[2001:DB8::/33]:80", "[2001:db8::]/33:80", "[2001:db8::]/33", "2001:db8::/33",
                             "[2001:db8::1]", "2001:db8::1", "[2001:db8::1]:1-80"}) {
        CHECK(matches(text, "2001:db8::1"));
        CHECK_FALSE(matches(text, "2001:db8:8000::1"));
    }
}

TEST_CASE("malformed rules are refused") {
    for (const char* text :
         {"80", ":", ":65536", ":90-80", ":80-", "10.0.0.0/33", "10.0.0.0/", "/8", "10.0.0", "[::1",
          "[::1]80", "[]", "[::/129]", "[::/8]/8", "example.org:80", "10.0.0.1:"}) {
        INFO(text);
        CHECK_FALSE(rule::parse(text));
    }
}

TEST_CASE("rules look at either end, and deny wins") {
    const flow ends{.local = end_at("192.0.2.2", 40000), .peer = end_at("192.0.2.1", 6379)};
    CHECK(read({})->values.allows(ends));
    CHECK(read({"SMC_ALLOW= :22 , :6379 ,"})->values.allows(ends));
    CHECK(read({"SMC_ALLOW=192.0.2.2/32"})->values.allows(ends));
    CHECK_FALSE(read({"SMC_ALLOW=192.0.2.2:6379"})->values.allows(ends));
    CHECK_FALSE(read({"SMC_ALLOW=:6379", "SMC_DENY=192.0.2.0/24"})->values.allows(ends));
    std::string too_many = "SMC_DENY=";
    for (int port = 0; port <= 256; ++port) too_many += ':' + std::to_string(port) + ',';
    CHECK(read({too_many})->refused == "SMC_DENY::256;");
}

TEST_CASE("the UEID list keeps the first four valid, distinct IDs") {
    const auto list = ueid_list::parse("A\r\n\nA\n-B\nC..D\nE.1\nF\nG\nH\n");
    REQUIRE(list.ids().size() == 4);
    CHECK(list.ids()[1].view() == "E.1");
    CHECK_FALSE(list.contains("H"));
}
