#pragma once
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "tests/simulation/engine/boundary.hpp"

namespace usersmc::simulation {

inline constexpr std::size_t page_size = 4096;

/// Zeroed memory that is handed out in order, and taken back all at once.
class arena {
public:
    explicit arena(std::size_t capacity);
    /// Null if it is used up.
    std::byte* take(std::size_t size) noexcept;
    [[nodiscard]] std::span<std::byte> used() const noexcept { return {start_, used_}; }
    [[nodiscard]] bool contains(const volatile void* address) const noexcept {
        return address >= start_ && address < start_ + used_;
    }
    void replace_with(std::span<const std::byte> saved) noexcept;
    /// Cheaper than `replace_with` where few of the pages were touched.
    void discard() noexcept;

private:
    std::byte* start_;
    std::size_t capacity_;
    std::size_t used_ = 0;
};

/// The private memory of a process that is not in its image at present. Empty for a new program.
struct saved_memory {
    std::vector<std::byte> globals;
    std::vector<std::byte> heap;
};

/// One loaded copy of the engine, with its globals and its heap. Each end of the connections has its own.
/// A process and its forked children need the same addresses, so they take turns in one image.
class image {
public:
    explicit image(const std::string& path);

    [[nodiscard]] const engine_entries& entries() const noexcept { return *entries_; }
    arena& heap() noexcept { return heap_; }
    /// The running thread's thread-local variables, and those of a new one.
    [[nodiscard]] std::span<std::byte> thread_locals() const noexcept { return thread_locals_; }
    [[nodiscard]] const std::vector<std::byte>& new_thread_locals() const noexcept {
        return new_thread_locals_;
    }

    void save(saved_memory& into) const;
    void restore(const saved_memory& from) noexcept;

    /// For the handler of SIGSEGV. The globals are megabytes of which little is used, so each page is
    /// read-only until its first write, and only those that have been written are ever copied.
    bool admit_write(void* address) noexcept;

private:
    const engine_entries* entries_ = nullptr;
    std::span<std::byte> globals_;
    std::span<std::byte> thread_locals_;
    std::vector<std::byte> new_thread_locals_;
    std::vector<std::byte*> written_pages_;
    std::vector<std::byte> as_loaded_;  ///< In the order of `written_pages_`.
    arena heap_{std::size_t{256} << 20};
};

}  // namespace usersmc::simulation
