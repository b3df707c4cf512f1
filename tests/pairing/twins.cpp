// Twins are two connections from one source port: one straight to the server, and one that DNAT takes there.
// Netfilter gives the later another source port, so that the server's end of the translated one can have the
// very four-tuple that the client's end of the direct one has.
//
// source=A    the client's address       alias=A   an address that is translated to the server's
// pairs=N     how many twins             batch=N   how many of them talk at a time
// size=N      of a message, at both ends
// patience=S  how long a batch goes on after the last new lane
//
// The port after the server's is translated too. The client prints its counts as JSON. Either end fails at
// the first message that is not its own.
#include <sys/epoll.h>

#include <algorithm>
#include <span>
#include <vector>

#include "tests/pairing/pairing.hpp"

namespace pairing {
namespace {

/// Begins each request and each answer.
struct label {
    std::uint32_t connection = 0;
    std::uint32_t turn = 0;
    /// In an answer: the client's port, as the server sees it.
    std::uint32_t port = 0;
};

class messenger {
public:
    explicit messenger(const arguments& given)
        : buffer_(std::max<std::size_t>(given.number("size", 0), sizeof(label))) {}

    void send(int fd, const label& sent) {
        std::memcpy(buffer_.data(), &sent, sizeof sent);
        write_all(fd, buffer_.data(), buffer_.size());
    }

    /// False at the end of the stream.
    bool receive(int fd, label& got) {
        const long count = checked(read(fd, buffer_.data(), buffer_.size()), "read");
        if (count == 0) return false;
        read_all(fd, buffer_.data() + count, buffer_.size() - count);
        std::memcpy(&got, buffer_.data(), sizeof got);
        return true;
    }

private:
    std::vector<char> buffer_;
};

void check_own(const label& got, const label& due) {
    if (got.connection == due.connection && got.turn == due.turn) return;
    std::fprintf(stderr, "crossed: connection %u in turn %u got the message of connection %u in turn %u\n",
                 due.connection, due.turn, got.connection, got.turn);
    _exit(1);
}

std::uint16_t peer_port(int fd) {
    // Both families have the port in the same place.
    sockaddr_in6 peer{};
    socklen_t length = sizeof peer;
    checked(getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &length), "getpeername");
    return ntohs(peer.sin6_port);
}

struct twin {
    int fd = -1;
    bool is_direct = false;
    std::uint16_t port = 0;
    label due;
    bool is_rewritten = false;
    bool had_lane = false;
    std::uint64_t kernel_bytes = 0;

    [[nodiscard]] bool deserves_lane() const { return is_direct && !is_rewritten; }
    [[nodiscard]] bool awaits_lane() const { return deserves_lane() && !had_lane; }
};

class twin_client {
public:
    explicit twin_client(const arguments& given)
        : given_{given},
          messages_{given},
          // A connection is busy after 32 calls, and a call counts once more for each 4 KiB.
          busy_turns_{16 / (1 + given.number("size", 0) / 4096) + 1} {}

    void run() {
        const long pairs = given_.number("pairs", 400);
        const long batch = given_.number("batch", pairs);
        for (long first = 0; first < pairs; first += batch) {
            const std::size_t start = twins_.size();
            connect_batch(first, std::min(first + batch, pairs));
            talk(std::span{twins_}.subspan(start));
        }
        // A search may have outlasted its batch.
        for (int turn = 0; turn < 2; ++turn) take_turn(twins_);
        print();
    }

private:
    static constexpr long first_port = 20'000;

    // Every eight pairs have all the combinations of these three.
    static bool direct_leads(long pair) { return (pair & 1) != 0; }
    static bool translates_port(long pair) { return (pair & 2) != 0; }
    static bool connect_together(long pair) { return (pair & 4) != 0; }

    [[nodiscard]] place destination(long pair, bool is_direct) const {
        if (is_direct) return server_of(given_);
        if (translates_port(pair)) return {given_.text("address", "127.0.0.1"), server_port + 1};
        return {given_.text("alias", "127.0.0.9"), server_port};
    }

    int add(long pair, bool is_direct) {
        const place source{given_.text("source", "127.0.0.1"), first_port + pair};
        twins_.push_back({.fd = source.bound_socket(),
                          .is_direct = is_direct,
                          .port = static_cast<std::uint16_t>(first_port + pair),
                          .due = {static_cast<std::uint32_t>(2 * pair + is_direct)}});
        return twins_.back().fd;
    }

    void connect_one(long pair, bool is_direct) {
        destination(pair, is_direct).connect(add(pair, is_direct));
    }

    void connect_both(long pair) {
        const bool order = direct_leads(pair);
        const std::array sockets{add(pair, order), add(pair, !order)};
        const std::array places{destination(pair, order), destination(pair, !order)};
        const std::int64_t began = now();
        places[0].connect(sockets[0]);
        const std::int64_t gap = now() - began;
        places[1].connect(sockets[1]);
        within_millisecond_ += gap < second / 1000;
    }

    void connect_batch(long first, long end) {
        const std::size_t start = twins_.size();
        for (long pair = first; pair < end; ++pair) {
            if (!connect_together(pair)) connect_one(pair, direct_leads(pair));
        }
        take_turn(std::span{twins_}.subspan(start));
        for (long pair = first; pair < end; ++pair) {
            connect_together(pair) ? connect_both(pair) : connect_one(pair, !direct_leads(pair));
        }
    }

    /// Returns whether one of them has just been seen on a lane for the first time.
    bool take_turn(std::span<twin> some) {
        bool found_lane = false;
        for (twin& one : some) {
            if (one.awaits_lane()) one.kernel_bytes = kernel_byte_count(one.fd);
            messages_.send(one.fd, one.due);
        }
        for (twin& one : some) {
            label answer;
            if (!messages_.receive(one.fd, answer)) fail("early end of file");
            check_own(answer, one.due);
            ++one.due.turn;
            one.is_rewritten = answer.port != one.port;
            if (one.awaits_lane() && kernel_byte_count(one.fd) == one.kernel_bytes)
                found_lane = one.had_lane = true;
        }
        return found_lane;
    }

    void talk(std::span<twin> some) {
        const std::int64_t patience = given_.number("patience", 3) * second;
        for (long turn = 0; turn < busy_turns_; ++turn) take_turn(some);
        for (auto last = now(); now() < last + patience && std::ranges::any_of(some, &twin::awaits_lane);) {
            if (take_turn(some)) last = now();
        }
        // A wrong pairing takes about as long as the right ones did.
        for (long turn = 0; turn < busy_turns_; ++turn) take_turn(some);
    }

    void print() const {
        const auto count = [&](auto wanted) { return std::ranges::count_if(twins_, wanted); };
        std::printf(R"({"direct": %td, "translated": %td, "unchanged": %td, "lanes": %td, "together": %ld})",
                    count(&twin::is_direct), count([](const twin& one) { return !one.is_direct; }),
                    count(&twin::deserves_lane),
                    count([](const twin& one) { return one.deserves_lane() && one.had_lane; }),
                    within_millisecond_);
    }

    const arguments& given_;
    messenger messages_;
    long busy_turns_;
    std::vector<twin> twins_;
    long within_millisecond_ = 0;
};

}  // namespace

void serve_twins(const arguments& given) {
    const int listener = server_of(given).listener();
    const int set = checked(epoll_create1(0), "epoll_create1");
    const auto watch = [set](int fd) {
        epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
        checked(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
    };
    watch(listener);
    messenger messages{given};
    std::vector<label> due;
    for (std::array<epoll_event, 64> events{};;) {
        const int count = checked(epoll_wait(set, events.data(), events.size(), -1), "epoll_wait");
        for (const epoll_event& event : std::span{events}.first(count)) {
            int fd = event.data.fd;
            if (fd == listener) {
                fd = accept_from(listener);
                due.resize(std::max<std::size_t>(due.size(), fd + 1));
                due[fd].port = peer_port(fd);
                watch(fd);
                continue;
            }
            label request;
            if (!messages.receive(fd, request)) return;
            if (due[fd].turn == 0) due[fd].connection = request.connection;
            check_own(request, due[fd]);
            messages.send(fd, due[fd]);
            ++due[fd].turn;
        }
    }
}

void connect_twins(const arguments& given) {
    twin_client{given}.run();
}

}  // namespace pairing
