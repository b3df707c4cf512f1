#include "core/stream/rfc_stream.hpp"

#include <poll.h>

#include <catch2/catch.hpp>

using namespace usersmc;

namespace {

/// A stream whose peer is scripted. Results are the bytes moved, or a word for anything else.
struct scene {
    static std::string word_for(const transfer& result) {
        if (result.result == transfer::outcome::failed)
            return strerrorname_np(static_cast<int>(result.count));
        return result.result == transfer::outcome::end ? "end" : "blocked";
    }
    void arrives(const std::string& bytes, bool urgent = false) {
        for (const char letter : bytes)
            incoming[peer.produced++ % incoming.size()] = static_cast<std::byte>(letter);
        if (urgent) peer.urgent_end = peer.produced;
    }
    std::string receive(transfer (rfc_stream::*call)(io_cursor&, bool) = &rfc_stream::receive,
                        bool peek = false) {
        std::string bytes(100, '\0');
        const iovec part{bytes.data(), bytes.size()};
        io_cursor into{&part, bytes.size()};
        stream.hear(peer);
        const transfer result = (stream.*call)(into, peek);
        return result.result == transfer::outcome::lane ? bytes.substr(0, result.count) : word_for(result);
    }
    std::string send(std::string bytes, bool urgent = false) {
        const iovec part{bytes.data(), bytes.size()};
        io_cursor from{&part, bytes.size()};
        stream.hear(peer);
        const transfer result = stream.send(from, urgent);
        return result.result == transfer::outcome::lane ? bytes.substr(0, result.count) : word_for(result);
    }
    unsigned events() {
        stream.hear(peer);
        return stream.events(1) & ~unsigned{POLLRDNORM | POLLWRNORM};
    }

    std::array<std::byte, 8> outgoing{};
    std::array<std::byte, 8> incoming{};
    peer_news peer;
    rfc_stream stream{outgoing, incoming};
};

}  // namespace

TEST_CASE_METHOD(scene, "bytes wrap, and room comes back as they are delivered") {
    CHECK(send("0123456789") == "01234567");
    CHECK(send("8") == "blocked");
    CHECK(events() == 0);
    peer.delivered = 5;
    CHECK(events() == POLLOUT);
    CHECK(send("89") == "89");
    CHECK(outgoing[1] == std::byte{'9'});
    CHECK(stream.unread() == 10);
    arrives("abcde");
    CHECK(receive(&rfc_stream::receive, true) == "abcde");
    CHECK(receive() == "abcde");
    arrives("fghijk");
    CHECK(receive() == "fghijk");
    CHECK(receive() == "blocked");
}

TEST_CASE_METHOD(scene, "each direction closes on its own") {
    arrives("last");
    peer.done_writing = true;
    CHECK(events() == (POLLIN | POLLRDHUP | POLLOUT));
    CHECK(receive() == "last");
    CHECK(receive() == "end");
    CHECK(send("more") == "more");
    stream.shut_down(false, true);
    CHECK(send("x") == "EPIPE");
    CHECK(events() == (POLLIN | POLLRDHUP | POLLOUT | POLLHUP));
    stream.close();
    CHECK((stream.mine().done_writing && stream.mine().closed && !stream.mine().aborted));
}

TEST_CASE_METHOD(scene, "a stream that is cut short ends with ECONNRESET, after its bytes") {
    arrives("part");
    peer.*GENERATE(as<bool peer_news::*>{}, &peer_news::aborted, &peer_news::lost) = true;
    CHECK((events() & POLLERR) != 0);
    CHECK(receive() == "part");
    CHECK(receive() == "ECONNRESET");
    CHECK(send("x") == "EPIPE");
    CHECK(stream.mine().aborted == peer.lost);
}

TEST_CASE_METHOD(scene, "a whole stream ends cleanly even if the link is lost afterwards") {
    arrives("whole");
    peer.closed = peer.lost = true;
    CHECK((events() & POLLERR) == 0);
    CHECK(receive() == "whole");
    CHECK(receive() == "end");
    CHECK(send("one") == "one");
    CHECK(send("two") == "EPIPE");
}

TEST_CASE_METHOD(scene, "closing with unread bytes aborts") {
    arrives("unread");
    stream.hear(peer);
    stream.close();
    CHECK((stream.mine().aborted && !stream.mine().closed));
}

TEST_CASE_METHOD(scene, "an urgent byte is read apart, and leaves the ring without a read") {
    arrives("ab!", true);
    CHECK((events() & POLLPRI) != 0);
    CHECK(!stream.at_urgent_mark());
    CHECK(receive() == "ab");
    CHECK(stream.mine().consumed == 3);
    CHECK(stream.at_urgent_mark());
    CHECK(receive(&rfc_stream::receive_urgent) == "!");
    CHECK(receive(&rfc_stream::receive_urgent) == "EINVAL");
    arrives("?", true);
    CHECK(events() == (POLLPRI | POLLOUT));
    CHECK(stream.mine().consumed == 4);
}

TEST_CASE_METHOD(scene, "with SO_OOBINLINE the urgent byte is in the stream, after the mark") {
    stream.set_urgent_inline(true);
    arrives("ab!", true);
    CHECK(receive() == "ab");
    CHECK(stream.at_urgent_mark());
    CHECK(receive(&rfc_stream::receive_urgent) == "EINVAL");
    CHECK(receive() == "!");
    CHECK(events() == POLLOUT);
}

TEST_CASE_METHOD(scene, "nothing follows our urgent byte until the peer has read it") {
    CHECK(send("a!", true) == "a!");
    CHECK(stream.mine().urgent_present);
    peer.delivered = 2;
    CHECK(send("b") == "blocked");
    peer.consumed = 2;
    CHECK(send("b") == "b");
    CHECK(!stream.mine().urgent_present);
}
