#pragma once
#include <cstddef>
#include <cstdint>

#include "base/address.hpp"
#include "base/fixed_text.hpp"
#include "core/config/rules.hpp"

namespace usersmc::config {

// Each enumeration is in the order of its words in the option table.
enum class log_level : std::uint8_t { off, error, warn, info, debug };
enum class log_format : std::uint8_t { text, json };
enum class switch_policy : std::uint8_t { automatic, early, never };
enum class fabric_choice : std::uint8_t { automatic, shm, rdma };
enum class trust_domain : std::uint8_t { net_namespace, run_directory };
enum class rdma_cm_policy : std::uint8_t { automatic, always };
enum class version_policy : std::uint8_t { automatic, v1 };

/// Absolute, or empty for the default.
using path_text = fixed_text<1023>;

/// The SMC_* variables. Names, defaults and help are in the option table (options.cpp).
struct settings {
    log_level log{};
    path_text log_file;
    log_format format{};
    switch_policy switching{};
    fabric_choice fabric{};
    path_text run_directory;
    trust_domain trust{};
    rule_list allow;
    rule_list deny;
    bool strict = false;
    /// Powers of two from 16 KiB to 512 MiB.
    std::size_t receive_ring = 0;
    std::size_t send_ring = 0;
    std::uint64_t memory_cap = 0;
    path_text capture_file;
    std::uint64_t capture_limit = 0;
    rdma_cm_policy rdma_cm{};
    std::optional<std::uint8_t> rdma_traffic_class;
    bool kernel_peers = false;
    version_policy version{};

    [[nodiscard]] bool allows(const flow& ends) const noexcept {
        return !deny.matches(ends) && (allow.empty() || allow.matches(ends));
    }
};

/// Read from the environment on the first call, which should come before the program can change it. Safe
/// before constructors and in signal handlers. A setuid program gets the defaults, and so does a bad value.
const settings& current() noexcept;

}  // namespace usersmc::config
