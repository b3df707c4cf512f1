#include "core/negotiate/messages.hpp"

#include <catch2/catch.hpp>
#include <string>

using namespace usersmc;

namespace {

std::vector<std::byte> from_hex(const std::string& text) {
    std::vector<std::byte> bytes;
    for (std::size_t i = 0; i < text.size(); i += 2)
        bytes.push_back(static_cast<std::byte>(std::stoi(text.substr(i, 2), nullptr, 16)));
    return bytes;
}

message::subject sample_subject() {
    return {{{ip_address::from(in_addr{htonl(0xc0000202)}), 40112},
             {ip_address::from(in_addr{htonl(0xc0000201)}), 80}},
            7,
            4097,
            4098};
}

const std::string subject_hex =
    "00000000000000000000ffffc0000202b09c00000000000000000000ffffc00002015000"
    "0700000001100000000000000210000000000000";

/// Version 2 as it was first released. A later release must read these, or change the version.
const std::vector<std::pair<message::body, std::string>> recorded{
    {message::hello{0x123456}, "0200000056341200"},
    {message::invite{sample_subject()}, "02000100" + subject_hex},
    {message::challenge{sample_subject(), 1}, "02000200" + subject_hex + "0100000000000000"},
    {message::nonce_port{4097, 7, 5000, 1}, "0200030001100000000000000700000088130100"},
    {message::nonce_echo{0x0102030405060708, 4097, 7},
     "02000400080706050403020101100000000000000700000000000000"},
    {message::absent{sample_subject(), 1}, "02000500" + subject_hex + "0100000000000000"},
    {shm::note{shm::note::kind::rings, shm::role::client, 0, 9, 2, 131072, 0},
     "02000600040100000900000002000000000002000000000000000000"},
    {message::clc_envelope{
         {sample_subject(), 1, 0, {0x0807060504030201, message::claim::basis::clock, {1, 2, 3}}},
         clc::decline{.protocol = clc::version::v1, .code = 0x03030000}},
     "02000700" + subject_hex + "010000001c000000" + "010203040506070802000000010000000200000003000000" +
         "e2d4c3d904001c1000000000000000000303000000000000e2d4c3d9"},
};

}  // namespace

TEST_CASE("session messages keep their recorded form, and may grow at the end") {
    for (const auto& [body, hex] : recorded) {
        CAPTURE(hex);
        std::vector<std::byte> bytes = from_hex(hex);
        CHECK(message::encode(body) == bytes);
        bytes.resize(bytes.size() + 24, std::byte{0x5a});
        CHECK(message::encode(std::get<message::body>(message::decode(bytes))) == from_hex(hex));
    }
}

TEST_CASE("a cut message is malformed, and another version or type is told apart from that") {
    for (const auto& [body, hex] : recorded) {
        const std::vector<std::byte> bytes = from_hex(hex);
        for (std::size_t size = 0; size < bytes.size(); ++size) {
            REQUIRE(std::get<message::fault>(message::decode(std::span{bytes}.first(size))) ==
                    message::fault::malformed);
        }
    }
    CHECK(std::get<message::fault>(message::decode(from_hex("0100000056341200"))) ==
          message::fault::other_version);
    CHECK(std::get<message::fault>(message::decode(from_hex("0200630056341200"))) ==
          message::fault::unknown_type);
}

TEST_CASE("a group's shared memory keeps its recorded layout") {
    using words = lane_words<>;
    CHECK(std::vector{offsetof(words, produced), offsetof(words, phase), offsetof(words, reader_bells),
                      offsetof(words, tcp_start), offsetof(words, origin), offsetof(words, wants_ack),
                      offsetof(words, run_start), offsetof(words, run_stamp), offsetof(words, earlier_stamp),
                      offsetof(words, consumed), offsetof(words, writer_bells), offsetof(words, wake_at),
                      offsetof(words, tcp_received), offsetof(words, repeats_due),
                      offsetof(words, refusal)} ==
          std::vector<std::size_t>{0, 8, 16, 24, 32, 36, 40, 48, 56, 64, 72, 80, 88, 96, 104});
    CHECK(offsetof(shm::slot, ends) == 256);
    CHECK(sizeof(shm::slot) == 320);
    CHECK(offsetof(shm::group_end, attention) == 576);
    CHECK(offsetof(shm::group_end, known_bells) == 1152);
    CHECK(offsetof(shm::group_memory, slots) == 2432);
}
