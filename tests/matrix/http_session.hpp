#pragma once
#include <sys/sendfile.h>
#include <sys/uio.h>

#include <array>
#include <string>

#include "tests/matrix/objects.hpp"

namespace testing {

/// One non-blocking connection of the epoll server. `GET /SIZE` and `PUT /SIZE` both answer with that object.
/// Successive requests take turns among the ways to move bytes.
class http_session {
public:
    enum need { input, room, nothing };

    http_session(int fd, const std::vector<object>& objects, unsigned turn)
        : fd_{fd}, objects_{objects}, turn_{turn} {
        checked(pipe2(pipe_.data(), O_NONBLOCK), "pipe2");
    }
    http_session(const http_session&) = delete;
    ~http_session() {
        for (const int fd : {fd_, pipe_[0], pipe_[1]}) close(fd);
    }

    [[nodiscard]] int fd() const { return fd_; }

    /// Goes on until the socket says EAGAIN, after which it is owed an edge.
    need advance() {
        while (true) {
            const bool replying = wanted_ != nullptr || take_request();
            const ssize_t count = replying ? send_some() : receive_some();
            if (count > 0) continue;
            if (count < 0 && errno == EAGAIN) return replying ? room : input;
            if (count < 0 && errno != ECONNRESET && errno != EPIPE) fail(replying ? "sending" : "receiving");
            if (count == 0 && replying) fail("sent nothing");
            return nothing;
        }
    }

private:
    enum way { by_writev, by_sendfile, by_corked_sendfile, by_splice, ways };

    ssize_t receive_some() {
        std::array<char, 32'768> buffer;
        ssize_t count = 0;
        if (turn_ % ways == by_splice) {
            count = splice(fd_, nullptr, pipe_[1], nullptr, buffer.size(), SPLICE_F_NONBLOCK);
            if (count > 0) read_all(pipe_[0], buffer.data(), count);
        } else {
            count = read(fd_, buffer.data(), buffer.size());
        }
        if (count > 0) inbox_.append(buffer.data(), count);
        return count;
    }

    bool take_request() {
        const std::size_t blank_line = inbox_.find("\r\n\r\n");
        if (blank_line == inbox_.npos) return false;
        const bool upload = inbox_.starts_with("PUT /");
        if (!upload && !inbox_.starts_with("GET /")) fail("wrong byte in a request");
        const std::size_t size = std::strtoul(inbox_.c_str() + 5, nullptr, 10);
        const auto found =
            std::ranges::find(objects_, size, [](const object& each) { return each.bytes.size(); });
        if (found == objects_.end()) fail("wrong byte in a request's target");
        const std::size_t body = blank_line + 4;
        if (upload && inbox_.size() < body + size) return false;
        if (upload && inbox_.compare(body, size, found->bytes) != 0) fail("wrong byte in an upload");
        inbox_.erase(0, upload ? body + size : body);
        wanted_ = &*found;
        head_ = "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(size) + "\r\n\r\n";
        sent_ = 0;
        cork(1);
        return true;
    }

    void cork(int on) const {
        if (turn_ % ways != by_corked_sendfile) return;
        checked(setsockopt(fd_, IPPROTO_TCP, TCP_CORK, &on, sizeof on), "TCP_CORK");
    }

    ssize_t send_some() {
        const ssize_t count = transfer();
        if (count <= 0) return count;
        const std::size_t of_head = std::min<std::size_t>(count, head_.size());
        head_.erase(0, of_head);
        sent_ += count - of_head;
        if (sent_ == wanted_->bytes.size()) {
            cork(0);
            wanted_ = nullptr;
            ++turn_;
        }
        return count;
    }

    ssize_t transfer() {
        const std::string_view rest = wanted_->bytes.substr(sent_);
        if (turn_ % ways == by_writev) {
            const std::array<iovec, 2> parts{
                {{head_.data(), head_.size()}, {const_cast<char*>(rest.data()), rest.size()}}};
            return writev(fd_, parts.data(), parts.size());
        }
        if (!head_.empty()) return send(fd_, head_.data(), head_.size(), MSG_MORE);
        auto offset = static_cast<off_t>(sent_);
        if (turn_ % ways != by_splice) return sendfile(fd_, wanted_->fd, &offset, rest.size());
        if (piped_ == 0) {
            piped_ = checked(splice(wanted_->fd, &offset, pipe_[1], nullptr, rest.size(), 0), "splice");
        }
        const ssize_t count = splice(pipe_[0], nullptr, fd_, nullptr, piped_, SPLICE_F_NONBLOCK);
        if (count > 0) piped_ -= count;
        return count;
    }

    int fd_;
    const std::vector<object>& objects_;
    unsigned turn_;
    std::array<int, 2> pipe_{};
    std::string inbox_, head_;
    const object* wanted_ = nullptr;
    std::size_t sent_ = 0, piped_ = 0;
};

}  // namespace testing
