#pragma once
#include <cstddef>
#include <span>
#include <utility>

namespace usersmc {

/// Owns an mmap region. A failed mapping is empty.
class mapping {
public:
    constexpr mapping() noexcept = default;
    /// Private memory, out of core dumps: rings and the heap both hold bytes of the program's.
    static mapping anonymous(std::size_t size) noexcept;
    /// Anonymous memory that stays shared with forked children.
    static mapping shared_with_children(std::size_t size) noexcept;
    /// A shared mapping of the start of a file.
    static mapping of_file(int fd, std::size_t size, bool writable = true) noexcept;
    /// A System V segment, whose size is `size`.
    static mapping of_segment(int id, std::size_t size, bool writable) noexcept;

    mapping(mapping&& other) noexcept : bytes_{std::exchange(other.bytes_, {})} {}
    mapping& operator=(mapping&& other) noexcept {
        std::swap(bytes_, other.bytes_);
        return *this;
    }
    ~mapping();

    /// A forked child does not get the region, so it must `release` its copy of this object.
    void hide_from_children() const noexcept;
    void show_to_children() const noexcept;
    /// The program may have wiped its own copy of what is here. It holds in children too.
    void keep_out_of_core_dumps() const noexcept;
    /// Unmaps the whole pages in `part` of a region that has been released.
    static void unmap(std::span<std::byte> part) noexcept;
    /// Gives up ownership without unmapping.
    std::span<std::byte> release() noexcept { return std::exchange(bytes_, {}); }

    explicit operator bool() const noexcept { return !bytes_.empty(); }
    [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }
    template <class T>
    [[nodiscard]] T* as() const noexcept {
        return reinterpret_cast<T*>(bytes_.data());
    }

private:
    mapping(std::size_t size, int protection, int flags, int fd) noexcept;
    std::span<std::byte> bytes_;
};

}  // namespace usersmc
