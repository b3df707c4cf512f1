#pragma once
#include <memory>

#include "core/engine/scratch.hpp"

namespace usersmc::io {

/// Where one piece of a sendfile or a splice rests. Any but a small one starts on a page, as O_DIRECT needs.
class piece_buffer {
public:
    static constexpr std::size_t page = 4096;

    explicit piece_buffer(std::size_t size) noexcept : storage_{size <= on_stack ? size : size + page} {
        void* start = storage_.items().data();
        std::size_t room = storage_.items().size();
        if (std::align(size <= on_stack ? 1 : page, size, start, room) != nullptr)
            bytes = {static_cast<std::byte*>(start), size};
    }

    /// Empty if there is no memory.
    std::span<std::byte> bytes;

private:
    static constexpr std::size_t on_stack = 2048;
    scratch<std::byte, on_stack> storage_;
};

}  // namespace usersmc::io
