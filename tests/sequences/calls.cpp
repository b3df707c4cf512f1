#include "tests/sequences/calls.hpp"
#include "base/sys.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include <algorithm>
#include <string>

#include "tests/native/kernel_view.hpp"
#include "tests/native/program.hpp"

namespace sequences {
namespace {
using testing::checked;
using testing::fail;

std::array<char, largest_transfer> inbox;

std::size_t offset_of(int writer, std::size_t position) {
    return (position + static_cast<std::size_t>(writer) * 50'000) % board::period;
}

void await(int fd, short events) {
    pollfd entry{fd, events, 0};
    checked(poll(&entry, 1, -1), "poll");
}

/// Repeats a call on a socket that may be non-blocking, until it gets somewhere.
template <class Call>
long patiently(int fd, short events, Call call) {
    for (;; await(fd, events)) {
        const long result = call();
        if (result >= 0 || errno != EAGAIN) return or_errno(result);
    }
}

/// Paces the calls of one send or receive.
class pacer {
public:
    pacer(int fd, short events, int edge_set, pacing how)
        : fd_{fd}, events_{events}, edge_set_{edge_set}, how_{how} {}

    /// Repeats `call`, which asks for `size` bytes, until it gets somewhere.
    template <class Call>
    long operator()(std::size_t size, Call call) {
        if (how_ == pacing::by_poll) return patiently(fd_, events_, call);
        // An earlier edge is thrown away first, since it would hide the loss of the next.
        for (int timeout = is_edge_owed_ ? -1 : 0;; timeout = -1) {
            take_edge(timeout);
            const long result = call();
            is_edge_owed_ = how_ == pacing::edge_after_short_count && result < static_cast<long>(size);
            if (result >= 0 || errno != EAGAIN) return or_errno(result);
        }
    }

private:
    void take_edge(int timeout) const {
        epoll_event event{};
        while (checked(epoll_wait(edge_set_, &event, 1, timeout), "epoll_wait") > 0) {
            if (event.data.u64 != 0) fail("an event that is not the program's");
            if ((event.events & events_) != 0) return;
        }
    }

    int fd_;
    short events_;
    int edge_set_;
    pacing how_;
    bool is_edge_owed_ = false;
};

struct three_pieces {
    std::array<iovec, 3> vectors;
    msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};

    three_pieces(char* data, std::size_t size)
        : vectors{{{data, size / 3}, {nullptr, 0}, {data + size / 3, size - size / 3}}} {}
};

struct pipe_pair {
    std::array<int, 2> ends{};
    pipe_pair() { checked(pipe(ends.data()), "pipe"); }
    ~pipe_pair() {
        const int saved = errno;
        for (const int fd : ends) close(fd);
        errno = saved;
    }
};

/// `offset` is null to use the file's own position. Either must move by just the bytes that were sent.
long send_file(int fd, int file, off_t* offset, std::size_t size) {
    const auto position = [&] { return offset != nullptr ? *offset : lseek(file, 0, SEEK_CUR); };
    const off_t before = position();
    const long count = sendfile(fd, file, offset, size);
    if (position() != before + std::max(count, 0L)) fail("sendfile's position");
    return count;
}

long send_file_at_position(int fd, int file, off_t offset, std::size_t size) {
    // Opened anew, since both ends share the position of the board's descriptor.
    const int own = checked(open(("/proc/self/fd/" + std::to_string(file)).c_str(), O_RDONLY), "open");
    checked(lseek(own, offset, SEEK_SET), "lseek");
    const long count = or_errno(send_file(fd, own, nullptr, size));
    close(own);
    if (count < 0) errno = static_cast<int>(-count);
    return std::max(count, -1L);
}

/// What was not sent must still be in the pipe.
long splice_in(int fd, const char* data, std::size_t size) {
    const pipe_pair through;
    checked(fcntl(through.ends[1], F_SETFL, O_NONBLOCK), "fcntl");
    const long filled = checked(write(through.ends[1], data, size), "write");
    checked(fcntl(through.ends[1], F_SETFL, 0), "fcntl");
    const long count = splice(through.ends[0], nullptr, fd, nullptr, size, 0);
    const long sent = std::max(count, 0L);
    int left = 0;
    checked(ioctl(through.ends[0], FIONREAD, &left), "FIONREAD");
    if (left != filled - sent) fail("what splice left in the pipe");
    std::string rest(left, '\0');
    testing::read_all(through.ends[0], rest.data(), rest.size());
    if (std::memcmp(rest.data(), data + sent, rest.size()) != 0) fail("wrong bytes in the pipe");
    return count;
}

long send_once(socket_calls& calls, int how, std::size_t size) {
    const int fd = calls.end.fd;
    auto offset = static_cast<off_t>(offset_of(calls.side, calls.end.sent));
    char* const data = calls.shared.text.data() + offset;
    three_pieces pieces{data, size};
    switch (how) {
        case by_write:
            return write(fd, data, size);
        case by_send:
            return send(fd, data, size, MSG_NOSIGNAL);
        case by_writev:
            return writev(fd, pieces.vectors.data(), 3);
        case by_sendmsg:
            return sendmsg(fd, &pieces.message, 0);
        case by_sendfile:
            return send_file(fd, calls.file, &offset, size);
        case by_sendfile_at_position:
            return send_file_at_position(fd, calls.file, offset, size);
        case by_dprintf:
            return dprintf(fd, "%.*s", static_cast<int>(size), data);
        default:
            return splice_in(fd, data, size);
    }
}

long receive_once(int fd, int how, std::size_t size, int flags) {
    three_pieces pieces{inbox.data(), size};
    switch (how) {
        case by_recv:
            return recv(fd, inbox.data(), size, flags);
        case by_recvmsg:
            return recvmsg(fd, &pieces.message, flags);
        case by_read:
            return read(fd, inbox.data(), size);
        case by_readv:
            return readv(fd, pieces.vectors.data(), 3);
        default:
            break;
    }
    const pipe_pair through;
    if (how == by_splice_to_small_pipe) checked(fcntl(through.ends[1], F_SETPIPE_SZ, 4096), "fcntl");
    const long count = splice(fd, nullptr, through.ends[1], nullptr, size, 0);
    if (count > 0) testing::read_all(through.ends[0], inbox.data(), count);
    return count;
}

void check_inbox(const socket_calls& calls, long count) {
    const char* expected = calls.shared.text.data() + offset_of(1 - calls.side, calls.end.received);
    if (count > 0 && std::memcmp(inbox.data(), expected, count) != 0) fail("wrong bytes");
}

char exchange(int fd, char sent) {
    if (sent != 0 && patiently(fd, POLLOUT, [&] { return write(fd, &sent, 1); }) != 1) fail("ping");
    char got = 0;
    if (patiently(fd, POLLIN, [&] { return read(fd, &got, 1); }) != 1) fail("pong");
    return got;
}

}  // namespace

long socket_calls::watch() {
    for (int* set : {&end.level_set, &end.edge_set}) {
        *set = checked(epoll_create1(0), "epoll_create1");
        epoll_event event{.events = set == &end.edge_set ? EPOLLIN | EPOLLET : EPOLLIN | EPOLLRDHUP};
        checked(epoll_ctl(*set, EPOLL_CTL_ADD, end.fd, &event), "epoll_ctl");
    }
    return 0;
}

long socket_calls::watch_room(bool input_too) {
    end.room_set = checked(epoll_create1(0), "epoll_create1");
    epoll_event event{.events = EPOLLOUT | EPOLLET | (input_too ? EPOLLIN | EPOLLRDHUP : 0U)};
    return checked(epoll_ctl(end.room_set, EPOLL_CTL_ADD, end.fd, &event), "epoll_ctl");
}

long socket_calls::ping(bool must_bypass_tcp) {
    const bool insist = must_bypass_tcp && shared.lanes;
    bool bypassed = false;
    for (int trip = 0; !bypassed && (insist || trip < 4); ++trip) {
        const std::uint64_t before = testing::kernel_byte_count(end.fd);
        exchange(end.fd, 'p');
        bypassed = testing::kernel_byte_count(end.fd) == before;
    }
    if (bypassed && !shared.lanes) fail("TCP did not count a round trip");
    return exchange(end.fd, 'e');
}

long socket_calls::pong() {
    char got = exchange(end.fd, 0);
    while (got == 'p') got = exchange(end.fd, got);
    return or_errno(write(end.fd, &got, 1));
}

long socket_calls::send(const step& one) {
    // Gives the peer time to fall asleep.
    if (one.flag) usleep(100);
    pacer paced{end.fd, POLLOUT, end.room_set, one.paced};
    for (std::size_t left = one.size; left != 0;) {
        const std::size_t size = std::min(left, largest_transfer);
        const long count = paced(size, [&] { return send_once(*this, one.how, size); });
        if (count <= 0) return count;
        end.sent += count;
        left -= count;
    }
    return static_cast<long>(one.size);
}

long socket_calls::receive(const step& one) {
    const int flags = one.flag ? MSG_WAITALL : 0;
    pacer paced{end.fd, POLLIN, end.edge_set, one.paced};
    for (std::size_t left = one.size; left != 0;) {
        const std::size_t size = std::min(left, largest_transfer);
        const long count = paced(size, [&] { return receive_once(end.fd, one.how, size, flags); });
        if (count <= 0) return count;
        check_inbox(*this, count);
        end.received += count;
        left -= count;
    }
    return static_cast<long>(one.size);
}

long socket_calls::try_receive(const step& one) {
    const long count =
        or_errno(receive_once(end.fd, one.how, one.size, MSG_DONTWAIT | (one.flag ? MSG_PEEK : 0)));
    check_inbox(*this, count);
    if (count > 0 && !one.flag) end.received += count;
    return count;
}

long socket_calls::settle(const step& one) {
    constexpr int overdue = 10'000;
    for (int looks = 1;; ++looks, usleep(50)) {
        pollfd entry{end.fd, POLLRDHUP, 0};
        if (one.how != 0) checked(poll(&entry, 1, 0), "poll");
        const long queued = ask(unread_bytes);
        if ((entry.revents & one.how) == one.how && queued >= static_cast<long>(one.size)) return queued;
        if (looks != overdue) continue;
        std::fprintf(stderr, "still settling: events %d and %ld bytes; the kernel's events are %u\n",
                     entry.revents, queued, usersmc::sys::events_of(end.fd, POLLIN | POLLRDHUP));
    }
}

long socket_calls::poll_for(int how, int timeout) {
    const bool everything = timeout == 0;
    if (how == by_poll) {
        pollfd entry{end.fd, static_cast<short>(everything ? POLLIN | POLLOUT | POLLRDHUP : POLLIN), 0};
        checked(poll(&entry, 1, timeout), "poll");
        return entry.revents;
    }
    if (how == by_select) {
        std::array<fd_set, 3> sets{};
        for (int index = 0; index < (everything ? 3 : 1); ++index) FD_SET(end.fd, &sets[index]);
        timeval none{};
        checked(select(end.fd + 1, sets.data(), &sets[1], &sets[2], everything ? &none : nullptr), "select");
        return FD_ISSET(end.fd, sets.data()) * POLLIN | FD_ISSET(end.fd, &sets[1]) * POLLOUT |
               FD_ISSET(end.fd, &sets[2]) * POLLPRI;
    }
    epoll_event event{};
    const int set = how == by_level ? end.level_set : end.edge_set;
    return checked(epoll_wait(set, &event, 1, timeout), "epoll_wait") > 0 ? event.events : 0;
}

long socket_calls::ask(int how) {
    std::array<int, 2> value{};
    socklen_t length = sizeof value;
    const int status = how == unread_bytes
                           ? ioctl(end.fd, FIONREAD, value.data())
                           : getsockopt(end.fd, SOL_SOCKET, how == pending_error ? SO_ERROR : SO_LINGER,
                                        value.data(), &length);
    return status < 0 ? -errno : value[0];
}

}  // namespace sequences
