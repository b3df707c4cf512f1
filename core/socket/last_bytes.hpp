#pragma once
#include <atomic>

#include "base/mapping.hpp"
#include "core/stream/io_cursor.hpp"

namespace usersmc {

/// The end of a stream that TCP will never deliver, copied out of its ring before that goes out of reach.
/// Forked children share the copy, and each byte goes to one reader.
class last_bytes {
public:
    /// `fill(cursor)` receives at most `limit` bytes, unless there is no memory.
    template <class Fill>
    void keep(std::size_t limit, Fill fill) noexcept {
        memory_ = mapping::shared_with_children(sizeof(header) + limit);
        if (!memory_) return;
        memory_.keep_out_of_core_dumps();
        const iovec room{memory_.bytes().data() + sizeof(header), limit};
        io_cursor into{&room, limit};
        fill(into);
        memory_.as<header>()->size = limit - into.left();
    }

    [[nodiscard]] std::size_t available() const noexcept {
        return memory_ ? memory_.as<header>()->size - memory_.as<header>()->taken.load() : 0;
    }

    std::size_t receive(io_cursor& into, bool peek) noexcept {
        header& shared = *memory_.as<header>();
        std::size_t start = shared.taken.load();
        std::size_t count = 0;
        do {
            count = std::min(into.left(), shared.size - start);
        } while (!peek && !shared.taken.compare_exchange_weak(start, start + count));
        into.fill_from(memory_.bytes().subspan(sizeof(header) + start, count));
        return count;
    }

    void drop() noexcept { memory_ = {}; }

private:
    struct header {
        std::size_t size;
        // Only grows, and the bytes never change, so a reader claims them first and copies afterwards.
        std::atomic<std::size_t> taken;
    };
    mapping memory_;
};

}  // namespace usersmc
