#pragma once
#include <utility>

#include "tests/simulation/kernel/kernel.hpp"

namespace usersmc::simulation {

class directory final : public file {};

/// Standard error, where the engine's log goes.
class terminal final : public file {
public:
    long send(const msghdr& from, int /*flags*/) override {
        for (const iovec& part : parts_of(from))
            trace("%.*s", static_cast<int>(part.iov_len) - 1, static_cast<const char*>(part.iov_base));
        return static_cast<long>(size_of(from));
    }
};

/// Holds `test_data`.
class data_file final : public file {};

/// The file in the run directory by whose locks the ends find each other.
class registry_file final : public file {
public:
    long lock(int command, flock& range) {
        const bool is_by_file = command == F_OFD_SETLK || command == F_OFD_GETLK;
        const void* owner = is_by_file ? static_cast<void*>(this) : &kernel::caller();
        const auto is_within = [&](const byte_lock& each) {
            return each.offset >= range.l_start && each.offset - range.l_start < range.l_len;
        };
        const auto other = std::ranges::find_if(
            os->locks, [&](const byte_lock& each) { return each.owner != owner && is_within(each); });
        if (command == F_GETLK || command == F_OFD_GETLK) {
            range = other == os->locks.end() ? flock{F_UNLCK} : flock{F_RDLCK, SEEK_SET, other->offset, 1};
            return 0;
        }
        if (range.l_type == F_WRLCK && other != os->locks.end()) return -EAGAIN;
        std::erase_if(os->locks,
                      [&](const byte_lock& each) { return each.owner == owner && is_within(each); });
        if (range.l_type != F_UNLCK) os->locks.push_back({owner, range.l_start});
        return 0;
    }

private:
    void close() override {
        std::erase_if(os->locks, [this](const byte_lock& each) { return each.owner == this; });
    }
};

/// A memfd. It has the same address in every process that maps it.
class memory_file final : public file {
public:
    std::span<std::byte> content;
    long seals = 0;
};

class process_file final : public file {
public:
    explicit process_file(const process& watched) noexcept : watched_{watched} {}
    unsigned events() override { return watched_.is_dead ? readable : 0; }

private:
    const process& watched_;
};

class event_file final : public file {
public:
    explicit event_file(std::uint64_t count) noexcept : count_{count} {}
    unsigned events() override { return writable | (count_ > 0 ? readable : 0); }
    long receive(msghdr& into, int /*flags*/) override {
        if (count_ == 0) return -EAGAIN;
        const std::uint64_t count = std::exchange(count_, 0);
        return static_cast<long>(scatter(std::as_bytes(std::span{&count, 1}), into));
    }
    long send(const msghdr& from, int /*flags*/) override {
        count_ += *static_cast<const std::uint64_t*>(from.msg_iov->iov_base);
        notify(readable);
        return sizeof count_;
    }

private:
    std::uint64_t count_;
};

/// Either end of a pipe. Nobody here waits for one: each is filled and emptied by one thread.
class pipe_file final : public file {
public:
    static constexpr std::size_t capacity = 65536;

    explicit pipe_file(pipe_file* outlet = nullptr) noexcept
        : content{outlet != nullptr ? outlet->own_ : own_} {
        status = outlet != nullptr ? O_WRONLY : O_RDONLY;
    }
    [[nodiscard]] std::size_t room() const noexcept { return capacity - content.size(); }
    unsigned events() override {
        if ((status & O_ACCMODE) == O_WRONLY) return room() > 0 ? writable : 0;
        return content.size() > 0 ? readable : 0;
    }
    long receive(msghdr& into, int /*flags*/) override {
        const std::size_t count = scatter(content.front(SIZE_MAX), into);
        content.drop(count);
        return count > 0 ? static_cast<long>(count) : -EAGAIN;
    }
    long send(const msghdr& from, int /*flags*/) override {
        return room() > 0 ? static_cast<long>(gather(from, content, 0, room())) : -EAGAIN;
    }
    long queue_length(unsigned long /*request*/) override { return static_cast<long>(content.size()); }

    byte_queue& content;

private:
    byte_queue own_;
};

}  // namespace usersmc::simulation
