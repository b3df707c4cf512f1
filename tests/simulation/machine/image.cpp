#include "tests/simulation/machine/image.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace usersmc::simulation {
namespace {

/// The host's, which may be larger than the model's.
const auto host_page = static_cast<std::size_t>(getpagesize());

std::byte* start_of_page(std::uintptr_t address) noexcept {
    return reinterpret_cast<std::byte*>(address / host_page * host_page);
}

dl_phdr_info headers_of(const std::string& path) {
    dl_phdr_info found{.dlpi_name = path.c_str()};
    dl_iterate_phdr(
        [](dl_phdr_info* each, std::size_t /*size*/, void* result) {
            auto& wanted = *static_cast<dl_phdr_info*>(result);
            if (std::strcmp(each->dlpi_name, wanted.dlpi_name) == 0) wanted = *each;
            return 0;
        },
        &found);
    return found;
}

}  // namespace

arena::arena(std::size_t capacity)
    : start_{static_cast<std::byte*>(mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))},
      capacity_{capacity} {
    if (start_ == MAP_FAILED) throw std::bad_alloc{};
    madvise(start_, capacity, MADV_NOHUGEPAGE);
}

std::byte* arena::take(std::size_t size) noexcept {
    size = (size + page_size - 1) / page_size * page_size;
    if (size > capacity_ - used_) return nullptr;
    used_ += size;
    return start_ + used_ - size;
}

void arena::replace_with(std::span<const std::byte> saved) noexcept {
    if (!saved.empty()) std::memcpy(start_, saved.data(), saved.size());
    if (used_ > saved.size()) std::memset(start_ + saved.size(), 0, used_ - saved.size());
    used_ = saved.size();
}

void arena::discard() noexcept {
    madvise(start_, used_, MADV_DONTNEED);
    used_ = 0;
}

image::image(const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw std::runtime_error{dlerror()};
    // It is thread-local, so asking for it also makes libc publish where those variables are.
    entries_ = static_cast<const engine_entries*>(dlsym(library, "simulated_engine"));
    const dl_phdr_info loaded = headers_of(path);
    if (entries_ == nullptr || loaded.dlpi_tls_data == nullptr)
        throw std::runtime_error{path + ": no engine"};

    std::byte* first = nullptr;
    std::byte* last = nullptr;
    for (const auto& part : std::span{loaded.dlpi_phdr, loaded.dlpi_phnum}) {
        const std::uintptr_t start = loaded.dlpi_addr + part.p_vaddr;
        if (part.p_type == PT_TLS)
            thread_locals_ = {static_cast<std::byte*>(loaded.dlpi_tls_data), part.p_memsz};
        if (part.p_type != PT_LOAD || (part.p_flags & PF_W) == 0) continue;
        if (first == nullptr) first = start_of_page(start);
        last = start_of_page(start + part.p_memsz + host_page - 1);
    }
    new_thread_locals_.assign(thread_locals_.begin(), thread_locals_.end());
    globals_ = {first, last};
    written_pages_.reserve(globals_.size() / host_page);
    as_loaded_.reserve(globals_.size());
    mprotect(globals_.data(), globals_.size(), PROT_READ);
}

bool image::admit_write(void* address) noexcept {
    std::byte* page = start_of_page(reinterpret_cast<std::uintptr_t>(address));
    if (page < globals_.data() || page >= globals_.data() + globals_.size()) return false;
    written_pages_.push_back(page);
    as_loaded_.insert(as_loaded_.end(), page, page + host_page);
    return mprotect(page, host_page, PROT_READ | PROT_WRITE) == 0;
}

void image::save(saved_memory& into) const {
    into.globals.clear();
    for (std::byte* page : written_pages_) into.globals.insert(into.globals.end(), page, page + host_page);
    into.heap.assign(heap_.used().begin(), heap_.used().end());
}

void image::restore(const saved_memory& from) noexcept {
    std::size_t at = 0;
    for (std::byte* page : written_pages_) {
        std::memcpy(page, at < from.globals.size() ? &from.globals[at] : &as_loaded_[at], host_page);
        at += host_page;
    }
    heap_.replace_with(from.heap);
}

}  // namespace usersmc::simulation
