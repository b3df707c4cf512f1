#include "tools/smcss/tcp_table.hpp"

#include <netinet/tcp.h>

#include <cstring>
#include <fstream>

#include "core/config/text.hpp"

namespace usersmc::tools {
namespace {

using config::parse_number;
using config::take_until;

/// `0100007F:1F90`: the address is printed as 32-bit words in host order.
endpoint parse_endpoint(std::string_view text) {
    constexpr std::size_t word_digits = 8;
    const std::string_view digits = take_until(text, ":");
    std::array<std::uint32_t, 4> words{};
    for (std::size_t i = 0; i < std::min(words.size(), digits.size() / word_digits); ++i) {
        words[i] = parse_number<std::uint32_t>(digits.substr(i * word_digits, word_digits), 16).value_or(0);
    }
    endpoint result{.port = parse_number<std::uint16_t>(text, 16).value_or(0)};
    std::memcpy(result.address.bytes.data(), words.data(), sizeof words);
    if (digits.size() == word_digits) result.address = ip_address::from(in_addr{words[0]});
    return result;
}

tcp_socket in_state(int state) {
    switch (state) {
        case TCP_ESTABLISHED:
            return {"ACTIVE", "<->"};
        case TCP_SYN_SENT:
        case TCP_SYN_RECV:
            return {"INIT", "<->"};
        case TCP_FIN_WAIT1:
            return {"PEERCLOSEWAIT1", "<--"};
        case TCP_FIN_WAIT2:
            return {"PEERCLOSEWAIT2", "<--"};
        case TCP_CLOSE_WAIT:
            return {"APPCLOSEWAIT1", "-->"};
        case TCP_LAST_ACK:
        case TCP_CLOSING:
            return {"APPCLOSEWAIT2", "---"};
        case TCP_LISTEN:
            return {"LISTEN", "---"};
        default:
            return {"CLOSED", "---"};
    }
}

void add_line(std::string_view line, tcp_table& sockets) {
    enum field { local = 1, peer = 2, state = 3, uid = 7, inode = 9, count };
    std::array<std::string_view, count> fields;
    for (std::string_view& one : fields) {
        line = config::trimmed(line);
        one = take_until(line, " ");
    }
    const auto code = parse_number<int>(fields[state], 16);
    if (!code) return;
    tcp_socket found = in_state(*code);
    found.uid = parse_number<std::uint32_t>(fields[uid]).value_or(0);
    found.inode = parse_number<std::uint64_t>(fields[inode]).value_or(0);
    sockets[{parse_endpoint(fields[local]),
             *code == TCP_LISTEN ? endpoint{} : parse_endpoint(fields[peer])}] = found;
}

}  // namespace

tcp_table read_tcp_table(const std::string& directory) {
    tcp_table sockets;
    for (const char* name : {"/tcp", "/tcp6"}) {
        std::ifstream file{directory + name};
        for (std::string line; std::getline(file, line);) add_line(line, sockets);
    }
    return sockets;
}

}  // namespace usersmc::tools
