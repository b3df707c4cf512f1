#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace usersmc::tools {

/// Ends a command with status 2. Any other exception ends it with 1.
struct usage_error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

using word_list = std::vector<std::string>;

/// A command's options, which may stand anywhere. It has -h and -v from the start. CLI11 stays behind it, in
/// one translation unit.
class command_line {
public:
    command_line(const std::string& name, const std::string& summary, const std::string& footer = "");
    ~command_line();

    /// `names` as in "-a,--all". Each target must outlive `run`.
    void flag(const std::string& names, bool& target, const std::string& help);
    void counter(const std::string& names, int& target, const std::string& help);
    void option(const std::string& names, const std::string& value_name, std::optional<std::string>& target,
                const std::string& help);
    void words(const std::string& name, word_list& target, const std::string& help);

    [[nodiscard]] std::string help() const;
    /// Parses `arguments`, which lack the command's name, then calls `body`. Reports any failure in one line,
    /// and returns the exit status.
    int run(word_list arguments, const std::function<int()>& body);

private:
    std::unique_ptr<CLI::App> app_;
};

/// Throws usage_error, naming `flag`, unless `text` is a number in the range.
unsigned number_between(const std::string& flag, const std::string& text, unsigned lowest, unsigned highest);

}  // namespace usersmc::tools
