#include "tools/common/command_line.hpp"
#include "tools/smc_chk/checks.hpp"

int main(int count, char** arguments) {
    using namespace usersmc::tools;
    live_test test;
    std::optional<std::string> port;
    std::optional<std::string> interface;
    std::optional<std::string> code;
    std::optional<std::string> program;
    bool reasons_page = false;

    command_line cli{
        "smc_chk", "Says whether connections will be accelerated, and if not, what to change.",
        "With no option it checks this namespace: run directory, limits, TCP option and RDMA devices."};
    cli.option("-C,--connect", "HOST", test.host, "Test a connection to HOST");
    cli.flag("-S,--server", test.serve, "Serve such tests until interrupted; with -C, only this one");
    cli.option("-p,--port", "PORT", port, "The test's port (37373)");
    cli.flag("-6,--ipv6", test.ipv6, "Test with IPv6 only");
    cli.flag("-d,--debug", test.debug, "Show the library's log of the test");
    cli.option("-i,--pnetid", "IFACE", interface, "Print an interface's PNET ID");
    cli.option("--explain", "CODE", code, "Explain a reason, given by code or name");
    cli.option("--program", "PATH", program, "Say whether a program can load the library");
    cli.flag("--reasons-page", reasons_page, "Print every reason, as Markdown");
    cli.flag("--json", test.json, "Print JSON");

    return cli.run({arguments + 1, arguments + count}, [&] {
        const bool is_live = test.host || test.serve;
        if (is_live + interface.has_value() + code.has_value() + program.has_value() + reasons_page > 1) {
            throw usage_error{"-C and -S, -i, --explain, --program and --reasons-page exclude each other"};
        }
        if (!is_live && (port || test.ipv6)) throw usage_error{"-p and -6 need -C or -S"};
        if (code) return explain(*code, test.json);
        if (program) return check_program(*program, test.json);
        if (interface) return print_pnet_id(*interface, test.json);
        if (reasons_page) return print_reasons_page();
        if (is_live) {
            test.port = number_between("-p", port.value_or("37373"), 1, UINT16_MAX);
            return run_live_test(test, arguments);
        }
        findings all;
        check_host(all);
        check_rdma(all);
        return print_findings(all, test.json);
    });
}
