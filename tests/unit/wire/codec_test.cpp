#include <catch2/catch.hpp>

#include "tests/unit/wire/samples.hpp"

using namespace usersmc;
using samples::bytes;
using samples::encoded;
using wire::version;

namespace {

bytes with(bytes message, std::size_t at, unsigned value) {
    message.at(at) = static_cast<std::byte>(value);
    return message;
}

/// Adds or removes bytes before the trailer, and says so in the header.
bytes resized(bytes message, std::size_t length) {
    const bytes trailer{message.end() - 4, message.end()};
    message.resize(message.size() - 4);
    message.resize(length - 4);
    message.insert(message.end(), trailer.begin(), trailer.end());
    return with(with(message, 5, length >> 8), 6, length);
}

template <class Decode>
bool refuses_every_prefix(const bytes& whole, Decode decode) {
    for (std::size_t length = 0; length < whole.size(); ++length) {
        if (decode(bytes{whole.begin(), whole.begin() + static_cast<long>(length)})) return false;
    }
    return true;
}

}  // namespace

TEST_CASE("every shape of message decodes to what was encoded, and never when cut short") {
    for (const auto& message : samples::clc_messages()) {
        CHECK((clc::decode(encoded(message)) == message));
        CHECK(clc::message_length(std::span<const std::byte>{encoded(message)}.first(8)) ==
              encoded(message).size());
        CHECK(refuses_every_prefix(encoded(message), clc::decode));
    }
    for (const auto& message : samples::llc_messages()) {
        CHECK((llc::decode(encoded(message)) == message));
        CHECK(refuses_every_prefix(encoded(message), llc::decode));
    }
    CHECK((cdc::decode(encoded(samples::cdc_message())) == samples::cdc_message()));
    CHECK(refuses_every_prefix(encoded(samples::cdc_message()), cdc::decode));
}

TEST_CASE("a CLC message that is framed well but shorter than its parts is refused") {
    for (const auto& message : samples::clc_messages()) {
        const bytes whole = encoded(message);
        std::size_t accepted = 0;
        for (std::size_t length = 12; length < whole.size(); ++length) {
            accepted += clc::decode(resized(whole, length)).has_value();
        }
        CHECK(accepted == 0);
    }
}

TEST_CASE("a CLC message may be longer than its parts only for another release") {
    clc::smcr_accept accept{{.first_contact = true}};
    CHECK(!clc::decode(resized(encoded(accept), 176)));
    CHECK(!clc::decode(resized(encoded(clc::decline{version::v1}), 44)));
    for (const std::uint8_t release : {0, 2}) {
        accept.extension.release = release;
        CHECK((clc::decode(resized(encoded(accept), 176)) == clc::message{accept}));
    }
}

TEST_CASE("a bad CLC header or trailer is refused") {
    const bytes good = encoded(clc::smcr_accept{});
    CHECK(!clc::message_length(with(good, 0, 'G')));
    CHECK(!clc::message_length(with(good, 4, 0)));
    CHECK(!clc::message_length(with(good, 4, 5)));
    CHECK(!clc::message_length(with(good, 6, 27)));
    CHECK(clc::message_length(resized(good, clc::max_size)) == clc::max_size);
    CHECK(!clc::message_length(resized(good, clc::max_size + 1)));
    CHECK(!clc::decode(with(good, 7, 0x00)));  // Version 0.
    CHECK(!clc::decode(with(good, 7, 0x30)));
    CHECK(!clc::decode(with(good, 7, 0x22)));  // Neither mode.
    CHECK(!clc::decode(with(good, good.size() - 1, 0)));
    CHECK(clc::may_begin_message(std::span{good}.first(2)));
    CHECK(!clc::may_begin_message(bytes{std::byte{0xe2}, std::byte{0x82}}));
}

TEST_CASE("a Proposal's counts and gaps are checked") {
    const bytes good = encoded(clc::proposal{.v1_modes = clc::offer::smcr, .v2_modes = clc::offer::smcr});
    REQUIRE(clc::decode(good));
    CHECK(!clc::decode(with(good, 38, 0xff)));  // Prefixes beyond the end.
    CHECK(!clc::decode(with(good, 51, 0)));     // The v2 extension inside the fixed part.
    CHECK(!clc::decode(resized(with(good, 88, 9), good.size() + 9 * 32)));
    CHECK(clc::decode(resized(with(good, 88, 8), good.size() + 8 * 32)));
}

TEST_CASE("v2 LLC lengths and counts are read in either byte order") {
    llc::add_link add{.rkeys = {{1, 2, 3}}};
    bytes message = encoded({version::v2, add});
    CHECK(message[1] == std::byte{88});
    CHECK(message[70] == std::byte{1});
    std::swap(message[1], message[2]);
    std::swap(message[70], message[71]);
    CHECK((llc::decode(message) == llc::decoded{version::v2, add}));
    CHECK(!llc::decode(with(message, 71, 2)));
    CHECK(!llc::decode(with(message, 2, 44)));
}

TEST_CASE("a big-endian peer is known by its CONFIRM LINK, and is written to in its own order") {
    const auto written = [](const llc::message& message, version protocol, std::endian order) {
        bytes out(llc::max_size);
        out.resize(llc::encode(message, protocol, out, order));
        return out;
    };
    for (const std::endian order : {std::endian::little, std::endian::big})
        CHECK(llc::order_of_confirm_link(written(llc::confirm_link{}, version::v2, order)) == order);

    const llc::add_link add{.rkeys = {{1, 2, 3}}};
    const bytes message = written(add, version::v2, std::endian::big);
    CHECK(bytes{message[1], message[2], message[70], message[71]} ==
          bytes{std::byte{0}, std::byte{88}, std::byte{0}, std::byte{1}});
    CHECK(written(add, version::v1, std::endian::big) == written(add, version::v1, std::endian::little));
}

TEST_CASE("LLC messages exist only in their versions and sizes") {
    CHECK(encoded({version::v1, llc::request_add_link{}}).empty());
    CHECK(encoded({version::v2, llc::add_link_continuation{}}).empty());
    CHECK(encoded({version::v1, llc::delete_rkey{.rkeys = {1, 2, 3, 4, 5, 6, 7, 8, 9}}}).empty());
    bytes small(43);
    CHECK(llc::encode(llc::test_link{}, version::v1, small) == 0);

    const bytes good = encoded({version::v1, llc::delete_rkey{}});
    CHECK(!llc::decode(with(good, 1, 43)));
    CHECK(!llc::decode(with(good, 4, 9)));
    CHECK(!llc::decode(encoded(samples::cdc_message())));
    CHECK(!cdc::decode(good));
    CHECK(std::get<llc::unknown>(llc::decode(with(good, 0, 0x85)).value().body).is_optional());
    CHECK(!std::get<llc::unknown>(llc::decode(with(good, 0, 0x0f)).value().body).is_optional());
}

TEST_CASE("cursors measure up to one ring, across both kinds of wrap") {
    constexpr std::uint32_t ring = 16384;
    for (const std::uint64_t start : {0ULL, 1ULL, ring - 1ULL, 65536ULL * ring - 5}) {
        const cdc::cursor from = cdc::cursor_at(start, ring);
        for (const std::uint32_t step : {0U, 1U, ring - 1, ring}) {
            CHECK(cdc::distance(from, cdc::cursor_at(start + step, ring), ring) == step);
        }
        CHECK(!cdc::distance(from, cdc::cursor_at(start + ring + 1, ring), ring));
        CHECK(!cdc::distance(cdc::cursor_at(start + 1, ring), from, ring));
    }
    CHECK(!cdc::distance({}, {0, ring}, ring));
    CHECK(cdc::is_newer(0, 65535));
    CHECK(!cdc::is_newer(65535, 0));
    CHECK(!cdc::is_newer(7, 7));
}

TEST_CASE("size codes round up") {
    CHECK(clc::size_code_for(0) == 0);
    CHECK(clc::size_code_for(65536) == 2);
    CHECK(clc::size_code_for(65537) == 3);
    CHECK(clc::buffer_size(clc::size_code_for(SIZE_MAX)) == 512 << 20);
}
