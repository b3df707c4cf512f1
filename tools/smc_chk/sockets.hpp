#pragma once
#include <string>
#include <string_view>

/// The two ends of smc_chk's live test. Failures throw.
namespace usersmc::tools {

/// What our server says first. The client sends nothing to any other.
inline constexpr std::string_view greeting = "usersmc smc_chk\n";

int listen_on(unsigned port, bool only_ipv6);
/// Greets each client and echoes what it sends.
[[noreturn]] void serve(int listener);
int connect_to(const std::string& host, unsigned port, bool only_ipv6);

}  // namespace usersmc::tools
