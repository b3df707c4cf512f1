#include "core/diag/escape.hpp"

#include <bit>

namespace usersmc::diag {
namespace {

struct decoded {
    char32_t code;
    std::size_t length;
};

decoded decode_utf8(std::string_view text) noexcept {
    constexpr decoded invalid{0xfffd, 1};
    constexpr std::array<char32_t, 5> lowest_for_length{0, 0, 0x80, 0x800, 0x10000};
    const auto lead = static_cast<unsigned char>(text.front());
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 0) return {lead, 1};
    if (length == 1 || length >= lowest_for_length.size() || length > text.size()) return invalid;
    char32_t code = lead & (0x7fU >> length);
    for (std::size_t i = 1; i < length; ++i) {
        const auto next = static_cast<unsigned char>(text[i]);
        if ((next & 0xc0U) != 0x80) return invalid;
        code = code << 6U | (next & 0x3fU);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < lowest_for_length[length] || code > 0x10ffff || surrogate ? invalid : decoded{code, length};
}

/// Controls, line separators, the marks that reorder text, and the stand-in for bad bytes.
bool is_unsafe(char32_t code) noexcept {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) || code == 0xfffd;
}

}  // namespace

fixed_text<7> take_escaped(std::string_view& text) noexcept {
    using piece = fixed_text<7>;
    const auto [code, length] = decode_utf8(text);
    const std::string_view raw{text.data(), length};
    text.remove_prefix(length);
    if (code == '"' || code == '\\') return piece::of('\\', raw);
    if (code == '\n') return piece::of("\\n");
    if (code == '\t') return piece::of("\\t");
    return is_unsafe(code) ? piece::of("\\u", hex{code, 4}) : piece::of(raw);
}

}  // namespace usersmc::diag
