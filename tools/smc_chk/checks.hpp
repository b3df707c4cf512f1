#pragma once
#include <optional>
#include <string>
#include <vector>

#include "core/diag/reason.hpp"

/// The modes of smc_chk. Each returns the exit status.
namespace usersmc::tools {

struct finding {
    /// `note` marks something optional that is absent; only `fail` keeps every connection on TCP.
    enum class grade { ok, note, warn, fail };
    std::string subject;
    grade result;
    std::string detail;
    std::string remedy;
};
using findings = std::vector<finding>;

/// Returns 1 if any failed.
int print_findings(const findings& all, bool as_json);
void check_host(findings& all);
void check_rdma(findings& all);
int check_program(const std::string& name, bool as_json);
int print_pnet_id(const std::string& interface, bool as_json);

/// A code in hexadecimal or decimal, our name, or the kernel's.
std::optional<diag::reason> parse_reason(std::string_view text);
int explain(const std::string& text, bool as_json);
/// Code, name, meaning and remedy.
void print_reason(diag::reason why, std::string_view indent = "");
/// docs/reasons.md.
int print_reasons_page();

struct live_test {
    std::optional<std::string> host;
    bool serve = false;
    unsigned port = 0;
    bool ipv6 = false;
    bool debug = false;
    bool json = false;
};
/// First starts this command again under smc_run, with the same `arguments`.
int run_live_test(const live_test& test, char** arguments);

}  // namespace usersmc::tools
