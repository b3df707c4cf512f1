#include "core/transport/smcr/cm/manager.hpp"

#include <catch2/catch.hpp>

#include "core/transport/smcr/cm/request.hpp"
#include "tests/unit/cm/fake_driver.hpp"
#include "tests/unit/cm/path_records.hpp"

using namespace usersmc;
using namespace usersmc::testing;
using diag::reason;
using state = cm::session::state;

namespace {

std::vector<std::pair<cm::failure, std::uint64_t>> lines;

constexpr std::array happy_path{RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_ROUTE_RESOLVED,
                                RDMA_CM_EVENT_CONNECT_RESPONSE};

struct bench {
    fake_driver driver;
    cm::failure_log log{
        [](const cm::failure& what, std::uint64_t dropped) { lines.emplace_back(what, dropped); }};
    cm::manager manager{driver, 4097, log};
    instant now{1s};
    int changes = 0;
    cm::link_end end{.device = "hca0", .changed = [this] { ++changes; }};

    bench() { lines.clear(); }

    void deliver(cm::event news) {
        if (news.about == nullptr) news.about = driver.newest;
        driver.events.push_back(news);
        manager.advance(now);
    }
    /// A client that has had the first `steps` events of a connection that works.
    std::unique_ptr<cm::session> client(std::size_t steps) {
        auto link = manager.connect(end, {{.port = 6000}, {1, 2, 3, 4, 5, 6}}, now);
        for (const auto type : std::span{happy_path}.first(steps)) deliver({type});
        return link;
    }
    void request(cm::id listener, const cm::request& asked) {
        const auto data = asked.encode();
        deliver({RDMA_CM_EVENT_CONNECT_REQUEST, driver.make_id(), listener, 0, {data.begin(), data.end()}});
    }
};

}  // namespace

TEST_CASE_METHOD(bench, "a client that connects logs nothing") {
    auto link = client(3);
    CHECK(driver.calls == "resolve_address resolve_route connect make_ready establish ");
    CHECK(cm::request::decode(driver.private_data).value().token == link->ticket().token);
    CHECK((link->current() == state::established && changes == 1 && manager.deadline() == never));
    CHECK(lines.empty());
    link.reset();
    CHECK(driver.alive.empty());
}

TEST_CASE_METHOD(bench, "an iWARP client is established with no response to act on") {
    const auto link = client(2);
    deliver({RDMA_CM_EVENT_ESTABLISHED});
    CHECK(link->current() == state::established);
    CHECK(driver.calls == "resolve_address resolve_route connect ");
}

TEST_CASE_METHOD(bench, "each error event has its own reason and one line") {
    const auto [steps, type, status, why,
                words] = GENERATE(table<int, rdma_cm_event_type, int, reason, std::string>({
        {0, RDMA_CM_EVENT_ADDR_ERROR, -ENODEV, reason::cm_addr_error,
         "resolve_address on hca0: No such device"},
        {1, RDMA_CM_EVENT_ROUTE_ERROR, -EIO, reason::cm_route_error,
         "resolve_route on hca0: Input/output error"},
        {2, RDMA_CM_EVENT_REJECTED, 8, reason::cm_rejected, "connect on hca0: nobody listens on that port"},
        {2, RDMA_CM_EVENT_REJECTED, 26, reason::cm_rejected, "the peer refuses the path's MTU"},
        {2, RDMA_CM_EVENT_REJECTED, -ECONNRESET, reason::cm_rejected, "Connection reset by peer"},
        {2, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, reason::cm_unreachable, "Connection timed out"},
        {2, RDMA_CM_EVENT_CONNECT_ERROR, -EPROTO, reason::cm_connect_error, "Protocol error"},
    }));
    const auto link = client(steps);
    CHECK(lines.empty());
    deliver({.type = type, .status = status});
    REQUIRE(lines.size() == 1);
    const cm::failure& logged = lines[0].first;
    CHECK((logged.why == why && logged.status == status && logged.net == 4097 &&
           logged.where.peer.port == 6000));
    CHECK_THAT(link->why_failed().value().detail(), Catch::EndsWith(words));
    CHECK((link->current() == state::failed && changes == 1 && driver.alive.empty()));
}

TEST_CASE_METHOD(bench, "a call that fails, or a step that never ends, has that step's reason") {
    const auto [steps, call, why, late] = GENERATE(table<int, std::string, reason, reason>({
        {0, "resolve_address", reason::cm_addr_error, reason::cm_addr_error},
        {1, "resolve_route", reason::cm_route_error, reason::cm_route_error},
        {2, "connect", reason::cm_connect_error, reason::cm_unreachable},
    }));
    const auto slow = client(steps);
    manager.advance(manager.deadline() - 1ms);
    CHECK(slow->current() == state::connecting);
    manager.advance(manager.deadline());
    CHECK(slow->why_failed().value().why == late);

    driver.failing[call] = EINVAL;
    CHECK(client(steps)->why_failed().value().why == why);
    CHECK(lines.size() == 2);
}

TEST_CASE_METHOD(bench, "an address that resolves to another device is an error") {
    driver.device = "hca1";
    CHECK(client(1)->why_failed().value().cause == "the address resolves to hca1");
}

TEST_CASE_METHOD(bench, "removal, an address change and a disconnect each lose a link") {
    const auto link = client(3);
    deliver({RDMA_CM_EVENT_TIMEWAIT_EXIT});
    CHECK(link->current() == state::established);
    deliver({GENERATE(RDMA_CM_EVENT_DEVICE_REMOVAL, RDMA_CM_EVENT_ADDR_CHANGE, RDMA_CM_EVENT_DISCONNECTED)});
    CHECK((link->current() == state::failed && changes == 2 && driver.alive.empty()));
}

TEST_CASE_METHOD(bench, "a channel that stops working fails every link") {
    const auto link = client(3);
    driver.failing["next_event"] = EACCES;
    manager.advance(now);
    CHECK((manager.is_broken() && link->current() == state::failed && manager.deadline() == never));
}

TEST_CASE_METHOD(bench, "the requester applies the outbound record and passes on the inbound one") {
    end.is_infiniband = true;
    driver.records = as_route({inbound, gmp, outbound});
    const auto link = client(3);
    CHECK(driver.calls == "resolve_address set_path connect make_ready establish ");
    CHECK(driver.destination == 41);
    CHECK(cm::request::decode(driver.private_data).value().inbound == 13);
    CHECK(link->path() == "slid=12 dlid=40 out=41 in=13");

    driver.records.pop_back();
    CHECK(client(1)->why_failed().value().detail() ==
          "RDMA CM resolve_route on hca0: path record 3 is truncated");
}

TEST_CASE_METHOD(bench,
                 "the responder sends where it is told, else to the source, never to a permissive LID") {
    const auto [told, source, routed, sends_to] = GENERATE(table<cm::lid, cm::lid, bool, cm::lid>(
        {{13, 77, true, 13}, {13, 77, false, 77}, {0xffff, 77, true, 77}, {0, 0xffff, true, 0}}));
    end.is_infiniband = true;
    driver.back = {source, routed};
    const auto link = manager.expect(end, now);
    request(driver.newest, {link->ticket().token, told});
    CHECK(driver.destination == sends_to);
    CHECK(driver.calls == (sends_to == 0 ? "listen reject " : "listen make_ready accept "));
}

TEST_CASE_METHOD(bench, "one listener serves all links, and a token works once") {
    const auto first = manager.expect(end, now);
    const auto second = manager.expect(end, now);
    const cm::id listener = driver.newest;
    CHECK(first->ticket().token != second->ticket().token);
    request(listener, {second->ticket().token});
    deliver({RDMA_CM_EVENT_ESTABLISHED});
    CHECK((first->current() == state::connecting && second->current() == state::established));
    CHECK(lines.empty());

    driver.calls.clear();
    SECTION("used") {
        request(listener, {second->ticket().token});
    }
    SECTION("unknown") {
        request(listener, {});
    }
    SECTION("missing") {
        deliver({RDMA_CM_EVENT_CONNECT_REQUEST, driver.make_id(), listener});
    }
    SECTION("withdrawn") {
        const auto token = manager.expect(end, now)->ticket().token;
        request(listener, {token});
    }
    SECTION("expired") {
        now += cm::token_life;
        request(listener, {first->ticket().token});
    }
    CHECK(driver.calls == "reject ");
    CHECK(driver.alive.size() == 2);
    CHECK(second->current() == state::established);
    const cm::event rejected{RDMA_CM_EVENT_REJECTED, nullptr, nullptr, 28, driver.private_data};
    CHECK(failure_in(rejected, cm::step::connect).value().cause == "the request has no live token");
}

TEST_CASE_METHOD(bench, "a listener that loses its device is replaced") {
    const auto waiting = manager.expect(end, now);
    deliver({RDMA_CM_EVENT_DEVICE_REMOVAL});
    CHECK((waiting->current() == state::failed && driver.alive.empty()));
    driver.failing["listen"] = ENODEV;
    CHECK(manager.expect(end, now)->why_failed().value().why == reason::cm_unavailable);
    driver.failing.clear();
    CHECK(manager.expect(end, now)->current() == state::connecting);
    CHECK(driver.alive.size() == 1);
}

TEST_CASE_METHOD(bench, "a thousand failures a second give a handful of lines, which count them all") {
    constexpr std::uint64_t failures = 3000;
    for (std::uint64_t count = 0; count < failures; ++count, now += 1ms) {
        const auto link = client(0);
        deliver({.type = RDMA_CM_EVENT_ADDR_ERROR, .status = -ENODEV});
    }
    CHECK(lines.size() == cm::failure_log::burst);
    manager.advance(manager.deadline());
    REQUIRE(lines.size() == cm::failure_log::burst + 1);
    CHECK(lines.size() + lines.back().second == failures);
    CHECK(manager.deadline() == never);
}
