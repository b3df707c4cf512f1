#include "core/inband/dialogue.hpp"

#include <catch2/catch.hpp>
#include <map>
#include <random>

using namespace usersmc;
using namespace usersmc::inband;
using diag::reason;
using enum verdict::outcome;

namespace {

std::string text_of(const clc::packet& packet) {
    return {reinterpret_cast<const char*>(packet.storage.data()), packet.length};
}

const std::string proposal = text_of(clc::encode(clc::proposal{.v2_modes = clc::offer::smcr}));
const std::string accept_message = text_of(clc::encode(clc::smcr_accept{}));
const std::string confirm = text_of(clc::encode(clc::smcr_confirm{}));
const std::string refusal = text_of(clc::encode(clc::decline{.code = 0x03030000}));
const std::string greeting = text_of(clc::encode_signal({}));

/// A dialogue with its socket, and a clock.
struct end final : dialogue::output {
    end(bool is_client, bool kernel_peer) : talk{*this, is_client, kernel_peer, now} {}

    void write(std::span<const std::byte> bytes) noexcept override {
        sent.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
    bool is_pristine() noexcept override { return !has_written; }
    duration age() noexcept override { return now - instant{}; }
    /// Returns the last turn that `bytes` bring.
    std::optional<frame> receive(const std::string& bytes = {}, duration later = {}) {
        unread += bytes;
        now += later;
        std::optional<frame> turn;
        for (;;) {
            const auto step = talk.advance(std::as_bytes(std::span{unread}), ended, now);
            if (step.consumed == 0) return turn;
            unread.erase(0, step.consumed);
            turn = step.turn;
        }
    }
    [[nodiscard]] bool reached(verdict::outcome result, reason why) const {
        return talk.result() && talk.result()->result == result && talk.result()->why == why;
    }
    [[nodiscard]] clc::decline last_decline(std::size_t size) const {
        return std::get<clc::decline>(clc::decode(std::as_bytes(std::span{sent}.last(size))).value());
    }

    instant now{};
    std::string sent;
    std::string unread;
    bool ended = false;
    bool has_written = false;
    dialogue talk;
};

/// An end whose fabric answers when it pleases, and whose program sends as soon as it may.
struct player {
    explicit player(bool client) : is_client{client}, self{client, false} {}

    void act(std::mt19937& random) {
        if (auto received = self.receive()) turn = received;
        if (random() % 40 == 0) self.talk.withdraw(reason::memory);
        if (!is_client && !has_greeted && random() % 2 == 0) {
            has_greeted = true;
            self.talk.greet({}, self.now);
        } else if (may_agree && random() % 2 == 0) {
            self.talk.agree(self.now);
        } else if (turn && random() % 2 == 0) {
            answer(*std::exchange(turn, std::nullopt), random() % 4 == 0);
        }
        if (self.talk.result() && random() % 4 == 0 && !std::exchange(self.has_written, true))
            self.sent += "program's bytes";
    }
    void answer(const frame& received, bool is_local) {
        if (received.signal && is_local) return self.talk.meet(self.now);
        if (received.signal) return self.talk.send(clc::proposal{.v2_modes = clc::offer::smcr}, self.now);
        if (received.holds<clc::proposal>()) return self.talk.send(clc::smcr_accept{}, self.now);
        if (is_client) self.talk.send(clc::smcr_confirm{}, self.now);
        may_agree = true;
    }

    bool is_client;
    end self;
    std::optional<frame> turn;
    bool has_greeted = false;
    bool may_agree = false;
};

}  // namespace

TEST_CASE("between usersmc ends each program reads just the other's bytes, whatever crosses or times out") {
    std::map<verdict::outcome, int> outcomes;
    for (unsigned seed = 0; seed < 3000; ++seed) {
        std::mt19937 random{seed};
        player client{true};
        player server{false};
        for (int round = 0;
             round < 400 && !(client.self.unread.size() == 15 && server.self.unread.size() == 15); ++round) {
            const bool clients_move = random() % 2 == 0;
            player& mover = clients_move ? client : server;
            player& other = clients_move ? server : client;
            if (random() % 3 != 0) mover.self.unread += std::exchange(other.self.sent, {});
            if (random() % 15 == 0) server.self.now = client.self.now += 2s;
            mover.act(random);
        }
        for (player* each : {&client, &server}) {
            each->self.receive();
            const bool is_clean = each->self.unread == "program's bytes" && !each->self.talk.is_listening() &&
                                  each->self.talk.result() && each->self.talk.result()->result != reset;
            if (!is_clean) FAIL("seed " << seed);
            ++outcomes[each->self.talk.result()->result];
        }
    }
    for (const auto outcome : {lanes, same_host, tcp}) CHECK(outcomes[outcome] > 200);
}

TEST_CASE("a client sends nothing until it is greeted, and stops waiting in silence") {
    end client{true, false};
    client.receive({}, greeting_wait - 1ms);
    CHECK(!client.talk.result());
    client.receive({}, 1ms);
    CHECK(client.reached(tcp, reason::peer_timed_out));

    const auto [arrives, left] = GENERATE(table<std::string, std::string>({
        {"220 ready", "220 ready"},
        {greeting + "220", "220"},
        {greeting + refusal + refusal, refusal},
        {proposal, proposal},
    }));
    client.has_written = true;
    client.receive(arrives);
    CHECK(client.unread == left);
    CHECK(!client.talk.is_listening());
    CHECK(client.reached(tcp, reason::peer_timed_out));
    CHECK(client.sent.empty());
}

TEST_CASE("a late greeting gets a Decline if the program has sent nothing, so the server need not wait") {
    end client{true, false};
    client.talk.withdraw(reason::forked);
    CHECK(client.sent.empty());
    client.receive(greeting);
    CHECK(client.last_decline(28).code == diag::code_of(reason::forked));
    CHECK(client.talk.is_owed_message(client.now));
}

TEST_CASE("a server that withdraws after its greeting gets the client's card, or knows when none will come") {
    end server{false, false};
    end client{true, false};
    const reason why = GENERATE(reason::forked, reason::escaped_exec);
    server.talk.greet({}, server.now);
    CHECK(server.talk.is_owed_message(server.now + greeting_wait));
    server.talk.withdraw(why);
    server.receive();
    CHECK(server.talk.is_owed_message(server.now + greeting_age_limit));
    CHECK_FALSE(server.talk.is_owed_message(server.now + greeting_wait));

    const bool is_late = GENERATE(false, true);
    client.receive(server.sent + "reply", is_late ? greeting_age_limit : 1ms);
    CHECK(client.reached(tcp, reason::peer_declined));
    CHECK(client.unread == "reply");
    CHECK(client.sent.empty() == is_late);
    server.receive(client.sent + "request");
    CHECK(server.unread == "request");
    CHECK(server.reached(tcp, why));
    CHECK_FALSE(server.talk.is_listening());
}

TEST_CASE("an older release gets a Decline, and none of the messages that it does not know") {
    std::string older = greeting.substr(0, 40) + greeting.substr(0, 4);
    older[6] = 44;
    const bool is_client = GENERATE(true, false);
    end ours{is_client, false};
    if (!is_client) ours.talk.greet({}, ours.now);
    ours.sent.clear();
    CHECK(!ours.receive(is_client ? older : proposal));
    CHECK(ours.reached(tcp, reason::peer_incompatible));
    CHECK(ours.last_decline(ours.sent.size()).code == diag::code_of(reason::peer_incompatible));
}

TEST_CASE("a kernel is declined only when it is sure to read the Decline") {
    end server{false, true};
    SECTION("in answer to its Proposal") {
        server.talk.withdraw(reason::forked);
        CHECK(server.sent.empty());
        CHECK(!server.receive(proposal));
        CHECK(server.reached(tcp, reason::forked));
    }
    SECTION("not after a later contact's Confirm") {
        server.receive(proposal);
        server.talk.send(clc::smcr_accept{}, server.now);
        server.talk.withdraw(reason::forked);
        CHECK(server.sent == accept_message);
        server.receive({}, GENERATE(0s, 5s));
        server.receive(confirm);
        server.talk.decline(reason::peer_timed_out);
        CHECK(server.reached(reset, reason::peer_timed_out));
    }
}

TEST_CASE("with a kernel the exchange is the RFC's, and nothing more") {
    end client{true, true};
    client.talk.send(clc::proposal{.v2_modes = clc::offer::smcr}, client.now);
    CHECK(!client.receive(accept_message.substr(0, 20)));
    CHECK(client.receive(accept_message.substr(20)));
    client.talk.send(clc::smcr_confirm{}, client.now);
    client.talk.agree(client.now);
    CHECK(client.sent == proposal + confirm);
    CHECK(client.reached(lanes, reason::none));

    end server{false, true};
    CHECK(server.receive(proposal));
    server.talk.send(clc::smcr_accept{}, server.now);
    server.ended = true;  // It may write to its lane and close at once.
    CHECK(server.receive(confirm));
    server.talk.agree(server.now);
    CHECK(server.sent == accept_message);
    CHECK(server.reached(lanes, reason::none));
}

TEST_CASE("a kernel's Decline is recorded with its code, and not answered") {
    end server{false, true};
    server.receive(refusal + refusal);
    CHECK(server.reached(tcp, reason::peer_declined));
    CHECK(server.talk.result()->peer_code == 0x03030000);
    CHECK(server.unread == refusal);
    CHECK(server.sent.empty());
}

TEST_CASE("our Decline has the version of the message that it answers") {
    end client{true, true};
    client.talk.decline(reason::no_smcr_device);
    CHECK(client.last_decline(28).code == 0x03030002);
    CHECK(!client.talk.is_listening());

    end server{false, true};
    server.receive(proposal);
    server.talk.decline(reason::out_of_sync);
    CHECK(server.last_decline(44).out_of_sync);
    CHECK(!server.talk.is_listening());
}

TEST_CASE("a silent kernel server gets a Decline in time, and its late Accept is swallowed") {
    end client{true, true};
    client.talk.send(clc::proposal{}, client.now);
    client.receive({}, step_limit);
    CHECK(client.last_decline(28).code == diag::code_of(reason::peer_timed_out));
    CHECK(!client.receive(accept_message + "data", 1h));
    CHECK(client.unread == "data");
    CHECK(client.reached(tcp, reason::peer_timed_out));
}

TEST_CASE("a kernel server that closes during the exchange is a reset, not an empty stream") {
    end client{true, true};
    client.talk.send(clc::proposal{}, client.now);
    client.ended = true;
    client.receive();
    CHECK(client.reached(reset, reason::peer_timed_out));
}

TEST_CASE("a client that sent the option but then plain bytes keeps them") {
    end server{false, true};
    const std::string bytes = GENERATE("GET /", "\xe2\x82\xac", "\xe2");
    server.receive(bytes);
    server.receive({}, step_limit);
    CHECK(server.reached(tcp, reason::peer_no_smc));
    CHECK(server.unread == bytes);
    CHECK(server.sent.empty());
}

TEST_CASE("a bad exchange ends with a reset, by its time limit") {
    end server{false, true};
    const auto [bytes, wait, why] = GENERATE(table<std::string, duration, reason>({
        {"", step_limit, reason::peer_timed_out},
        {proposal.substr(0, 60), step_limit, reason::peer_protocol_error},
        {proposal.substr(0, 5) + "\xff\xff\x22", 0s, reason::peer_protocol_error},
        {proposal.substr(0, proposal.size() - 1) + "?", 0s, reason::peer_protocol_error},
        {confirm, 0s, reason::peer_protocol_error},
        {greeting, 0s, reason::peer_protocol_error},
        {proposal + "data", 0s, reason::peer_protocol_error},
    }));
    server.receive(bytes);
    CHECK(server.talk.result().has_value() == (wait == 0s));
    server.receive({}, wait);
    CHECK(server.reached(reset, why));
    CHECK(server.talk.deadline() == never);
}
