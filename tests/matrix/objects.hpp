#pragma once
#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "tests/native/program.hpp"

namespace testing {

/// A file that the servers hand out. Its size is also its name.
struct object {
    int fd;
    std::string_view bytes;
};

/// From the smallest up.
inline std::vector<object> map_objects(const char* path, std::size_t largest = SIZE_MAX) {
    DIR* directory = opendir(path);
    if (directory == nullptr) fail(path);
    std::vector<object> objects;
    while (const dirent* entry = readdir(directory)) {
        const std::size_t size = std::strtoul(entry->d_name, nullptr, 10);
        if (size == 0 || size > largest) continue;
        const int fd = checked(openat(dirfd(directory), entry->d_name, O_RDONLY), entry->d_name);
        const void* bytes = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
        if (bytes == MAP_FAILED) fail("mmap");
        objects.push_back({fd, {static_cast<const char*>(bytes), size}});
    }
    closedir(directory);
    std::ranges::sort(objects, {}, [](const object& each) { return each.bytes.size(); });
    return objects;
}

}  // namespace testing
