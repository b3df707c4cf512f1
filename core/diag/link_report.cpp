#include "core/diag/link_report.hpp"

#include <sys/sdt.h>

#include "base/hidden_fd.hpp"
#include "base/random.hpp"
#include "core/diag/log.hpp"
#include "core/diag/process.hpp"
#include "core/diag/status_file.hpp"

namespace usersmc::diag {
namespace {

// Only has to differ from call to call.
constinit std::atomic<std::uint32_t> last_id{0};
// The list and its members' `status_` belong to the descriptor guard.
constinit link_report* all_links = nullptr;

template <class Fill>
void store(status_record* record, record_kind kind, Fill fill) noexcept {
    if (record == nullptr) return;
    {
        const record_change change{*record};
        // Clears what a larger record has left, since a later release may put fields there.
        record->connection = {};
        fill(*record);
        std::atomic_ref{record->head.kind}.store(kind, std::memory_order_relaxed);
    }
    status_file::refresh();
}

void discard(status_record* record) noexcept {
    if (record == nullptr) return;
    store(record, record_kind::free, [](status_record&) {});
    status_file::release(record);
}

log_line line_about(std::string_view event, mode fabric, net_cookie net, std::uint32_t group) noexcept {
    log_line line{event};
    line.text("mode", name_in(mode_names, fabric))
        .number("net", net)
        .number("pid", process_id())
        .text("link_group", fixed_text<15>::of(hex{group, 8}).view());
    return line;
}

}  // namespace

std::uint32_t new_link_group_id() noexcept {
    // Random steps keep a forked child's IDs apart from its parent's; they repeat only after 2^16 groups.
    constexpr std::uint32_t largest_step = 1U << 16U;
    std::uint32_t unset = 0;
    last_id.compare_exchange_strong(unset, static_cast<std::uint32_t>(random_word()));
    const auto step = static_cast<std::uint32_t>(1 + random_word() % largest_step);
    const std::uint32_t id = last_id.fetch_add(step) + step;
    return id != 0 ? id : 1;
}

link_group_report::link_group_report(const link_group_status& status) noexcept
    : status_{status}, record_{status_file::acquire()} {
    update(status);
    log("link_added");
}

link_group_report::~link_group_report() {
    log("link_removed");
    discard(record_);
}

void link_group_report::update(const link_group_status& status) noexcept {
    const bool type_changed = status.type != status_.type;
    status_ = status;
    store(record_, record_kind::link_group, [&](status_record& record) { record.group = status_; });
    if (type_changed) log("link_state");
}

void link_group_report::log(std::string_view event) const noexcept {
    if (!logs(level::info)) return;
    log_line line = line_about(event, status_.fabric, status_.net, status_.id);
    line.text("role", name_in(role_names, status_.side))
        .text("type", name_in(group_type_names, status_.type));
    if (status_.peer_pid != 0) line.number("peer_pid", status_.peer_pid);
    if (!status_.peer_host.view().empty()) line.text("peer_host", status_.peer_host.view());
    write_to_log(line);
}

link_report::link_report(const link_status& status) noexcept : record_{status_file::acquire()} {
    publish(status);
    log("link_added");
    const descriptor_guard guard;
    next_ = std::exchange(all_links, this);
}

link_report::~link_report() {
    log("link_removed");
    discard(record_);
    const descriptor_guard guard;
    link_report** place = &all_links;
    while (*place != nullptr && *place != this) place = &(*place)->next_;
    if (*place == this) *place = next_;
}

void link_report::publish(const link_status& status) noexcept {
    const descriptor_guard guard;
    status_ = status;
    store(record_, record_kind::link, [&](status_record& record) { record.link = status_; });
}

void link_report::update(const link_status& status) noexcept {
    const bool state_changed = status.state != status_.state;
    publish(status);
    if (state_changed) log("link_state");
}

void link_report::went_down(std::string_view detail) noexcept {
    const auto device = fixed_text<64>::of(status_.ib_device.view());
    STAP_PROBE6(smc, smcr_link_down, this, status_.link_group, status_.net, static_cast<int>(status_.state),
                device.c_str(), __builtin_return_address(0));
    link_status failed = status_;
    failed.state = link_state::inactive;
    publish(failed);
    log("link_state", detail.empty() ? "link down" : detail);
}

void link_report::log(std::string_view event, std::string_view detail) const noexcept {
    if (!logs(detail.empty() ? level::info : level::warn)) return;
    log_line line = line_about(event, mode::smcr, status_.net, status_.link_group);
    line.number("link", status_.number)
        .text("state", name_in(link_state_names, status_.state))
        .text("ibdev", status_.ib_device.view())
        .number("ibport", status_.port)
        .text("netdev", status_.net_device.view());
    if (!detail.empty()) line.quoted("detail", detail);
    write_to_log(line);
}

fixed_text<23> link_report::device_of(std::uint32_t link_group) noexcept {
    const descriptor_guard guard;
    for (const link_report* link = all_links; link != nullptr; link = link->next_) {
        if (link->status_.link_group == link_group) return fixed_text<23>::of(link->status_.ib_device.view());
    }
    return {};
}

void link_report::forget_all() noexcept {
    all_links = nullptr;
}

}  // namespace usersmc::diag
