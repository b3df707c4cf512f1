#pragma once
#include <cstdint>
#include <string>
#include <string_view>

/// How each kind of server is asked for an object, and what it must answer.
namespace testing {

/// The reply is `head`, `body` and `tail`, to the byte. HTTP's head varies, so there it is left empty.
struct exchange {
    std::string request, head;
    std::string_view body;
    std::string tail;
};

/// With `upload` the request carries the object too, and the reply is right only if it arrived whole.
using protocol = exchange (*)(std::string_view body, bool upload);

inline exchange http(std::string_view body, bool upload) {
    const std::string size = std::to_string(body.size());
    const std::string target = " /" + size + " HTTP/1.1\r\nHost: matrix\r\n";
    if (!upload) return {"GET" + target + "\r\n", "", body, ""};
    return {("PUT" + target + "Content-Length: " + size + "\r\n\r\n").append(body), "", body, ""};
}

inline exchange redis(std::string_view body, bool upload) {
    const auto bulk = [](std::string_view text) {
        return ('$' + std::to_string(text.size()) + "\r\n").append(text) + "\r\n";
    };
    const std::string size = std::to_string(body.size());
    const std::string get = "*2\r\n" + bulk("GET") + bulk(size);
    const std::string head = '$' + size + "\r\n";
    if (!upload) return {get, head, body, "\r\n"};
    return {"*3\r\n" + bulk("SET") + bulk(size) + bulk(body) + get, "+OK\r\n" + head, body, "\r\n"};
}

inline exchange memcached(std::string_view body, bool upload) {
    const std::string size = std::to_string(body.size());
    const std::string get = "get " + size + "\r\n";
    const std::string head = "VALUE " + size + " 0 " + size + "\r\n";
    if (!upload) return {get, head, body, "\r\nEND\r\n"};
    return {("set " + size + " 0 0 " + size + "\r\n").append(body) + "\r\n" + get, "STORED\r\n" + head, body,
            "\r\nEND\r\n"};
}

inline std::string big_endian(std::int64_t value, int bytes) {
    std::string text;
    while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
    return text;
}

inline std::string postgres_frame(const std::string& content) {
    return big_endian(std::ssize(content) + 4, 4) + content;
}

inline std::string postgres_startup() {
    return postgres_frame(big_endian(3 << 16, 4) + "user" + '\0' + "postgres" + '\0' + '\0');
}

inline std::string postgres_ready() {
    return 'Z' + postgres_frame("I");
}

inline exchange postgres(std::string_view body, bool upload) {
    constexpr int text_type = 25;
    // The column is an expression either way, so that its description names no table.
    const std::string query =
        upload ? std::string{"select '"}.append(body) + "' as o"
               : "select body || '' as o from objects where size = " + std::to_string(body.size());
    const std::string column = big_endian(1, 2) + 'o' + '\0' + big_endian(0, 6) + big_endian(text_type, 4) +
                               big_endian(-1, 6) + big_endian(0, 2);
    const std::string row =
        'D' + big_endian(std::ssize(body) + 10, 4) + big_endian(1, 2) + big_endian(std::ssize(body), 4);
    return {'Q' + postgres_frame(query + '\0'), 'T' + postgres_frame(column) + row, body,
            'C' + postgres_frame(std::string{"SELECT 1"} + '\0') + postgres_ready()};
}

inline protocol protocol_named(std::string_view name) {
    if (name == "redis") return redis;
    if (name == "memcached") return memcached;
    return name == "postgres" ? postgres : http;
}

}  // namespace testing
