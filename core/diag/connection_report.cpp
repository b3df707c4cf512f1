#include "core/diag/connection_report.hpp"

#include "core/diag/link_report.hpp"
#include "core/diag/log.hpp"
#include "core/diag/process.hpp"
#include "core/diag/status_file.hpp"
#include "core/diag/tally.hpp"

namespace usersmc::diag {
namespace {

fixed_text<15> code_text(std::uint32_t code) noexcept {
    return fixed_text<15>::of("0x", hex{code, 8});
}

log_line line_about(std::string_view event, const connection_status& status, verdict outcome) noexcept {
    log_line line{event};
    line.text("mode", name_in(mode_names, outcome.transport));
    if (outcome.transport == mode::tcp) {
        line.text("reason", code_text(code_of(outcome.why)).view()).text("why", name_of(outcome.why));
    }
    line.number("net", status.net)
        .number("pid", process_id())
        .text("local", to_text(status.local).view())
        .text("peer", to_text(status.peer).view());
    return line;
}

void log_switch(const connection_status& status) noexcept {
    log_line line = line_about("switch", status, {status.fabric, reason::none});
    write_to_log(line.text("link_group", fixed_text<15>::of(hex{status.link_group, 8}).view()));
}

void log_fallback(const connection_status& status, std::string_view detail) noexcept {
    log_line line = line_about("fallback", status, {mode::tcp, status.why});
    line.quoted("detail", detail);
    if (status.peer_code != 0) {
        line.text("peer_reason", code_text(status.peer_code).view())
            .text("peer_why", name_of(reason{status.peer_code}));
    }
    write_to_log(line);
}

void clear_fallback(connection_status& status) noexcept {
    status.why = reason::none;
    status.peer_code = 0;
    status.detail = {};
}

void log_close(const connection_status& status) noexcept {
    log_line line = line_about("close", status, verdict_on(status, true));
    const traffic& moved = status.moved;
    line.number("smc_tx", moved.smc_tx).number("smc_rx", moved.smc_rx);
    write_to_log(line.number("tcp_tx", moved.tcp_tx).number("tcp_rx", moved.tcp_rx));
}

}  // namespace

bool connection_report::open(record_kind kind, const flow& ends, int socket, role side) noexcept {
    end();
    record_ = status_file::acquire();
    if (record_ == nullptr) return false;
    const record_change change{*record_};
    record_->connection = {.net = ends.net,
                           .local = ends.local,
                           .peer = ends.peer,
                           .fd = socket,
                           .side = side,
                           .owes_outcome = 1};
    std::atomic_ref{record_->head.kind}.store(kind, std::memory_order_relaxed);
    return true;
}

void connection_report::begin(const flow& ends, int socket, bool is_client, bool is_resumed) noexcept {
    start();
    if (!open(record_kind::connection, ends, socket, is_client ? role::client : role::server)) return;
    captures_ = config::current().capture_file.size() != 0;
    if (captures_) capture::write_handshake(status());
    is_resumed ? tally::prepare(ends.net) : tally::add_connection(ends.net, status().side);
    status_file::refresh();
}

void connection_report::begin_listening(net_cookie net, const endpoint& local, int socket) noexcept {
    open(record_kind::listener, {.net = net, .local = local}, socket, role::server);
    tally::prepare(net);
    status_file::refresh();
}

void connection_report::joined(mode kind, std::uint32_t link_group, bool has_kernel_peer) noexcept {
    if (record_ == nullptr) return;
    device_ = kind == mode::smcr ? link_report::device_of(link_group).view() : std::string_view{};
    const record_change change{*record_};
    status().fabric = kind;
    status().link_group = link_group;
    status().has_kernel_peer = has_kernel_peer ? 1 : 0;
    clear_fallback(status());
    status().send_ring = static_cast<std::uint32_t>(config::current().send_ring);
    status().receive_ring = static_cast<std::uint32_t>(config::current().receive_ring);
}

void connection_report::switched() noexcept {
    if (record_ == nullptr || status().has_switched != 0) return;
    status().has_switched = 1;
    totals more;
    fabric_totals& lanes = more.of(status().fabric);

    lanes.send_rings[size_class(status().send_ring)] = 1;
    lanes.receive_rings[size_class(status().receive_ring)] = 1;
    tally::add(status().net, more);
    status_file::refresh();
    if (logs(level::info)) log_switch(status());
}

void connection_report::set_windows(std::size_t send, window_limit send_limit, std::size_t receive,
                                    window_limit receive_limit) noexcept {
    if (record_ == nullptr) return;
    const record_change change{*record_};
    status().send_ring = static_cast<std::uint32_t>(send);
    status().send_limit = send_limit;
    status().receive_ring = static_cast<std::uint32_t>(receive);
    status().receive_limit = receive_limit;
}

void connection_report::left_group() noexcept {
    if (record_ == nullptr) return;
    const record_change change{*record_};
    status().link_group = 0;
}

void connection_report::fell_back(reason why, std::string_view detail, std::uint32_t peer_code) noexcept {
    if (record_ == nullptr || (status().why == why && status().peer_code == peer_code)) return;
    {
        const record_change change{*record_};
        status().why = why;
        status().peer_code = peer_code;
        status().detail = detail;
    }
    STAP_PROBE4(smc, smc_switch_to_fallback, this, status().fd, status().net, code_of(why));

    status_file::refresh();
    const bool is_failure = config::current().strict && why != reason::denied_by_rule &&
                            why != reason::switched_off && peer_code != code_of(reason::switched_off);
    if (logs(is_failure ? level::error : level::info)) log_fallback(status(), detail);
}

void connection_report::resumed() noexcept {
    if (record_ == nullptr) return;
    {
        const record_change change{*record_};
        clear_fallback(status());
    }
    status_file::refresh();
}

void connection_report::took_back(take_back_cause cause, std::size_t count) noexcept {
    if (record_ == nullptr) return;
    {
        const record_change change{*record_};
        traffic& moved = status().moved;
        const std::uint64_t returned = std::min<std::uint64_t>(count, moved.smc_tx);
        moved.smc_tx -= returned;
        moved.tcp_tx += returned;
        moved.taken_back += returned;
    }
    totals more;
    more.of(status().fabric).take_backs[static_cast<std::size_t>(cause)] = 1;
    tally::add(status().net, more);
    status_file::refresh();
    log(level::debug, "take_back", status().net, to_text(status().local), " to ", to_text(status().peer),
        ": ", count, " bytes, ", name_in(take_back_cause_names, cause));
}

void connection_report::end(bool counts_outcome) noexcept {
    if (record_ == nullptr) return;
    const bool is_connection = record_->head.kind == record_kind::connection;
    if (is_connection && logs(level::info)) log_close(status());
    if (std::exchange(captures_, false)) capture::write_close(status());
    {
        const record_change change{*record_};
        std::atomic_ref{record_->head.kind}.store(record_kind::free, std::memory_order_relaxed);
        if (is_connection) tally::add_end(status(), counts_outcome);
    }
    status_file::release(std::exchange(record_, nullptr));
    status_file::refresh();
}

}  // namespace usersmc::diag
