#include "core/transport/smcr/cm/library.hpp"

#include <dlfcn.h>

#include <vector>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"

namespace usersmc::cm {
namespace {

constexpr const char* file_name = "librdmacm.so.1";

/// On the heap and never freed, because the library has no global destructors.
struct loaded_copy {
    std::weak_ptr<library> user;
    void* handle = nullptr;
    int pid = 0;
};
constinit loaded_copy* loaded = nullptr;

bool is_loaded() noexcept {
    void* handle = dlopen(file_name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle != nullptr) dlclose(handle);
    return handle != nullptr;
}

std::vector<ibv_context*> open_devices(const library& calls) {
    int count = 0;
    ibv_context** list = calls.rdma_get_devices(&count);
    if (list == nullptr) return {};
    std::vector<ibv_context*> devices{list, list + count};
    calls.rdma_free_devices(list);
    return devices;
}

}  // namespace

std::shared_ptr<library> library::load(std::string& why_not) {
    const descriptor_guard guard;
    if (loaded == nullptr) loaded = new loaded_copy;
    if (loaded->pid != sys::getpid()) {
        if (loaded->handle != nullptr) dlclose(loaded->handle);
        *loaded = {.pid = sys::getpid()};
    }
    if (auto shared = loaded->user.lock()) return shared;

    std::shared_ptr<library> calls{new library};
    const bool is_private = !is_loaded();
    // Its devices are closed after it has gone, by code that must not go with it.
    dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NODELETE);
    calls->handle_ = dlopen(file_name, RTLD_NOW);
    bool whole = calls->handle_ != nullptr;
#define USERSMC_RESOLVE(name) \
    whole = whole &&          \
            (calls->name = reinterpret_cast<decltype(&::name)>(dlsym(calls->handle_, #name))) != nullptr;
    USERSMC_LIBRDMACM_CALLS(USERSMC_RESOLVE)
#undef USERSMC_RESOLVE
    if (!whole) {
        why_not = dlerror();
        return nullptr;
    }
    calls->is_private_ = is_private;
    loaded->user = calls;
    loaded->handle = calls->handle_;
    return calls;
}

library::~library() {
    const descriptor_guard guard;
    const auto devices = is_private_ ? open_devices(*this) : std::vector<ibv_context*>{};
    if (handle_ != nullptr) dlclose(handle_);
    loaded->handle = nullptr;
    if (is_loaded()) return;
    for (ibv_context* device : devices) {
        hidden_fd::forget(device->cmd_fd);
        hidden_fd::forget(device->async_fd);
        ibv_close_device(device);
    }
}

void library::refresh_devices() const {
    const descriptor_guard guard;
    for (ibv_context* device : open_devices(*this)) {
        for (int* fd : {&device->cmd_fd, &device->async_fd}) {
            if (is_private_ && *fd >= 0 && !hidden_fd::is_hidden(*fd)) *fd = hidden_fd::lift(*fd);
        }
    }
}

}  // namespace usersmc::cm
