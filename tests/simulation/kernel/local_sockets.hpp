#pragma once
#include <sys/un.h>

#include <string_view>
#include <utility>

#include "tests/simulation/kernel/kernel.hpp"

/// The sockets that a negotiation uses. They never block and are never full.
namespace usersmc::simulation {

class message_socket : public file {
public:
    unsigned events() override { return writable | (inbox_.empty() ? 0 : readable); }

    long receive(msghdr& into, int flags) override {
        if (inbox_.empty()) return -EAGAIN;
        const message& first = inbox_.front();
        const std::size_t count = scatter(first.content.front(SIZE_MAX), into);
        std::size_t installed = 0;
        for (file* passed : first.rights) {
            if (CMSG_LEN((installed + 1) * sizeof(int)) <= into.msg_controllen) {
                const auto fd =
                    static_cast<int>(kernel::caller().install(*passed, (flags & MSG_CMSG_CLOEXEC) != 0));
                std::memcpy(CMSG_DATA(CMSG_FIRSTHDR(&into)) + installed++ * sizeof fd, &fd, sizeof fd);
            }
            passed->release();
        }
        into.msg_controllen = installed == 0 ? 0 : CMSG_LEN(installed * sizeof(int));
        const cmsghdr head{into.msg_controllen, SOL_SOCKET, SCM_RIGHTS};
        if (installed > 0) std::memcpy(into.msg_control, &head, sizeof head);
        inbox_.pop_front();
        return static_cast<long>(count);
    }

    long deliver(const msghdr& from) {
        message made;
        const cmsghdr* head = CMSG_FIRSTHDR(&from);
        for (std::size_t at = 0; head != nullptr && CMSG_LEN(at) < head->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            std::memcpy(&fd, CMSG_DATA(head) + at, sizeof fd);
            made.rights.push_back(os->use(fd));
            if (made.rights.back() == nullptr) return -EBADF;
        }
        for (file* passed : made.rights) passed->acquire();
        const std::size_t size = gather(from, made.content, 0, SIZE_MAX);
        inbox_.push_back(std::move(made));
        notify(readable);
        return static_cast<long>(size);
    }

protected:
    struct message {
        byte_queue content;
        std::vector<file*> rights;
    };

    void close() override {
        for (const message& lost : std::exchange(inbox_, {})) {
            for (file* passed : lost.rights) passed->release();
        }
        is_closed_ = true;
    }

    std::deque<message> inbox_;
    bool is_closed_ = false;
};

class udp_socket final : public message_socket {
public:
    long bind(const sockaddr* /*address*/) override {
        os->ports[port_] = this;
        return 0;
    }
    long name(bool /*of_peer*/, void* address, socklen_t* length) override {
        return give(address_in(namespace_, port_), address, length);
    }
    long get_option(int /*level*/, int name, void* value, socklen_t* length) override {
        if (name != SO_NETNS_COOKIE) return -ENOPROTOOPT;
        return give(static_cast<std::uint64_t>(namespace_) + 1, value, length);
    }
    long send(const msghdr& from, int /*flags*/) override {
        const std::uint16_t port = ntohs(static_cast<const sockaddr_in*>(from.msg_name)->sin_port);
        auto* target = dynamic_cast<udp_socket*>(os->ports[port]);
        return target == nullptr || target->is_closed_ ? static_cast<long>(size_of(from))
                                                       : target->deliver(from);
    }

private:
    int namespace_ = kernel::caller().network_namespace;
    std::uint16_t port_ = os->next_port++;
};

/// SOCK_SEQPACKET, with its name in the one run directory.
class unix_socket final : public message_socket {
public:
    unsigned events() override {
        if (peer_ == nullptr) return backlog.empty() ? 0 : readable;
        return message_socket::events() | (peer_->is_closed_ ? readable | POLLRDHUP | POLLHUP : 0);
    }
    long bind(const sockaddr* address) override {
        return os->socket_names.emplace(name_in(address), this).second ? 0 : -EADDRINUSE;
    }
    long listen() override { return 0; }
    long connect(const sockaddr* address) override {
        const auto named = os->socket_names.find(name_in(address));
        if (named == os->socket_names.end()) return -ENOENT;
        auto& listener = static_cast<unix_socket&>(*named->second);
        if (listener.is_closed_) return -ECONNREFUSED;
        peer_ = &os->make<unix_socket>();
        peer_->peer_ = this;
        peer_->pid_ = listener.pid_;
        peer_->acquire();
        listener.backlog.push_back(peer_);
        listener.notify(readable);
        return 0;
    }
    long receive(msghdr& into, int flags) override {
        return inbox_.empty() && peer_->is_closed_ ? 0 : message_socket::receive(into, flags);
    }
    long send(const msghdr& from, int /*flags*/) override {
        return peer_->is_closed_ ? -EPIPE : peer_->deliver(from);
    }
    long queue_length(unsigned long /*request*/) override { return std::ssize(peer_->inbox_); }
    long get_option(int /*level*/, int name, void* value, socklen_t* length) override {
        return name == SO_PEERCRED ? give(ucred{peer_->pid_, 0, 0}, value, length) : -ENOPROTOOPT;
    }

private:
    static std::string_view name_in(const sockaddr* address) noexcept {
        const std::string_view path = reinterpret_cast<const sockaddr_un*>(address)->sun_path;
        return path.substr(path.rfind('/') + 1);
    }
    void close() override {
        message_socket::close();
        if (peer_ != nullptr) peer_->notify();
    }

    unix_socket* peer_ = nullptr;
    int pid_ = kernel::caller().pid;
};

}  // namespace usersmc::simulation
