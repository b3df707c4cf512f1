#pragma once
#include <memory>
#include <span>
#include <string>

#include "core/diag/reason.hpp"
#include "core/diag/vocabulary.hpp"
#include "core/wire/cdc.hpp"
#include "netns/choice.hpp"

/// SMC-R link groups: links, LLC flows, buffers and failover. No I/O, and the time is passed in.
namespace usersmc::link {

using diag::role;

/// Two links, and a third while an asymmetric one is being replaced.
inline constexpr std::size_t slot_count = 3;
using slot = std::size_t;

/// One end of a link, as CLC and LLC messages name it.
struct address {
    wire::gid gid{};
    wire::mac_address mac{};
    std::uint32_t queue_pair = 0;
    std::uint32_t initial_psn = 0;
    wire::mtu mtu = wire::mtu::bytes_1024;
};

/// A buffer, as one link names it.
struct memory_key {
    std::uint32_t key = 0;
    std::uint64_t address = 0;
};

/// Memory registered for one queue pair. Once it is destroyed its keys no longer work.
class region {
public:
    virtual ~region() = default;
    memory_key local;
    memory_key remote;
};

/// No CDC message is longer, with the bytes that it carries; nor any LLC message but a few of v2's.
inline constexpr std::size_t short_message = cdc::size + cdc::most_carried;

enum class access : std::uint8_t { send, receive };

struct write_request {
    memory_key from;
    memory_key to;
    std::uint32_t size = 0;
};

/// What one doorbell hands to the device: some RDMA writes, then a SEND with the solicited flag.
struct work {
    std::span<const write_request> writes;
    /// Copied before `post` returns.
    std::span<const std::byte> message;
    /// Numbered from 0 on each queue pair.
    std::uint64_t id = 0;
    bool signalled = false;
};

enum class post_result : std::uint8_t { posted, busy, failed };

class completion_sink {
public:
    /// The peer's device has all work up to `id`.
    virtual void on_sent(std::uint64_t id) noexcept = 0;
    /// `bytes` are untrusted, and last only for the call.
    virtual void on_message(std::span<const std::byte> bytes) noexcept = 0;
    /// `cause` is a string constant.
    virtual void on_failure(const char* cause) noexcept = 0;

protected:
    ~completion_sink() = default;
};

/// A reliable connected queue pair with its own completion queue and protection domain, and receives always
/// posted. The simulation supplies a fake.
class queue_pair {
public:
    enum class state : std::uint8_t { unconnected, connecting, ready, failed };
    /// The least depth that a link works with.
    static constexpr std::size_t least_depth = 16;
    static constexpr std::size_t most_depth = 128;

    /// Its regions are destroyed first.
    virtual ~queue_pair() = default;

    // The control thread's calls.
    [[nodiscard]] virtual const address& local() const noexcept = 0;
    [[nodiscard]] virtual const netns::usable_port& port() const noexcept = 0;
    /// Null on failure, with the cause in `why_not`. The peer may write only to `access::receive` memory.
    virtual std::unique_ptr<region> register_memory(std::span<std::byte> bytes, access use,
                                                    std::string& why_not) = 0;
    /// May leave it `connecting`; then its maker calls link_group::advance when that changes.
    virtual void connect(const address& peer, role own) = 0;
    [[nodiscard]] virtual state current() const noexcept = 0;
    /// Why it has `failed`.
    [[nodiscard]] virtual std::string problem() const = 0;
    [[nodiscard]] virtual diag::reason problem_reason() const noexcept {
        return diag::reason::ready_link_error;
    }
    /// For operators: what RDMA CM has chosen, if it connects this queue pair.
    [[nodiscard]] virtual std::string_view path() const noexcept { return {}; }
    /// Stops all traffic for good. What has arrived can still be polled.
    virtual void halt() noexcept = 0;

    // Calls from any thread, one at a time. They neither block nor allocate.
    /// How many work requests may be outstanding.
    [[nodiscard]] virtual std::size_t depth() const noexcept = 0;
    /// After `busy` a completion is sure to follow.
    virtual post_result post(const work& request) noexcept = 0;
    /// Reports all completions so far. The sink may post, and may poll other queue pairs.
    virtual void poll(completion_sink& sink) noexcept = 0;
    /// Asks for one interrupt at the next completion.
    virtual void listen() noexcept = 0;
};

}  // namespace usersmc::link
