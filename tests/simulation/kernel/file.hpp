#pragma once
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>
#include <vector>

#include "tests/simulation/machine/scheduler.hpp"

namespace usersmc::simulation {

using bytes = std::span<const std::byte>;

inline constexpr unsigned readable = POLLIN | POLLRDNORM;
inline constexpr unsigned writable = POLLOUT | POLLWRNORM;

class byte_queue {
public:
    [[nodiscard]] std::size_t size() const noexcept { return stored_.size() - head_; }
    [[nodiscard]] bytes front(std::size_t most) const noexcept {
        return bytes{stored_}.subspan(head_, std::min(most, size()));
    }
    void push(bytes more) { stored_.insert(stored_.end(), more.begin(), more.end()); }
    void drop(std::size_t count) noexcept {
        head_ += count;
        if (size() == 0) clear();
    }
    void clear() noexcept {
        stored_.clear();
        head_ = 0;
    }

private:
    std::vector<std::byte> stored_;
    std::size_t head_ = 0;
};

inline std::span<iovec> parts_of(const msghdr& message) noexcept {
    return {message.msg_iov, message.msg_iovlen};
}

inline std::size_t size_of(const msghdr& message) noexcept {
    std::size_t size = 0;
    for (const iovec& part : parts_of(message)) size += part.iov_len;
    return size;
}

/// Copies as much as fits into the message's buffers, from `offset` on.
inline std::size_t scatter(bytes from, const msghdr& into, std::size_t offset = 0) noexcept {
    std::size_t done = 0;
    for (const iovec& part : parts_of(into)) {
        const std::size_t skipped = std::min(offset, part.iov_len);
        const std::size_t count = std::min(from.size() - done, part.iov_len - skipped);
        if (count > 0) std::memcpy(static_cast<std::byte*>(part.iov_base) + skipped, &from[done], count);
        offset -= skipped;
        done += count;
    }
    return done;
}

inline std::size_t gather(const msghdr& from, byte_queue& into, std::size_t offset, std::size_t most) {
    std::size_t done = 0;
    for (const iovec& part : parts_of(from)) {
        const std::size_t skipped = std::min(offset, part.iov_len);
        const std::size_t count = std::min(most - done, part.iov_len - skipped);
        into.push({static_cast<const std::byte*>(part.iov_base) + skipped, count});
        offset -= skipped;
        done += count;
    }
    return done;
}

/// Answers getsockopt and its like.
template <class T>
long give(const T& value, void* buffer, socklen_t* length) noexcept {
    *length = std::min<socklen_t>(*length, sizeof value);
    std::memcpy(buffer, &value, *length);
    return 0;
}

struct epoll_item;

/// An open file description. Its memory lasts as long as the seed, so that packets can outlive it.
class file {
public:
    virtual ~file() = default;

    /// What poll says.
    virtual unsigned events() { return readable | writable; }
    /// `flags` has MSG_DONTWAIT if the file does not block.
    virtual long receive(msghdr& /*into*/, int /*flags*/) { return -EINVAL; }
    virtual long send(const msghdr& /*from*/, int /*flags*/) { return -EINVAL; }
    /// SIOCINQ and its like.
    virtual long queue_length(unsigned long /*request*/) { return -ENOTTY; }

    virtual long bind(const sockaddr* /*address*/) { return -ENOTSOCK; }
    virtual long listen() { return -ENOTSOCK; }
    virtual long connect(const sockaddr* /*address*/) { return -ENOTSOCK; }
    virtual long shut_down(int /*how*/) { return -ENOTSOCK; }
    virtual long name(bool /*of_peer*/, void* /*address*/, socklen_t* /*length*/) { return -ENOTSOCK; }
    virtual long get_option(int /*level*/, int /*name*/, void* /*value*/, socklen_t* /*length*/) {
        return -ENOTSOCK;
    }
    virtual long set_option(int /*level*/, int /*name*/, const void* /*value*/) { return -ENOTSOCK; }

    void acquire() noexcept { ++references_; }
    void release();
    /// Tells the epoll sets that want any of `changed`.
    void notify(unsigned changed = ~0U);

    [[nodiscard]] bool blocks() const noexcept { return (status & O_NONBLOCK) == 0; }

    int status = O_RDWR;
    std::vector<epoll_item*> watchers;
    /// A listener's connections, each with a reference.
    std::deque<file*> backlog;

protected:
    /// Its last reference has gone.
    virtual void close() {}

private:
    int references_ = 0;
};

}  // namespace usersmc::simulation
