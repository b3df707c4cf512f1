#pragma once
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>

namespace sequences {

/// Takes one step beside the thread that takes the others.
class second_thread {
public:
    template <class Step>
    explicit second_thread(Step take)
        : thread_{[this, take] {
              id_ = gettid();
              result_ = take();
          }} {}

    /// From its start to its call the thread never sleeps, so one that does is inside the call.
    void await_sleep() const {
        while (id_ == 0 || is_on_its_way()) usleep(50);
    }

    long join() {
        thread_.join();
        return result_;
    }

private:
    /// Empty once it has ended.
    [[nodiscard]] std::string read_own(const char* name) const {
        const int file = open(("/proc/self/task/" + std::to_string(id_) + "/" + name).c_str(), O_RDONLY);
        if (file < 0) return {};
        std::array<char, 64> text{};
        const long length = read(file, text.data(), text.size() - 1);
        close(file);
        return length > 0 ? text.data() : "";
    }

    /// A wait for a lock is no more than a delay on the way to the call, as a preemption would be.
    [[nodiscard]] bool is_on_its_way() const {
        const std::string status = read_own("stat");
        if (status.find(") S ") == std::string::npos) return !status.empty();
        // The call's number and then its arguments, or "running".
        const std::string call = read_own("syscall");
        char* rest = nullptr;
        const long number = std::strtol(call.c_str(), &rest, 10);
        if (rest == call.c_str()) return true;
        std::strtoul(rest, &rest, 16);
        return number == SYS_futex && std::strtoul(rest, nullptr, 16) == FUTEX_WAIT_PRIVATE;
    }

    // Set once, and publishes nothing else. The join publishes the result.
    std::atomic<pid_t> id_{0};
    long result_ = 0;
    std::thread thread_;
};

}  // namespace sequences
