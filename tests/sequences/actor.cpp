#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <optional>
#include <string>
#include <utility>

#include "tests/native/program.hpp"
#include "tests/sequences/calls.hpp"
#include "tests/sequences/second_thread.hpp"

namespace sequences {
namespace {
using testing::checked;
using testing::fail;

void reap(pid_t child) {
    int status = 0;
    if (waitpid(child, &status, 0) != child || status != 0) fail("a child");
}

int pass_to_self(int fd) {
    std::array<int, 2> pair{};
    checked(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair.data()), "socketpair");
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof fd)> control{};
    msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    *rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    checked(sendmsg(pair[0], &message, 0), "sendmsg");
    close(fd);
    checked(recvmsg(pair[1], &message, 0), "recvmsg");
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    for (const int one : pair) close(one);
    return fd;
}

class actor {
public:
    actor(board& shared, int file, int side)
        : shared_{shared}, calls_{shared, file, side}, end_{calls_.end} {}

    [[noreturn]] void run() {
        for (std::uint32_t sequence = 0; (sequence = end_.position.get() / most_steps) < shared_.count;) {
            base_ = sequence * most_steps;
            plan_ = make_plan(shared_.first_seed + sequence);
            shared_.printed.await(sequence);
            while (take_next_step()) continue;
            end_.position.set(base_ + most_steps);
            if (calls_.side == 0) print(sequence);
        }
        _exit(0);
    }

private:
    bool take_next_step() {
        index_ = end_.position.get() - base_;
        while (index_ < plan_.size() && plan_[index_].side != calls_.side) ++index_;
        if (index_ == plan_.size()) return false;
        std::uint32_t needed = index_ - (plan_[index_].overlaps ? 1 : 0);
        while (needed > 0 && plan_[needed - 1].side == calls_.side) --needed;
        shared_.ends[1 - calls_.side].position.await(base_ + needed);
        const step& one = plan_[index_];
        if (one.in_thread) {
            thread_.emplace([this, &one] { return *perform(one); });
            finish_step(0);
        } else if (const auto result = perform(one)) {
            finish_step(*result);
        }
        return true;
    }

    void finish_step(long result) {
        shared_.results.at(index_) = result;
        end_.position.set(base_ + index_ + 1);
    }

    void print(std::uint32_t sequence) {
        shared_.ends[1].position.await(base_ + most_steps);
        if (shared_.show) print_transcript(shared_);
        std::uint64_t hash = 0;
        for (std::size_t index = 0; index < plan_.size(); ++index) {
            hash = (hash + static_cast<std::uint64_t>(shared_.results[index]) + 1) * 0x9e3779b97f4a7c15;
        }
        std::printf("%lu %016lx\n", shared_.first_seed + sequence, hash);
        std::fflush(stdout);
        shared_.results = {};
        shared_.printed.set(sequence + 1);
    }

    /// Empty if another process has finished the step.
    std::optional<long> perform(const step& one) {
        switch (one.what) {
            case action::listen:
                return listen();
            case action::connect:
                return adopt(testing::connect_to(destination()));
            case action::accept:
                return adopt(checked(accept(listener_, nullptr, nullptr), "accept"));
            case action::watch:
                return calls_.watch();
            case action::watch_room:
                return calls_.watch_room(one.flag);
            case action::ping:
                return shared_.cold ? 0 : calls_.ping(one.flag);
            case action::pong:
                return shared_.cold ? 0 : calls_.pong();
            case action::send:
                return calls_.send(one);
            case action::receive:
                return calls_.receive(one);
            case action::settle:
                return calls_.settle(one);
            case action::try_receive:
                return calls_.try_receive(one);
            case action::look:
                // During CLC a socket takes only a few bytes, as one with a small buffer does.
                return calls_.poll_for(one.how, 0) & ~(shared_.cold ? POLLOUT : 0);
            case action::wait:
                return calls_.poll_for(one.how, -1) & POLLIN;
            case action::ask:
                return calls_.ask(one.how);
            case action::pause:
                return shared_.pauses ? usleep(one.size * 1000) : 0;
            case action::see_blocked:
                thread_->await_sleep();
                return 0;
            case action::join:
                return thread_->join();
            case action::set_blocking:
                return or_errno(fcntl(end_.fd, F_SETFL, one.flag ? 0 : O_NONBLOCK));
            case action::shutdown:
                return or_errno(shutdown(end_.fd, one.flag ? SHUT_RDWR : SHUT_WR));
            case action::close:
            case action::abort:
                return close_all(one.what == action::abort);
            case action::duplicate:
                return or_errno(close(std::exchange(end_.fd, checked(dup(end_.fd), "dup"))));
            case action::pass:
                end_.fd = pass_to_self(end_.fd);
                return 0;
            default:
                return change_process(one);
        }
    }

    std::optional<long> change_process(const step& one) {
        switch (one.what) {
            case action::exit:
            case action::kill:
                end_.next_process_position = base_ + index_ + 1;
                end_.dying = getpid();
                if (one.what == action::kill && !shared_.cold) raise(SIGKILL);
                std::exit(0);
            case action::exec:
                // Finished by the new program, or the peer could be killed before the socket is handed on.
                end_.next_process_position = base_ + index_ + 1;
                exec(one.flag);
            case action::spawn:
                return spawn();
            case action::give_back:
                finish_step(0);
                _exit(0);
            case action::hand_over:
                return hand_over();
            default:
                break;
        }
        const pid_t child = checked(fork(), "fork");
        if (child == 0 && one.what == action::fork) _exit(0);
        if (child != 0) reap(child);
        return child != 0 && one.what == action::lend ? std::nullopt : std::optional<long>{0};
    }

    /// The child waits for its parent's end, or its own close might not be the last.
    static long hand_over() {
        const int parent = checked(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0)), "pidfd_open");
        if (checked(fork(), "fork") != 0) _exit(0);
        pollfd ended{parent, POLLIN, 0};
        checked(poll(&ended, 1, -1), "poll");
        return or_errno(close(parent));
    }

    [[noreturn]] void exec(bool by_descriptor) const {
        const std::string file = "board=" + std::to_string(calls_.file);
        const std::array argv{"sequences", file.c_str(), calls_.side == 0 ? "side=0" : "side=1",
                              static_cast<const char*>(nullptr)};
        const auto* const words = const_cast<char* const*>(argv.data());
        if (by_descriptor) fexecve(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), words, environ);
        execv("/proc/self/exe", words);
        fail("exec");
    }

    static long spawn() {
        pid_t child = 0;
        std::array<char*, 2> argv{program_invocation_name, nullptr};
        if (posix_spawn(&child, "/bin/true", nullptr, nullptr, argv.data(), environ) != 0)
            fail("posix_spawn");
        reap(child);
        return 0;
    }

    long listen() {
        if (listener_ >= 0) return 0;
        sockaddr_in address = testing::ipv4("0.0.0.0", 0);
        socklen_t length = sizeof address;
        listener_ = testing::listen_on(address);
        checked(fcntl(listener_, F_SETFD, FD_CLOEXEC), "fcntl");
        checked(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &length), "getsockname");
        shared_.address.sin_port = address.sin_port;
        return 0;
    }

    /// Many loopback addresses keep a long run from using up the ports.
    [[nodiscard]] sockaddr_in destination() const {
        sockaddr_in address = shared_.address;
        if (address.sin_addr.s_addr == INADDR_ANY)
            address.sin_addr.s_addr = htonl(INADDR_LOOPBACK + base_ % 251);
        return address;
    }

    long adopt(int fd) {
        end_.fd = fd;
        end_.level_set = end_.edge_set = end_.room_set = -1;
        end_.sent = end_.received = 0;
        return 0;
    }

    long close_all(bool abort) {
        const linger none{.l_onoff = 1, .l_linger = 0};
        if (abort) checked(setsockopt(end_.fd, SOL_SOCKET, SO_LINGER, &none, sizeof none), "SO_LINGER");
        const long result = or_errno(close(end_.fd));
        for (const int set : {end_.level_set, end_.edge_set, end_.room_set}) {
            if (set >= 0) close(set);
        }
        return result;
    }

    board& shared_;
    socket_calls calls_;
    end_record& end_;
    std::vector<step> plan_;
    std::uint32_t base_ = 0;
    std::uint32_t index_ = 0;
    int listener_ = -1;
    std::optional<second_thread> thread_;
};

}  // namespace

void act(board& shared, int file, int side) {
    actor{shared, file, side}.run();
}

}  // namespace sequences
