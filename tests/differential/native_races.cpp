// Races between two threads, which Python's are too slow to run.
#include <fcntl.h>
#include <pthread.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <thread>

#pragma GCC visibility push(default)
extern "C" {

/// One thread writes the numbers from 0 up, 32 bits each, until this one has closed `fd`, or has put
/// `replacement` in its place.
int write_until_closed(int fd, int replacement) {
    std::atomic<std::uint32_t> written{0};
    std::thread writer{[&] {
        for (std::uint32_t next = 0; send(fd, &next, sizeof next, MSG_NOSIGNAL) == sizeof next;)
            written = ++next;
    }};
    while (written < 300) continue;
    const int result = replacement < 0 ? close(fd) : dup2(replacement, fd);
    writer.join();
    return result < 0 ? -1 : 0;
}

/// Whether a thread that has been cancelled gets through a call that is no cancellation point: sendfile from
/// `file`, or with none a write through syscall().
int outlives_cancellation(int fd, int file) {
    struct errand {
        int fd;
        int file;
        long sent;
    } work{fd, file, 0};
    pthread_t thread{};
    pthread_create(
        &thread, nullptr,
        [](void* argument) -> void* {
            auto& own = *static_cast<errand*>(argument);
            pthread_cancel(pthread_self());
            own.sent =
                own.file < 0 ? syscall(SYS_write, own.fd, "x", 1) : sendfile(own.fd, own.file, nullptr, 1);
            pthread_testcancel();
            return nullptr;
        },
        &work);
    void* result = nullptr;
    pthread_join(thread, &result);
    return work.sent == 1 && result == PTHREAD_CANCELED ? 1 : 0;
}
}
#pragma GCC visibility pop
