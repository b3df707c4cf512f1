#include "core/negotiate/session.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/sys.hpp"

namespace usersmc {
namespace {

/// A stopped peer may leave this many messages unread before it loses its session: two for each exchange.
constexpr std::size_t max_backlog = 65536;
/// Then other sessions get their turn.
constexpr int messages_per_turn = 64;
/// Nothing tells us when descriptors in flight have arrived.
constexpr duration flight_retry = 10ms;

/// A control message with one descriptor.
struct rights {
    alignas(cmsghdr) std::array<std::byte, CMSG_LEN(sizeof(int))> space{};

    cmsghdr& head() noexcept { return *reinterpret_cast<cmsghdr*>(space.data()); }
    void attach(msghdr& message) noexcept {
        message.msg_control = space.data();
        message.msg_controllen = space.size();
    }
    void put(int fd) noexcept {
        head().cmsg_len = space.size();
        head().cmsg_level = SOL_SOCKET;
        head().cmsg_type = SCM_RIGHTS;
        std::memcpy(&space[CMSG_LEN(0)], &fd, sizeof fd);
    }
    int get() noexcept {
        int fd = -1;
        if (head().cmsg_type == SCM_RIGHTS && head().cmsg_len == space.size()) {
            std::memcpy(&fd, &space[CMSG_LEN(0)], sizeof fd);
        }
        return fd;
    }
};

}  // namespace

session::session(reactor& loop, session_listener& listener, hidden_fd socket, std::uint64_t key,
                 process_token listener_token, bool dialled)
    : listener_{listener},
      socket_{std::move(socket)},
      key_{key},
      listener_token_{listener_token},
      dialled_{dialled},
      watch_{loop, socket_.get(), [this] { receive_all(); }},
      closer_{loop, [this] { listener_.on_closed(*this, *failure_); }},
      retry_{loop, [this] { send_backlog(); }} {
    sys::get_option(socket_.get(), SOL_SOCKET, SO_PEERCRED, credentials_);
}

void session::fail(diag::reason why) {
    if (failure_) return;
    failure_ = why;
    closer_.expire_at(instant{});
}

void session::send(const message::body& body, int fd) {
    if (failure_) return;
    std::vector<std::byte> bytes = message::encode(body);
    if (backlog_.empty() && try_send(bytes, fd)) return;
    if (backlog_.size() == max_backlog) return fail(diag::reason::peer_timed_out);
    backlog_.push_back(
        {std::move(bytes), hidden_fd::open([&] { return sys::call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0); })});
}

bool session::try_send(std::span<const std::byte> bytes, int fd) {
    iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
    msghdr header{.msg_iov = &part, .msg_iovlen = 1};
    rights control;
    if (fd >= 0) {
        control.put(fd);
        control.attach(header);
    }
    const long result = fd < 0 || listener_.may_pass_descriptor()
                            ? sys::call(SYS_sendmsg, socket_.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : -ETOOMANYREFS;
    if (result == -EAGAIN) {
        watch_.when_writable([this] { send_backlog(); });
        return false;
    }
    if (result == -ETOOMANYREFS) {
        retry_.expire_at(clock_now() + flight_retry);
        return false;
    }
    if (result >= 0 && fd >= 0) ++in_flight_;
    // A peer that has gone shows as the end of its messages, after the last of them.
    if (result < 0 && result != -EPIPE && result != -ECONNRESET) fail(diag::reason::memory);
    return true;
}

void session::send_backlog() {
    while (!backlog_.empty() && try_send(backlog_.front().bytes, backlog_.front().fd.get()))
        backlog_.pop_front();
}

long session::descriptors_in_flight() noexcept {
    if (in_flight_ != 0 && sys::queue_length(socket_.get(), SIOCOUTQ) == 0) in_flight_ = 0;
    return in_flight_;
}

void session::receive_all() {
    for (int i = 0; i < messages_per_turn && !failure_ && receive_one(); ++i) continue;
}

bool session::receive_one() {
    std::array<std::byte, message::max_size> bytes{};
    long size = 0;
    hidden_fd fd = hidden_fd::open([&] {
        iovec part{bytes.data(), bytes.size()};
        msghdr header{.msg_iov = &part, .msg_iovlen = 1};
        rights control;
        control.attach(header);
        size = sys::call(SYS_recvmsg, socket_.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        return control.get();
    });
    if (size <= 0) {
        if (size != -EAGAIN) fail(diag::reason::none);
        return false;
    }
    const auto decoded = message::decode(std::span{bytes}.first(static_cast<std::size_t>(size)));
    if (const auto* body = std::get_if<message::body>(&decoded)) {
        listener_.on_message(*this, *body, std::move(fd));
    } else if (std::get<message::fault>(decoded) == message::fault::other_version) {
        // Any message of ours tells the peer the same.
        send(message::hello{});
        fail(diag::reason::peer_incompatible);
    } else if (std::get<message::fault>(decoded) == message::fault::malformed) {
        fail(diag::reason::peer_protocol_error);
    }
    return true;
}

}  // namespace usersmc
