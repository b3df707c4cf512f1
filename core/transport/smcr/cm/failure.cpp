#include "core/transport/smcr/cm/failure.hpp"

#include "base/sys.hpp"
#include "core/config/files.hpp"
#include "core/diag/log.hpp"

namespace usersmc::cm {
namespace {

using diag::reason;

std::string_view name_of(step at) noexcept {
    constexpr std::array names{"listen",  "resolve_address", "resolve_route",
                               "connect", "accept",          "established"};
    return names[static_cast<std::size_t>(at)];
}

/// The reasons of an InfiniBand CM REJ message that a connection like ours can meet.
std::string_view rejection_code_in_words(int code) noexcept {
    switch (code) {
        case 1:
        case 2:
        case 3:
            return "the peer has no resources for it";
        case 4:
            return "the peer timed out";
        case 8:
            return "nobody listens on that port";
        case 10:
            return "the peer has a stale connection to this queue pair";
        case 12:
            return "the peer does not know the path's GID";
        case 13:
            return "the peer refuses the path's LID";
        case 14:
            return "the peer refuses the path's service level";
        case 26:
            return "the peer refuses the path's MTU";
        case 28:
            return "the listening program refused";
        default:
            return "the peer's connection manager refused the parameters";
    }
}

std::string_view rejection_in_words(const event& news) noexcept {
    const auto own =
        static_cast<refusal>(news.private_data.empty() ? std::byte{} : news.private_data.front());
    if (const std::string_view words = in_words(own); !words.empty()) return words;
    if (news.status == -ECONNREFUSED) return "nobody listens on that port, or the listening program refused";
    return news.status < 0 ? config::error_text(news.status) : rejection_code_in_words(news.status);
}

}  // namespace

std::string failure::detail() const {
    return "RDMA CM " + std::string{name_of(at)} + " on " + where.device + ": " + cause;
}

reason reason_for(step at, int status) noexcept {
    if (at == step::listen) return reason::cm_unavailable;
    if (at == step::resolve_address) return reason::cm_addr_error;
    if (at == step::resolve_route) return reason::cm_route_error;
    // iWARP reports what its TCP connection met, from the call itself or as a connect error.
    if (status == -ECONNREFUSED) return reason::cm_rejected;
    const bool no_answer = status == -ETIMEDOUT || status == -EHOSTUNREACH || status == -ENETUNREACH;
    return no_answer ? reason::cm_unreachable : reason::cm_connect_error;
}

std::optional<failure> failure_in(const event& news, step at) {
    const auto as = [&](reason why, std::string_view cause) {
        return failure{.at = at, .why = why, .status = news.status, .cause = std::string{cause}};
    };
    const std::string_view error = config::error_text(news.status);
    switch (news.type) {
        case RDMA_CM_EVENT_ADDR_ERROR:
            return as(reason::cm_addr_error, error);
        case RDMA_CM_EVENT_ROUTE_ERROR:
            return as(reason::cm_route_error, error);
        case RDMA_CM_EVENT_REJECTED:
            return as(reason::cm_rejected, rejection_in_words(news));
        case RDMA_CM_EVENT_UNREACHABLE:
            return as(reason::cm_unreachable, error);
        case RDMA_CM_EVENT_CONNECT_ERROR:
            return as(reason::cm_connect_error, error);
        case RDMA_CM_EVENT_DISCONNECTED:
            return as(reason::cm_connect_error, "the peer disconnected");
        case RDMA_CM_EVENT_DEVICE_REMOVAL:
            return as(reason::no_smcr_device, "the device was removed");
        case RDMA_CM_EVENT_ADDR_CHANGE:
            return as(reason::cm_addr_error, "the address moved to another port");
        default:
            return std::nullopt;
    }
}

std::string_view in_words(refusal why) noexcept {
    switch (why) {
        case refusal::no_live_token:
            return "the request has no live token";
        case refusal::no_return_path:
            return "the request names no LID to answer to";
        case refusal::local_failure:
            return "the listener could not ready its queue pair";
    }
    return {};
}

void failure_log::report(const failure& what, instant now) {
    if (const auto dropped = limit_.admit(now)) {
        held_.reset();
        write_(what, *dropped);
        return;
    }
    if (!held_) flush_at_ = now + period;
    held_ = what;
}

void failure_log::flush(instant now) {
    if (!held_ || now < flush_at_) return;
    if (const auto dropped = limit_.admit(now)) write_(*held_, *dropped - 1);
    held_.reset();
}

void failure_log::write_line(const failure& what, std::uint64_t dropped) {
    if (!diag::logs(diag::level::error)) return;
    diag::log_line line{"rdma_cm_error"};
    line.text("level", "error").text("step", name_of(what.at));
    line.text("reason", fixed_text<10>::of("0x", hex{diag::code_of(what.why), 8}).view());
    line.text("why", diag::name_of(what.why)).text("status", fixed_text<11>::of(what.status).view());
    line.number("net", what.net).number("pid", sys::getpid()).text("dev", what.where.device);
    line.text("local", to_text(what.where.local).view()).text("peer", to_text(what.where.peer).view());
    if (dropped != 0) line.number("dropped", dropped);
    diag::write_to_log(line.quoted("detail", what.cause));
}

}  // namespace usersmc::cm
