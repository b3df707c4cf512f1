#include "core/config/pnet_store.hpp"

#include "base/random.hpp"
#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/config/text.hpp"

namespace usersmc::config {
namespace {

constexpr std::string_view prefix = "pnet-";
constexpr off_t largest_file = 1 << 20;
using file_name = fixed_text<63>;

long write_file(int directory, const file_name& name, std::string_view text) {
    const brief_file file{directory, name.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0644};
    if (!file) return file.get();
    // Whoever shares the directory must be able to read it, whatever the umask.
    long status = sys::call(SYS_fchmod, file.get(), 0644);
    while (status >= 0 && !text.empty()) {
        status = sys::call(SYS_write, file.get(), text.data(), text.size());
        text.remove_prefix(std::max(status, 0L));
    }
    return status;
}

}  // namespace

pnet_reading load_pnet_table(net_cookie net) {
    const descriptor_guard guard;
    const int directory = run_directory::fd();
    if (directory < 0) return {.problem = std::string{run_directory::problem().view()}};
    return load_pnet_table(directory, net);
}

pnet_reading load_pnet_table(int directory, net_cookie net) {
    const auto name = file_name::of(prefix, net);
    const auto failure = [&](std::string_view cause) {
        return pnet_reading{.problem = "the run directory's " + std::string{name.view()} + ": " +
                                       std::string{cause}};
    };
    const brief_file file{directory, name.c_str(), O_RDONLY | O_NOFOLLOW};
    if (!file) return file.get() == -ENOENT ? pnet_reading{} : failure(error_text(file.get()));
    const struct stat status = file.status();
    if (!S_ISREG(status.st_mode) || status.st_size > largest_file) return failure("not a PNET table");
    std::string buffer(status.st_size, '\0');
    pnet_reading reading = parse_pnet_table(file.read(buffer));
    return reading.problem.empty() ? reading : failure(reading.problem);
}

int save_pnet_table(int directory, net_cookie net, const pnet_table& table) {
    const auto name = file_name::of(prefix, net);
    if (table.entries().empty()) {
        const long status = sys::call(SYS_unlinkat, directory, name.c_str(), 0);
        return status == -ENOENT ? 0 : static_cast<int>(status);
    }
    const std::string text = to_text(table);
    if (text.size() > largest_file) return -EFBIG;
    const auto draft = file_name::of(name, '.', hex{random_word()});
    long status = write_file(directory, draft, text);
    if (status >= 0) status = sys::call(SYS_renameat2, directory, draft.c_str(), directory, name.c_str(), 0);
    if (status < 0) sys::call(SYS_unlinkat, directory, draft.c_str(), 0);
    return static_cast<int>(status);
}

net_cookie pnet_file_namespace(std::string_view file_name) noexcept {
    if (!file_name.starts_with(prefix)) return 0;
    return parse_number<net_cookie>(file_name.substr(prefix.size())).value_or(0);
}

}  // namespace usersmc::config
