#include "tools/common/command_line.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>

#include "core/config/text.hpp"
#include "tools/launch/printable.hpp"

namespace usersmc::tools {

command_line::command_line(const std::string& name, const std::string& summary, const std::string& footer)
    : app_{std::make_unique<CLI::App>(summary, name)} {
    app_->set_help_flag("-h,--help", "Print this help");
    app_->set_version_flag("-v,--version", name + " (usersmc) " USERSMC_VERSION, "Print the version");
    app_->footer(footer);
}

command_line::~command_line() = default;

void command_line::flag(const std::string& names, bool& target, const std::string& help) {
    app_->add_flag(names, target, help);
}

void command_line::counter(const std::string& names, int& target, const std::string& help) {
    app_->add_flag(names, target, help);
}

void command_line::option(const std::string& names, const std::string& value_name,
                          std::optional<std::string>& target, const std::string& help) {
    const auto store = [&target](const std::string& value) { target = value; };
    app_->add_option_function<std::string>(names, store, help)->type_name(value_name);
}

void command_line::words(const std::string& name, word_list& target, const std::string& help) {
    app_->add_option(name, target, help)->type_name("");
}

std::string command_line::help() const {
    return app_->help();
}

int command_line::run(word_list arguments, const std::function<int()>& body) {
    const auto report = [&](const std::string& message, int status) {
        std::fputs(fmt::format("{}: {}\n", app_->get_name(), message).c_str(), stderr);
        return status;
    };
    try {
        std::reverse(arguments.begin(), arguments.end());
        app_->parse(std::move(arguments));
        const int status = body();
        return std::fflush(stdout) == 0 ? status : report("cannot write to standard output", 1);
    } catch (const CLI::Success& request) {
        return app_->exit(request);
    } catch (const CLI::ParseError& error) {
        return report(fmt::format("{}; see {} --help", printable(error.what()), app_->get_name()), 2);
    } catch (const usage_error& error) {
        return report(error.what(), 2);
    } catch (const std::exception& error) {
        return report(error.what(), 1);
    }
}

unsigned number_between(const std::string& flag, const std::string& text, unsigned lowest, unsigned highest) {
    const auto number = config::parse_number<unsigned>(config::trimmed(text));
    if (number && *number >= lowest && *number <= highest) return *number;
    throw usage_error{fmt::format("{}: '{}' is not valid; valid: a whole number from {} to {}", flag,
                                  printable(text), lowest, highest)};
}

}  // namespace usersmc::tools
