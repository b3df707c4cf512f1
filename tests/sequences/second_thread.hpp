#pragma once
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <string>
#include <string_view>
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
        while (id_ == 0 || is_awake()) usleep(50);
    }

    long join() {
        thread_.join();
        return result_;
    }

private:
    /// False too once it has ended.
    [[nodiscard]] bool is_awake() const {
        const int file = open(("/proc/self/task/" + std::to_string(id_) + "/stat").c_str(), O_RDONLY);
        if (file < 0) return false;
        std::array<char, 64> status{};
        const long length = read(file, status.data(), status.size() - 1);
        close(file);
        return length > 0 && std::string_view{status.data()}.find(") S ") == std::string_view::npos;
    }

    // Set once, and publishes nothing else. The join publishes the result.
    std::atomic<pid_t> id_{0};
    long result_ = 0;
    std::thread thread_;
};

}  // namespace sequences
