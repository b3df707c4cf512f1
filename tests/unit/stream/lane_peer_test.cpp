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
    bool is_in_order = true;
    bool has_memory = true;
    std::size_t populated = 0;

    tcp_port& tcp() { return socket; }
    void wake_peer(std::uint64_t /*bells*/) {}
    void took_back(diag::take_back_cause /*cause*/, std::size_t /*count*/) {}
    static bool peer_died() { return false; }
    void ring_released() {}
    bool populate(std::span<std::byte> bytes) {
        populated += has_memory ? bytes.size() : 0;
        return has_memory;
    }
    void breached() { ++breaches; }
    bool confirm_order() const { return is_in_order; }
    void lost_order() { is_in_order = false; }
    static bool may_run_ahead() { return true; }
};

std::vector<std::byte> numbered(std::size_t count) {
    std::vector<std::byte> bytes(count);
    for (std::size_t i = 0; i < count; ++i) bytes[i] = static_cast<std::byte>(i % 251);
    return bytes;
}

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
    /// From the lane or the socket, whichever is next.
    std::vector<std::byte> receive_exactly(lane_reader<lane_end>& through, std::size_t count) {
        std::vector<std::byte> bytes(count);
        const iovec part{bytes.data(), count};
        for (io_cursor into{&part, count}; into.left() > 0;) {
            const std::size_t before = into.left();
            if (through.receive(into, false).result == transfer::outcome::use_tcp)
                receiving.socket.receive(into, false);
            REQUIRE(into.left() < before);
        }
        return bytes;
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
    std::vector<std::byte> sent = numbered(600);
    lane.send(sent);
    lane.writer.take_back(diag::take_back_cause::close);
    lane.sending.socket.deliver(GENERATE(0, 1, 599, 600));
    lane.sending.socket.abort();
    lane.sending.socket.deliver(0);
    CHECK(lane.receive_exactly(lane.reader, sent.size()) == sent);
}

TEST_CASE("a tail that the socket refuses is sent later, and no byte overtakes it") {
    open_lane lane;
    std::vector<std::byte> sent = numbered(600);
    lane.send(sent);
    lane.sending.socket.memory_for_flush = GENERATE(1, 250, 599);
    lane.writer.take_back(diag::take_back_cause::stalled);
    REQUIRE(lane.writer.has_tail());
    CHECK(lane.writer.unread(true) == lane.writer.capacity());
    while (lane.writer.has_tail()) {
        const transfer::outcome answer = lane.send(sent).result;
        CHECK(answer ==
              (lane.writer.has_tail() ? transfer::outcome::would_block : transfer::outcome::use_tcp));
    }
    CHECK(lane.send(sent).result == transfer::outcome::use_tcp);
    CHECK_FALSE(lane.sending.socket.is_reset());
    lane.sending.socket.deliver(SIZE_MAX);
    CHECK(lane.receiving.socket.unread() == sent.size());
    CHECK(lane.receive_exactly(lane.reader, sent.size()) == sent);
}

TEST_CASE("a take-back that cannot keep its tail resets, and the ring has the rest") {
    open_lane lane;
    std::vector<std::byte> sent = numbered(600);
    lane.send(sent);
    lane.sending.socket.memory_for_flush = 250;
    lane.writer.take_back(diag::take_back_cause::close);
    lane.writer.give_up_tail();
    CHECK(lane.sending.socket.is_reset());
    lane.sending.socket.deliver(0);
    CHECK(lane.receive_exactly(lane.reader, sent.size()) == sent);
}

TEST_CASE("a frozen ring is read ahead of TCP, whose repeats are then dropped") {
    open_lane lane;
    std::vector<std::byte> sent = numbered(700);
    lane.send(std::span{sent}.first(600));
    lane.writer.take_back(diag::take_back_cause::close);
    lane.sending.socket.deliver(GENERATE(0, 1, 300));
    std::vector<std::byte> received = lane.receive_exactly(lane.reader, GENERATE(301, 600));
    REQUIRE(lane.reader.awaits_repeats());
    const iovec later{&sent[600], 100};
    io_cursor from{&later, later.iov_len};
    lane.sending.socket.flush(from);
    lane.sending.socket.deliver(SIZE_MAX);
    const auto rest = lane.receive_exactly(lane.reader, sent.size() - received.size());
    received.insert(received.end(), rest.begin(), rest.end());
    CHECK(received == sent);
    CHECK(lane.receiving.socket.unread() == 0);
}

TEST_CASE("each byte of a shared ring goes to one reader, or comes on TCP") {
    open_lane lane;
    std::vector<std::byte> sent = numbered(900);
    // The unread bytes wrap round the ring.
    lane.send(std::span{sent}.first(500));
    lane.receive(std::span{sent}.first(500));
    lane.send(sent);
    lane.reader.withdraw();
    lane.reader.share();
    lane_reader<lane_end> child{lane.reader};
    const int writer_resumes_at = GENERATE(range(0, 10));
    const std::size_t delivered = GENERATE(as<std::size_t>{}, 0, 150, SIZE_MAX);
    const unsigned turns = GENERATE(0b000000000U, 0b111111111U, 0b010101010U, 0b100110001U);
    std::vector<std::byte> received;
    for (int step = 0; step < 9; ++step) {
        if (step == writer_resumes_at) {
            lane.writer.serve_withdrawal();
            lane.sending.socket.deliver(delivered);
            if (delivered != SIZE_MAX) lane.sending.socket.abort();
            lane.sending.socket.deliver(0);
        }
        const auto part = lane.receive_exactly((turns >> step & 1) != 0 ? child : lane.reader, 100);
        received.insert(received.end(), part.begin(), part.end());
    }
    CHECK(received == sent);
    CHECK(child.look().second + lane.reader.look().second + lane.receiving.socket.unread() == 0);
    CHECK(lane.receiving.breaches + lane.sending.breaches == 0);
    CHECK(lane.receiving.is_in_order);
}

TEST_CASE("bytes that went round an open lane are never delivered") {
    open_lane lane;
    std::vector<std::byte> bytes(10);
    const iovec part{bytes.data(), bytes.size()};
    io_cursor from{&part, bytes.size()};
    lane.sending.socket.flush(from);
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

TEST_CASE("messages that are read as they come stay at the start of the ring, and a backlog spreads") {
    open_lane lane;
    std::vector<std::byte> sent = numbered(100);
    for (int i = 0; i < 50; ++i) {
        std::rotate(sent.begin(), sent.begin() + 1, sent.end());
        REQUIRE(lane.send(sent).count == sent.size());
        REQUIRE(lane.receive_exactly(lane.reader, sent.size()) == sent);
    }
    CHECK(lane.sending.populated == 0);
    for (int i = 0; i < 9; ++i) REQUIRE(lane.send(sent).count == sent.size());
    CHECK(lane.sending.populated == lane.ring.size() - first_reach(lane.ring.size()));
    for (int i = 0; i < 9; ++i) REQUIRE(lane.receive_exactly(lane.reader, sent.size()) == sent);
}

TEST_CASE("a lane whose ring cannot grow is taken back whole") {
    open_lane lane;
    lane.sending.has_memory = false;
    std::vector<std::byte> sent = numbered(200);
    REQUIRE(lane.send(sent).count == sent.size());
    CHECK(lane.send(sent).result == transfer::outcome::use_tcp);
    lane.sending.socket.deliver(sent.size());
    CHECK(lane.receive_exactly(lane.reader, sent.size()) == sent);
}

TEST_CASE("large copies go round the cache only while that is far faster") {
    copy_choice choice;
    const auto copies_round = [&](std::uint64_t through, std::uint64_t round) {
        int count = 0;
        for (int i = 0; i < 5120; ++i) {
            const copy_choice::plan plan = choice.next();
            count += plan.goes_round_cache ? 1 : 0;
            const std::uint64_t interrupt = i % 3 == 0 ? 100'000 : 0;
            if (plan.is_timed)
                choice.timed(plan, (plan.goes_round_cache ? round : through) + interrupt, 16384);
        }
        return count;
    };
    CHECK(copies_round(4000, 2000) < 50);
    CHECK(copies_round(9000, 2000) > 5000);
    CHECK(copies_round(1500, 2000) < 50);
}

TEST_CASE("a large copy is exact at any alignment") {
    const std::vector<std::byte> from = numbered(9100);
    for (std::size_t offset = 0; offset < 600; ++offset) {
        std::vector<std::byte> to(from.size() + 600);
        std::vector<std::byte> expected = to;
        std::copy_n(from.begin() + 3, 9000 + offset % 67, expected.begin() + static_cast<long>(offset));
        copy_for_peer(&to[offset], &from[3], 9000 + offset % 67);
        REQUIRE(std::memcmp(to.data(), expected.data(), to.size()) == 0);
    }
}
