#include "tools/common/status_reader.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "core/diag/status_part.hpp"
#include "core/diag/sweep.hpp"
#include "tools/common/table.hpp"

namespace usersmc::tools {
namespace {

using diag::record_head;
using diag::record_kind;
using diag::status_header;

constexpr std::size_t largest_file = std::size_t{1} << 30U;
constexpr int attempts = 8;

/// Zeros where `bytes` end early.
template <class T>
T value_at(std::string_view bytes, std::size_t offset) {
    T value{};
    if (offset + sizeof value <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

std::uint32_t sequence_at(std::string_view bytes, std::size_t offset) {
    return value_at<record_head>(bytes, offset).sequence;
}

/// A record that would not hold still is left with an odd sequence.
void copy_record_again(int fd, std::string& bytes, std::size_t offset, std::size_t size) {
    const auto position = static_cast<off_t>(offset);
    for (int attempt = 0; attempt < attempts; ++attempt) {
        std::uint32_t before = 0;
        std::uint32_t after = 0;
        if (pread(fd, &before, sizeof before, position) < 0 ||
            pread(fd, &bytes[offset], size, position) < 0 || pread(fd, &after, sizeof after, position) < 0) {
            break;
        }
        if (before == after && before % 2 == 0) return;
    }
    const record_head changing{.sequence = 1};
    std::memcpy(&bytes[offset], &changing, sizeof changing);
}

/// The same for one in memory.
void copy_live_record(const diag::status_record& record, char* into) {
    const volatile std::uint32_t& sequence = record.head.sequence;
    for (int attempt = 0; attempt < attempts; ++attempt) {
        const std::uint32_t before = sequence;
        std::atomic_thread_fence(std::memory_order_acquire);
        std::memcpy(into, &record, sizeof record);
        std::atomic_thread_fence(std::memory_order_acquire);
        if (before == sequence && before % 2 == 0) return;
        std::this_thread::yield();
    }
    const record_head changing{.sequence = 1};
    std::memcpy(into, &changing, sizeof changing);
}

void overlay_live_records(const status_header& header, std::string& bytes) {
    std::size_t start = header.header_size;
    for (std::size_t index = 0; index < diag::status_parts; ++index) {
        const auto part = diag::status_part::find(header, index);
        const std::span records = part.records();
        if (part) bytes.resize(std::max(bytes.size(), start + records.size_bytes()));
        for (std::size_t i = 0; i < records.size(); ++i)
            copy_live_record(records[i], &bytes[start + i * sizeof(diag::status_record)]);
        start += diag::status_part::capacity(index) * header.record_size;
    }
}

void check(const status_header& header) {
    if (diag::is_readable(header)) return;
    if (header.magic != diag::status_magic) throw unreadable_status{"it is not a status file"};
    if (header.version == diag::status_version) throw unreadable_status{"its header is damaged"};
    throw unreadable_status{
        fmt::format("it has format version {}, and this tool reads version {}; use the tools of the release "
                    "that wrote it",
                    header.version, diag::status_version)};
}

}  // namespace

std::string process_text(const process_status& process) {
    return fmt::format("{}/{}", cell(process.name), process.pid);
}

std::string read_file(int fd, std::size_t limit) {
    struct stat status {};
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return {};
    // Holes cost their author nothing, and none of our files has any.
    constexpr off_t block = 512;
    const off_t size = std::min(status.st_size, (status.st_blocks + 8) * block);
    std::string bytes(std::min(static_cast<std::size_t>(size), limit), '\0');
    const ssize_t count = pread(fd, bytes.data(), bytes.size(), 0);
    bytes.resize(count < 0 ? 0 : static_cast<std::size_t>(count));
    return bytes;
}

std::string copy_status(int fd) {
    // A record is whole if its sequence is the same, and even, in the copies taken before and after.
    const std::string before = read_file(fd, largest_file);
    std::string bytes = read_file(fd, before.size());
    const std::string after = read_file(fd, before.size());
    const auto header = value_at<status_header>(before, 0);
    if (!diag::is_readable(header)) return before;
    for (std::size_t at = header.header_size; at + header.record_size <= bytes.size();
         at += header.record_size) {
        const std::uint32_t sequence = sequence_at(before, at);
        if (sequence % 2 != 0 || sequence != sequence_at(after, at)) {
            copy_record_again(fd, bytes, at, header.record_size);
        }
    }
    overlay_live_records(header, bytes);
    return bytes;
}

process_status parse_status(std::string_view bytes) {
    const auto header = value_at<status_header>(bytes, 0);
    // Its process has yet to write the header.
    if (header.magic == 0) return {};
    check(header);
    process_status result{
        .pid = header.pid, .uid = header.uid, .name = std::string{header.process_name.view()}};
    for (std::size_t at = header.header_size; at + header.record_size <= bytes.size();
         at += header.record_size) {
        const auto head = value_at<record_head>(bytes, at);
        if (head.sequence % 2 != 0) continue;
        const auto take = [&]<class T>(record_kind kind, std::vector<T>& into) {
            if (head.kind == kind) into.push_back(value_at<T>(bytes, at + sizeof head));
        };
        take(record_kind::connection, result.connections);
        take(record_kind::listener, result.listeners);
        take(record_kind::link_group, result.groups);
        take(record_kind::link, result.links);
        take(record_kind::counts, result.counts);
        take(record_kind::fallbacks, result.fallbacks);
    }
    return result;
}

}  // namespace usersmc::tools
