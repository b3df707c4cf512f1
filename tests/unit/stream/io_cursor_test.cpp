#include "core/stream/io_cursor.hpp"

#include <array>
#include <catch2/catch.hpp>
#include <string>

#if defined(__x86_64__)
using namespace usersmc;

TEST_CASE("a copy leaves none of its bytes in the registers that a core dump shows") {
    const std::size_t size = GENERATE(16, 32, 100, 1000);
    const bool is_receive = GENERATE(false, true);
    std::string ring(size, '#');
    std::string buffer = ring;
    const iovec part{buffer.data(), size};
    io_cursor cursor{&part, size};
    const std::span bytes = std::as_writable_bytes(std::span{ring});
    constexpr unsigned vector_state = 0xe6;
    alignas(64) std::array<char, 4096> saved{};

    is_receive ? cursor.fill_from(bytes) : cursor.copy_to(bytes);
    asm volatile("xsave %0" : "+m"(saved) : "a"(vector_state), "d"(0));
    CHECK(std::string_view{saved.data(), saved.size()}.find("################") == std::string_view::npos);
}
#endif
