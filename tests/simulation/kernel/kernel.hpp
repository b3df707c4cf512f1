#pragma once
#include <netinet/in.h>
#include <sys/resource.h>

#include <array>
#include <memory>

#include "tests/simulation/kernel/file.hpp"

namespace usersmc::simulation {

struct descriptor {
    file* open = nullptr;
    bool closes_on_exec = false;
};

struct shared_mapping {
    std::span<std::byte> range;
    bool is_inherited = true;
};

struct process : address_space {
    /// The lowest free number from `lowest` up, which then holds a reference.
    long install(file& opened, bool closes_on_exec, std::size_t lowest = 0);
    [[nodiscard]] file* find(long fd) const noexcept {
        return static_cast<std::size_t>(fd) < descriptors.size() ? descriptors[fd].open : nullptr;
    }
    long close(long fd);

    /// Each of the two has one address.
    int network_namespace = 0;
    int parent = 1;
    std::vector<descriptor> descriptors;
    std::vector<shared_mapping> mappings;
    rlimit open_files{256, 4096};
    /// Its threads have ended. It is dead once its descriptors have been closed too.
    bool is_dying = false;
    bool is_dead = false;
    bool was_killed = false;
    /// That was the last call of one of its threads.
    bool died_setting_linger = false;
};

/// What the kernel keeps for a thread.
struct task {
    /// The files that its present call keeps open.
    std::vector<file*> in_use;
    const void* futex = nullptr;
    std::uint32_t* robust_futex = nullptr;
    bool has_just_set_linger = false;
};

/// The settings of the host and its network.
struct tuning {
    duration latency{};
    /// How long a lone small segment waits for its acknowledgement.
    duration ack_delay{};
    std::size_t send_buffer = 0;
    std::size_t receive_buffer = 0;
    std::size_t wmem_max = 0;
    std::size_t rmem_max = 0;
    /// Only as far as the engine is told, which decides whether it spins.
    int cpus = 1;
};

/// A lock on one byte of the run directory's shared file, held by a process or by an open file.
struct byte_lock {
    const void* owner;
    off_t offset;
};

class kernel {
public:
    explicit kernel(const tuning& chosen);

    long call(long number, const long* words);

    process& spawn(int network_namespace, image* engine);
    /// The child has one thread, which starts in `body` once its engine has been told.
    process& fork(std::function<void()> body);
    /// Returns only to a thread of another process.
    void kill(process& victim);
    static process& caller() noexcept { return static_cast<process&>(*cpu->current().space); }
    process* find_process(long pid) noexcept;

    template <class File, class... Args>
    File& make(Args&&... args) {
        return static_cast<File&>(*files_.emplace_back(std::make_unique<File>(std::forward<Args>(args)...)));
    }
    /// The file behind one of the caller's descriptors, which stays open until the call returns.
    file* use(long fd);
    task& task_of(const thread& which) { return tasks_[which.id]; }

    /// False for shared memory that the caller has not mapped.
    static bool is_mapped(const volatile void* address);
    static arena& shared_memory();

    const tuning settings;
    /// As when tcp_mem is used up: a socket gets only the page that each is sure of.
    bool is_short_of_memory = false;
    bool was_short_of_memory = false;
    /// A closed socket has dropped bytes that it had yet to send, because it had or got some to read.
    bool has_dropped_queue = false;
    /// The bytes that programs and engines have taken out of TCP sockets.
    std::uint64_t read_from_tcp = 0;
    std::uint16_t next_port = 40'000;
    std::map<std::uint16_t, file*> ports;
    std::map<std::string, file*, std::less<>> socket_names;
    std::vector<byte_lock> locks;
    std::map<const file*, const process*> whole_file_locks;
    std::map<off_t, std::byte> registry;
    std::deque<process> processes;

private:
    std::vector<std::unique_ptr<file>> files_;
    std::map<int, task> tasks_;
};

/// That of the seed which is being played.
inline kernel* os = nullptr;

inline sockaddr_in address_in(int network_namespace, std::uint16_t port) noexcept {
    return {AF_INET, htons(port), {htonl(0x0a000001 + static_cast<unsigned>(network_namespace))}};
}

/// What the file "data" holds. Every stream is a stretch of it.
bytes test_data();

}  // namespace usersmc::simulation
