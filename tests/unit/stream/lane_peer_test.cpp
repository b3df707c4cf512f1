// Real atomics: a peer that lies, and a peer on another thread.
#include <catch2/catch.hpp>
#include <thread>
#include <vector>

#include "core/stream/lane_reader.hpp"
#include "core/stream/lane_writer.hpp"
#include "tests/unit/link/fake_tcp.hpp"

using namespace usersmc;

namespace {

struct lane_end {
    testing::slow_socket socket;
    int breaches = 0;
    int error = 0;
    bool is_in_order = true;

    tcp_port& tcp() { return socket; }
    void wake_peer(std::uint64_t /*bells*/) {}
    void took_back(diag::take_back_cause /*cause*/, std::size_t /*count*/) {}
    static bool peer_died() { return false; }
    void ring_released() {}
    void breached() { ++breaches; }
    bool confirm_order() const { return is_in_order; }
    void lost_order() { is_in_order = false; }
    void keep_error(int kept) { error = kept; }
};

struct open_lane {
    open_lane() {
        sending.socket.peer = &receiving.socket;
        receiving.socket.peer = &sending.socket;
        reader.offer(0, ring);
        REQUIRE(writer.open(writer.offer(), ring, ring.size()));
        REQUIRE(reader.look().first == lane_state::open);
    }
    transfer send(std::span<std::byte> bytes) {
        const iovec part{bytes.data(), bytes.size()};
        io_cursor from{&part, bytes.size()};
        return writer.send(from);
    }
    transfer receive(std::span<std::byte> bytes) {
        const iovec part{bytes.data(), bytes.size()};
        io_cursor into{&part, bytes.size()};
        return reader.receive(into, false);
    }

    lane_words<> words{};
    std::vector<std::byte> ring = std::vector<std::byte>(1024);
    lane_end sending;
    lane_end receiving;
    lane_writer<lane_end> writer{sending, words};
    lane_reader<lane_end> reader{receiving, words};
};

}  // namespace

TEST_CASE("a writer's cursor may fill the ring, and no more") {
    open_lane lane;
    std::vector<std::byte> bytes(4096);
    const std::uint64_t claimed = GENERATE(as<std::uint64_t>{}, 1024, 1025, UINT64_MAX);
    lane.words.produced = claimed;
    const transfer got = lane.receive(bytes);
    CHECK(lane.receiving.breaches == (claimed == 1024 ? 0 : 1));
    CHECK(got.count == (claimed == 1024 ? 1024 : 0));
    CHECK(lane.reader.is_closed() == (claimed != 1024));
}

TEST_CASE("a writer's cursor may not go back, nor its phase") {
    open_lane lane;
    std::vector<std::byte> bytes(100);
    lane.send(bytes);
    lane.receive(bytes);
    SECTION("cursor") {
        lane.words.produced = 99;
    }
    SECTION("phase") {
        lane.words.phase = GENERATE(lane_phase::closed, lane_phase::offer_of(7), std::uint64_t{77});
    }
    CHECK(lane.receive(bytes).result == transfer::outcome::use_tcp);
    CHECK(lane.receiving.breaches == 1);
}

TEST_CASE("a reader's cursor may not pass the writer's") {
    open_lane lane;
    std::vector<std::byte> bytes(100);
    lane.send(bytes);
    lane.words.consumed = GENERATE(std::uint64_t{101}, lane_words<>::frozen);
    lane.writer.take_back(diag::take_back_cause::close);
    CHECK(lane.sending.breaches == 1);
    CHECK(lane.sending.socket.unsent() == 0);
    CHECK_FALSE(lane.writer.is_open());
}

TEST_CASE("the ring makes up for the bytes of a take-back that a reset cut short") {
    open_lane lane;
    std::vector<std::byte> sent(600);
    for (std::size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<std::byte>(i % 251);
    lane.send(sent);
    lane.writer.take_back(diag::take_back_cause::close);
    lane.sending.socket.deliver(GENERATE(0, 1, 599, 600));
    lane.sending.socket.abort();
    lane.sending.socket.deliver(0);
    std::vector<std::byte> received(sent.size());
    for (std::size_t at = 0; at < received.size();) {
        const std::span<std::byte> rest = std::span{received}.subspan(at);
        transfer got = lane.receive(rest);
        const iovec part{rest.data(), rest.size()};
        io_cursor into{&part, rest.size()};
        if (got.result == transfer::outcome::use_tcp) got.count = lane.receiving.socket.receive(into, false);
        REQUIRE(static_cast<long>(got.count) > 0);
        at += got.count;
    }
    CHECK(received == sent);
}

TEST_CASE("bytes that went round an open lane are never delivered") {
    open_lane lane;
    std::vector<std::byte> bytes(10);
    const iovec part{bytes.data(), bytes.size()};
    lane.sending.socket.flush({&part, bytes.size()});
    lane.sending.socket.deliver(bytes.size());
    SECTION("the writer notices") {
        lane.sending.is_in_order = false;
        lane.writer.take_back(diag::take_back_cause::idle);
        CHECK(lane.sending.socket.is_reset());
    }
    SECTION("the reader notices") {
        lane.reader.withdraw();
    }
    CHECK(lane.receive(bytes).count == 0);
    CHECK_FALSE(lane.receiving.is_in_order);
}

TEST_CASE("two threads move a stream through a small ring") {
    constexpr std::size_t total = 300'000;
    open_lane lane;
    std::vector<std::byte> sent(total);
    for (std::size_t i = 0; i < total; ++i) sent[i] = static_cast<std::byte>(i * 7 + i / 251);
    std::thread writer{[&] {
        for (std::size_t at = 0; at < total; std::this_thread::yield()) {
            at += lane.send(std::span{sent}.subspan(at, std::min<std::size_t>(total - at, 1 + at % 1500)))
                      .count;
        }
    }};
    std::vector<std::byte> received(total);
    for (std::size_t at = 0; at < total; std::this_thread::yield()) {
        at += lane.receive(std::span{received}.subspan(at, std::min<std::size_t>(total - at, 1 + at % 900)))
                  .count;
    }
    writer.join();
    CHECK(std::ranges::equal(sent, received));
}
