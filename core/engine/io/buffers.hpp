#pragma once
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstddef>

namespace usersmc::io {

/// The most that one call moves, as in the kernel.
inline constexpr std::size_t max_transfer = INT_MAX & ~0xfff;

/// The program's buffers, measured as the kernel does.
struct buffers {
    buffers(const iovec* array, std::size_t count) noexcept
        : parts{array}, is_invalid{count > UIO_MAXIOV || (array == nullptr && count > 0)} {
        for (std::size_t i = 0; i < count && !is_invalid; ++i) {
            is_invalid = array[i].iov_len > SSIZE_MAX;
            has_null = has_null || (array[i].iov_base == nullptr && array[i].iov_len > 0);
            size = std::min(size + array[i].iov_len, max_transfer);
        }
    }

    const iovec* parts;
    std::size_t size = 0;
    /// The kernel refuses the array before it touches the stream.
    bool is_invalid;
    bool has_null = false;
};

}  // namespace usersmc::io
