#include "tools/smc_pnet/table_files.hpp"

#include <fmt/core.h>
#include <iconv.h>
#include <net/if.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/config/text.hpp"
#include "tools/launch/printable.hpp"

namespace usersmc::tools {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view action, std::string_view path, long error) {
    throw std::runtime_error{
        fmt::format("cannot {} {}: {}", action, printable(path), config::error_text(error))};
}

int run_directory() {
    const int directory = config::run_directory::fd();
    if (directory < 0) throw std::runtime_error{printable(config::run_directory::problem().view())};
    return directory;
}

bool write_file(const fs::path& path, const std::string& text, const char* mode) {
    FILE* file = std::fopen(path.c_str(), mode);
    if (file == nullptr) return false;
    const bool written = std::fputs(text.c_str(), file) >= 0;
    return std::fclose(file) == 0 && written;
}

/// What Windows calls Unicode text. iconv takes the byte order from the mark.
std::string from_utf16(std::string wide, std::string_view name) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<std::intptr_t>(converter) == -1) fail("decode the UTF-16 of", name, errno);
    std::string text(2 * wide.size(), '\0');
    char* from = wide.data();
    char* to = text.data();
    std::size_t left = wide.size();
    std::size_t room = text.size();
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    text.resize(text.size() - room);
    if (left == 0) return text;
    throw std::runtime_error{fmt::format("{}: line {}: not valid UTF-16: save the file as UTF-8",
                                         printable(name), std::ranges::count(text, '\n') + 1)};
}

bool interface_exists(std::string_view name) {
    return if_nametoindex(std::string{name}.c_str()) != 0;
}

}  // namespace

pnet_table stored_table(net_cookie net) {
    config::pnet_reading reading = config::load_pnet_table(run_directory(), net);
    if (reading.problem.empty()) return std::move(reading.table);
    throw std::runtime_error{reading.problem + "; --flush or --import replaces it"};
}

std::map<net_cookie, pnet_table> stored_tables(const scope& where) {
    std::map<net_cookie, pnet_table> tables{{where.own(), stored_table(where.own())}};
    const fs::path inner = fs::path{config::run_directory::path().view()} / config::run_directory::inner_name;
    for (const auto& file : fs::directory_iterator{inner}) {
        const net_cookie net = config::pnet_file_namespace(file.path().filename().native());
        if (net != 0 && where.contains(net)) tables[net] = stored_table(net);
    }
    return tables;
}

void replace_table(net_cookie net, const std::function<pnet_table()>& make) {
    const config::brief_file turn{run_directory(), ".", O_RDONLY | O_DIRECTORY};
    const auto place = config::run_directory::path();
    if (flock(turn.get(), LOCK_EX) != 0) fail("lock", place.view(), errno);
    const int status = config::save_pnet_table(turn.get(), net, make());
    if (status == -EPERM) throw std::runtime_error{"this namespace's table belongs to another user"};
    if (status < 0) fail("store the table in", place.view(), status);
}

pnet_table import_table(const std::string& path) {
    constexpr std::size_t largest = 1 << 20;
    const std::string name = path == "-" ? "standard input" : path;
    const std::unique_ptr<FILE, int (*)(FILE*)> file{path == "-" ? stdin : std::fopen(path.c_str(), "re"),
                                                     std::fclose};
    if (!file) fail("read", name, errno);
    std::string text(largest + 1, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), file.get()));
    if (std::ferror(file.get()) != 0) fail("read", name, errno);
    if (text.size() > largest) fail("read", name, EFBIG);
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
        text = from_utf16(std::move(text), name);
    // More likely a failed export than a wish.
    if (config::trimmed(text).find_first_not_of(" \t\r\n,;\"") == std::string_view::npos)
        throw std::runtime_error{printable(name) + " is empty; --flush removes all entries"};

    config::pnet_reading reading = config::parse_pnet_table(text, interface_exists);
    if (reading.problem.empty()) return std::move(reading.table);
    throw std::runtime_error{fmt::format("{}: {}", printable(name), reading.problem)};
}

void export_table(const pnet_table& table, const std::string& path) {
    const std::string text = config::to_text(table);
    if (path == "-") return fmt::print("{}", text);
    std::error_code error;
    const fs::file_status old = fs::status(path, error);
    if (fs::exists(old) && !fs::is_regular_file(old)) {
        if (!write_file(path, text, "we")) fail("write", path, errno);
        return;
    }
    const fs::path target = fs::exists(old) ? fs::canonical(path) : fs::path{path};
    const fs::path draft = fmt::format("{}.{}", target.native(), getpid());
    if (write_file(draft, text, "wxe")) {
        if (fs::exists(old)) fs::permissions(draft, old.permissions(), error);
        if (std::rename(draft.c_str(), target.c_str()) == 0) return;
    }
    const int cause = errno;
    if (cause != EEXIST) fs::remove(draft, error);
    fail("write", path, cause);
}

}  // namespace usersmc::tools
