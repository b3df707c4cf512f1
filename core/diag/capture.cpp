#include "core/diag/capture.hpp"

#include <netinet/tcp.h>

#include <cstring>
#include <new>

#include "core/config/files.hpp"
#include "core/diag/log.hpp"
#include "core/diag/output.hpp"
#include "core/diag/output_file.hpp"
#include "core/diag/process.hpp"

namespace usersmc::diag::capture {
namespace {

struct file_header {
    std::uint32_t magic = 0xa1b2c3d4;
    std::uint16_t major = 2;
    std::uint16_t minor = 4;
    std::array<std::uint32_t, 2> unused{};
    std::uint32_t snap_length = 65535;
    std::uint32_t link_type = 101;  // LINKTYPE_RAW: packets start with their IP header
    bool operator==(const file_header&) const = default;
};

struct packet_header {
    std::uint32_t seconds;
    std::uint32_t microseconds;
    std::uint32_t stored_length;
    std::uint32_t length;
};

struct segment {
    endpoint from;
    endpoint to;
    std::uint64_t sequence;
    std::uint64_t acknowledged;
    unsigned flags;
};

// All of these belong to the descriptor guard.
constinit hidden_fd* file = nullptr;
constinit int opened_by = 0;
constinit bool has_stopped = false;

/// IP and TCP headers. The TCP checksum is left 0, as with checksum offload.
class headers {
public:
    headers(const segment& about, std::size_t payload) noexcept {
        const bool is_syn = (about.flags & TH_SYN) != 0;
        const std::size_t tcp_size = is_syn ? 24 : 20;
        about.from.address.is_v4() ? put_ipv4(about, tcp_size + payload)
                                   : put_ipv6(about, tcp_size + payload);
        put(about.from.port, 2);
        put(about.to.port, 2);
        put(about.sequence, 4);
        put(about.acknowledged, 4);
        put(tcp_size / 4 << 12U | about.flags, 2);
        put(0xffff'0000'0000, 6);  // window, checksum, urgent pointer
        // The largest window scale, so that no analyser finds the window full.
        if (is_syn) put(0x01'03'03'0e, 4);
    }
    iovec part() noexcept { return {bytes_.data(), size_}; }

private:
    void put(std::uint64_t value, unsigned width) noexcept {
        while (width-- > 0) bytes_[size_++] = static_cast<std::uint8_t>(value >> (8 * width));
    }
    void put_addresses(const segment& about, std::size_t width) noexcept {
        for (const endpoint* end : {&about.from, &about.to}) {
            for (const std::uint8_t byte : std::span{end->address.bytes}.last(width)) put(byte, 1);
        }
    }
    void put_ipv4(const segment& about, std::size_t length) noexcept {
        constexpr std::size_t checksum_at = 10;
        put(0x4500, 2);
        put(20 + length, 2);
        put(0x0000'4000'40'06'0000, 8);  // id, don't fragment, TTL, TCP, checksum
        put_addresses(about, 4);
        unsigned sum = 0;
        for (std::size_t i = 0; i < size_; i += 2) sum += bytes_[i] * 256U + bytes_[i + 1];
        while (sum > 0xffff) sum = (sum & 0xffffU) + (sum >> 16U);
        bytes_[checksum_at] = static_cast<std::uint8_t>(~sum >> 8U);
        bytes_[checksum_at + 1] = static_cast<std::uint8_t>(~sum);
    }
    void put_ipv6(const segment& about, std::size_t length) noexcept {
        put(0x6000'0000, 4);
        put(length, 2);
        put(0x06'40, 2);  // TCP, hop limit
        put_addresses(about, 16);
    }

    std::array<std::uint8_t, 64> bytes_{};
    std::size_t size_ = 0;
};

/// What is wrong with the file, if anything. Several processes may do this at once: they write the same.
std::string_view prepare_file(const config::brief_file& opened) noexcept {
    if (!opened) return output_error_text(opened.get());
    const struct stat status = opened.status();
    if (!S_ISREG(status.st_mode) || status.st_uid != sys::call(SYS_geteuid)) return "Not a file of this user";
    file_header header;
    if (status.st_size == 0 && may_grow_file_to(sizeof header)) {
        sys::call(SYS_pwrite64, opened.get(), &header, sizeof header, 0);
    }
    if (sys::call(SYS_pread64, opened.get(), &header, sizeof header, 0) != sizeof header ||
        header != file_header{}) {
        return "Holds something else, or cannot be written";
    }
    sys::call(SYS_fchmod, opened.get(), S_IRUSR | S_IWUSR);
    sys::call(SYS_fcntl, opened.get(), F_SETFL, O_APPEND);
    return {};
}

void stop(net_cookie net, std::string_view why) noexcept {
    has_stopped = true;
    log(level::warn, "capture_stopped", net, why);
}

void write_segment(net_cookie net, const segment& about, std::span<const iovec> payload = {}) noexcept {
    const descriptor_guard guard;
    open();
    if (file == nullptr || !*file || has_stopped || is_sandboxed()) return;
    std::size_t payload_size = 0;
    for (const iovec& part : payload) payload_size += part.iov_len;
    headers front{about, payload_size};
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    const auto length = static_cast<std::uint32_t>(front.part().iov_len + payload_size);
    packet_header packet{static_cast<std::uint32_t>(now.tv_sec),
                         static_cast<std::uint32_t>(now.tv_nsec / 1000), length, length};
    std::array<iovec, 2 + most_parts> parts{iovec{&packet, sizeof packet}, front.part()};
    std::copy(payload.begin(), payload.end(), parts.begin() + 2);

    const auto total = static_cast<long>(sizeof packet + length);
    const long end = sys::call(SYS_lseek, file->get(), 0, SEEK_END);
    if (static_cast<std::uint64_t>(end + total) > config::current().capture_limit) {
        stop(net, "the capture has reached SMC_CAPTURE_LIMIT");
    } else if (write_quietly(file->get(), std::span{parts}.first(2 + payload.size())) != total) {
        stop(net, "the capture file cannot be written");
    }
}

/// The SYN takes sequence number 0.
segment segment_of(const connection_status& status, way direction, unsigned flags) noexcept {
    const std::uint64_t sent = 1 + status.moved.smc_tx + status.moved.tcp_tx;
    const std::uint64_t received = 1 + status.moved.smc_rx + status.moved.tcp_rx;
    if (direction == way::sent) return {status.local, status.peer, sent, received, flags};
    return {status.peer, status.local, received, sent, flags};
}

}  // namespace

void open() noexcept {
    const config::path_text& pattern = config::current().capture_file;
    if (pattern.size() == 0) return;
    const descriptor_guard guard;
    if (opened_by == process_id() || is_sandboxed()) return;
    opened_by = process_id();
    if (file != nullptr && !names_process(pattern)) return;
    const config::path_text path = for_this_process(pattern);
    config::brief_file opened = open_output(path, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    if (const std::string_view problem = prepare_file(opened); !problem.empty()) {
        // A child that cannot have its own file keeps its parent's.
        if (file == nullptr)
            log(level::error, "bad_setting", 0, "SMC_CAPTURE: cannot use ", path, ": ", problem);
        return;
    }
    if (file == nullptr) file = new (std::nothrow) hidden_fd;
    if (file != nullptr) *file = opened.keep();
    has_stopped = false;
}

void write_handshake(const connection_status& status) noexcept {
    const bool is_client = status.side == role::client;
    const endpoint& client = is_client ? status.local : status.peer;
    const endpoint& server = is_client ? status.peer : status.local;
    write_segment(status.net, {client, server, 0, 0, TH_SYN});
    write_segment(status.net, {server, client, 0, 1, TH_SYN | TH_ACK});
    write_segment(status.net, {client, server, 1, 1, TH_ACK});
}

void write_data(const connection_status& status, way direction, std::size_t distance,
                std::span<const iovec> parts) noexcept {
    segment about = segment_of(status, direction, TH_PUSH | TH_ACK);
    about.sequence -= distance;
    write_segment(status.net, about, parts);
}

void write_close(const connection_status& status) noexcept {
    write_segment(status.net, segment_of(status, way::sent, TH_FIN | TH_ACK));
}

}  // namespace usersmc::diag::capture
