#pragma once
#include <string_view>

#include "core/diag/status_format.hpp"

/// What `smcd` and `smcr` show of link groups and links, and their log lines. Control thread only. A report
/// lists its subject from construction to destruction; a forked child never destroys its copy.
namespace usersmc::diag {

/// Not 0, unique in this process, and unlikely to be another process's.
std::uint32_t new_link_group_id() noexcept;

/// The tools count a group's connections themselves, from connection_report::joined.
class link_group_report {
public:
    /// Logs `link_added`.
    explicit link_group_report(const link_group_status& status) noexcept;
    /// Logs `link_removed`.
    ~link_group_report();
    link_group_report(const link_group_report&) = delete;
    link_group_report& operator=(const link_group_report&) = delete;

    [[nodiscard]] const link_group_status& status() const noexcept { return status_; }
    /// Logs `link_state` if the type has changed.
    void update(const link_group_status& status) noexcept;

private:
    void log(std::string_view event) const noexcept;

    link_group_status status_;
    status_record* record_;
};

/// One RDMA link of a group.
class link_report {
public:
    /// Logs `link_added`.
    explicit link_report(const link_status& status) noexcept;
    /// Logs `link_removed`.
    ~link_report();
    link_report(const link_report&) = delete;
    link_report& operator=(const link_report&) = delete;

    [[nodiscard]] const link_status& status() const noexcept { return status_; }
    /// Logs `link_state` if the state has changed.
    void update(const link_status& status) noexcept;
    /// The link failed, for the cause in `detail`: logs `link_state` as a warning, and fires smcr_link_down.
    void went_down(std::string_view detail) noexcept;

    /// The RDMA device of one of the group's links, or nothing. From any thread.
    static fixed_text<23> device_of(std::uint32_t link_group) noexcept;
    /// In a forked child.
    static void forget_all() noexcept;

private:
    void log(std::string_view event, std::string_view detail = {}) const noexcept;
    void publish(const link_status& status) noexcept;

    link_status status_;
    status_record* record_;
    link_report* next_ = nullptr;
};

}  // namespace usersmc::diag
