#pragma once
#include <array>
#include <optional>

#include "base/address.hpp"
#include "core/socket/kernel_socket.hpp"

namespace usersmc {

/// What tells one TCP connection from another that address translation has given the same four-tuple: the
/// client's initial sequence number, or its timestamp clock where the kernel starts that at random for each
/// connection. None of it adds a byte to the stream.
///
/// A server reads both from the saved SYN. A client can ask for its clock. An end that has neither *tags* one
/// of the program's sends, which has the kernel loop that segment's headers back on the error queue.
class fingerprint {
public:
    /// The client's timestamp clock, in the kernel's ticks.
    struct clock_readings {
        std::uint32_t before_syn = 0;
        std::uint32_t after_syn = 0;
        std::uint32_t latest = 0;
    };

    struct saved_syn {
        std::uint32_t first_sequence;
        std::optional<std::uint32_t> timestamp;
    };

    /// Around a client's connect().
    void before_connect(kernel_socket& socket, instant now) noexcept {
        // A program calls it again to ask how it went, or to try anew.
        if (syn_from_ != never && !socket.is_dead()) return;
        syn_from_ = now;
        syn_until_ = never;
    }
    void after_connect(instant now) noexcept { syn_until_ = std::min(syn_until_, now); }
    /// Before listen(). A connection inherits `hides_saved_syn` from its listener.
    void save_syns(const kernel_socket& listener) noexcept;
    /// TCP_SAVE_SYN is on for our sake, and not the program's.
    bool hides_saved_syn = false;

    /// Takes what the kernel will tell without a send. Harmless to repeat.
    void gather(const kernel_socket& socket, const flow& ends) noexcept;
    /// The kernel gives it only once.
    void read_saved_syn(const kernel_socket& socket, const flow& ends) noexcept;
    /// What that has given, for a process that the socket is handed to.
    [[nodiscard]] std::optional<saved_syn> syn() const noexcept {
        return timestamp_is_syns_ && first_sequence_
                   ? std::optional{saved_syn{*first_sequence_, clients_timestamp_}}
                   : std::nullopt;
    }
    void take_syn(const saved_syn& syn) noexcept {
        first_sequence_ = syn.first_sequence;
        clients_timestamp_ = syn.timestamp;
        timestamp_is_syns_ = true;
    }
    [[nodiscard]] bool is_known() const noexcept { return first_sequence_ || has_own_clock_; }
    /// At this end or, by its own word, at the peer.
    [[nodiscard]] bool is_lacking() const noexcept {
        return (is_gathered_ && !is_known()) || peer_needs_bytes;
    }

    [[nodiscard]] bool wants_header() const noexcept {
        return is_gathered_ && (!is_known() || wants_sequences()) && tags_ < most_tags;
    }
    /// Sends the first segment's worth of `from`. Returns as send does, or 0 if its header would come late.
    long send_tagged(kernel_socket& socket, const flow& ends, io_cursor& from) noexcept;
    [[nodiscard]] bool has_tagged() const noexcept { return tags_ > 0; }
    /// A retransmission of the tagged segment would raise POLLERR again.
    [[nodiscard]] bool may_loop() const noexcept { return tagged_end_ != 0; }
    /// Ends `may_loop` if the segment has been acknowledged, and returns whether it is over.
    bool is_quiet(kernel_socket& socket) noexcept;
    void drop_headers(const kernel_socket& socket) const noexcept;

    /// The number of the client's first byte. It goes only to a peer that has proved its namespace.
    [[nodiscard]] std::optional<std::uint32_t> first_sequence() const noexcept { return first_sequence_; }
    /// A client's, if they tell connections apart.
    [[nodiscard]] std::optional<clock_readings> read_clock(const kernel_socket& socket) const noexcept;
    /// A server's: whether the timestamp that it has seen came from that clock.
    [[nodiscard]] bool has_seen(const clock_readings& clock) const noexcept;

    /// The timestamps that the client's SYN can have had, if they tell connections apart.
    [[nodiscard]] std::optional<std::pair<std::uint32_t, std::uint32_t>> syn_timestamps(
        const kernel_socket& socket) const noexcept;

    /// Both ends' first sequence numbers, which no translation changes. Each end needs a tagged send for
    /// them.
    void ask_for_sequences() noexcept {
        if (both_ == progress::unasked) both_ = progress::wanted;
    }
    [[nodiscard]] bool wants_sequences() const noexcept {
        return both_ == progress::wanted && tags_ < most_tags;
    }
    [[nodiscard]] std::optional<std::array<std::uint32_t, 2>> sequences() const noexcept {
        if (both_ != progress::known || !first_sequence_) return std::nullopt;
        return std::array{*first_sequence_, servers_sequence_};
    }
    /// For good: somebody may be guessing.
    void distrust_sequences() noexcept { both_ = progress::distrusted; }

    /// The peer can show nothing before the programs have sent bytes on TCP.
    bool peer_needs_bytes = false;

private:
    enum class progress : std::uint8_t { unasked, wanted, known, distrusted };
    static constexpr std::uint8_t most_tags = 3;

    progress both_{};

    instant syn_from_ = never;
    instant syn_until_ = never;
    std::uint64_t tagged_end_ = 0;
    std::optional<std::uint32_t> first_sequence_;
    std::optional<std::uint32_t> clients_timestamp_;
    bool timestamp_is_syns_ = false;
    bool has_own_clock_ = false;
    bool is_gathered_ = false;
    std::uint8_t tags_ = 0;
    std::uint32_t servers_sequence_ = 0;
};

}  // namespace usersmc
