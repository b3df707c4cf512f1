#pragma once
#include <elf.h>

#include <cstring>
#include <optional>
#include <span>
#include <string_view>

namespace usersmc {

/// The `size` bytes at `offset`, or nothing unless they are all there.
inline std::string_view part_of(std::string_view bytes, std::uint64_t offset, std::uint64_t size) noexcept {
    return offset > bytes.size() || size > bytes.size() - offset
               ? std::string_view{}
               : std::string_view{bytes.data() + offset, size};
}

/// Zeros unless it is all there.
template <class T>
T value_at(std::string_view bytes, std::uint64_t offset) noexcept {
    T value{};
    if (!part_of(bytes, offset, sizeof value).empty())
        std::memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

/// Whether the text at `offset` is `name` and a null.
inline bool has_name_at(std::string_view bytes, std::uint64_t offset, std::string_view name) noexcept {
    const std::string_view found = part_of(bytes, offset, name.size() + 1);
    return found.ends_with('\0') && found.starts_with(name);
}

/// The bytes of a program's file, which may be anything. It takes no memory.
class elf_image {
public:
    explicit elf_image(std::span<const std::byte> file) noexcept
        : bytes{reinterpret_cast<const char*>(file.data()), file.size()},
          header{value_at<Elf64_Ehdr>(bytes, 0)} {}

    [[nodiscard]] bool is_elf() const noexcept { return bytes.starts_with(ELFMAG); }
    [[nodiscard]] bool is_64_bit() const noexcept {
        return is_elf() && header.e_ident[EI_CLASS] == ELFCLASS64;
    }

    /// The first for which `matches(segment)` holds.
    template <class Matches>
    [[nodiscard]] std::optional<Elf64_Phdr> find_segment(Matches matches) const noexcept {
        const std::string_view all = part_of(bytes, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
        for (std::size_t at = 0; at < all.size(); at += sizeof(Elf64_Phdr)) {
            if (const auto segment = value_at<Elf64_Phdr>(all, at); matches(segment)) return segment;
        }
        return std::nullopt;
    }

    [[nodiscard]] bool has_segment(Elf64_Word type) const noexcept {
        return find_segment([&](const Elf64_Phdr& each) { return each.p_type == type; }).has_value();
    }

    [[nodiscard]] std::optional<Elf64_Shdr> find_section(std::string_view name) const noexcept {
        const std::string_view all = part_of(bytes, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
        const std::string_view names =
            content_of(value_at<Elf64_Shdr>(all, header.e_shstrndx * sizeof(Elf64_Shdr)));
        for (std::size_t at = 0; at < all.size(); at += sizeof(Elf64_Shdr)) {
            if (const auto section = value_at<Elf64_Shdr>(all, at); has_name_at(names, section.sh_name, name))
                return section;
        }
        return std::nullopt;
    }

    [[nodiscard]] std::string_view content_of(const std::optional<Elf64_Shdr>& section) const noexcept {
        return section ? part_of(bytes, section->sh_offset, section->sh_size) : std::string_view{};
    }

    const std::string_view bytes;
    const Elf64_Ehdr header;
};

}  // namespace usersmc
