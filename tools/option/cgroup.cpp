#include "tools/option/cgroup.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <memory>
#include <system_error>

namespace usersmc::option {
namespace {

namespace fs = std::filesystem;

bool is_cgroup2(const fs::path& path) {
    struct statfs info {};
    return statfs(path.c_str(), &info) == 0 && info.f_type == CGROUP2_SUPER_MAGIC;
}

fs::path hierarchy_root() {
    const std::unique_ptr<FILE, int (*)(FILE*)> mounts{setmntent("/proc/self/mounts", "re"), endmntent};
    while (const mntent* mount = mounts ? getmntent(mounts.get()) : nullptr) {
        if (std::string_view{mount->mnt_type} == "cgroup2" && is_cgroup2(mount->mnt_dir))
            return mount->mnt_dir;
    }
    throw std::runtime_error{"cgroup v2 is not mounted; mount it with 'mount -t cgroup2 none DIRECTORY'"};
}

fs::path resolve(const fs::path& name) {
    if (name.empty()) return hierarchy_root();
    if (is_cgroup2(name)) return fs::canonical(name);
    const fs::path below_root = hierarchy_root() / name.relative_path();
    if (is_cgroup2(below_root)) return fs::canonical(below_root);
    throw std::runtime_error{name.string() + " is not a cgroup v2 directory, and neither is " +
                             below_root.string()};
}

}  // namespace

cgroup::cgroup(const fs::path& name)
    : path_{resolve(name)}, fd_{open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)} {
    if (fd_ < 0) throw std::system_error{errno, std::generic_category(), "cannot open " + path_.string()};
}

void cgroup::take_turn() const {
    for (int tries = 0; tries < 100 && flock(fd_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
        usleep(50'000);
    }
}

cgroup::~cgroup() {
    close(fd_);
}

}  // namespace usersmc::option
