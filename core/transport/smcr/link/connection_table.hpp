#pragma once
#include <algorithm>

#include "core/transport/smcr/link/connection_state.hpp"

namespace usersmc::link {

/// A link group's connections, indexed by the low bits of their alert tokens.
class connection_table {
public:
    static constexpr std::size_t capacity = 512;

    /// A token that no connection has, made of `random` bits; 0 if there is none.
    [[nodiscard]] std::uint32_t free_token(std::uint32_t random) const noexcept {
        const auto index =
            static_cast<std::uint32_t>(std::ranges::find(entries_, nullptr) - entries_.begin());
        return index == capacity ? 0 : static_cast<std::uint32_t>((random | 1) * capacity) + index;
    }
    void add(connection_state& connection) noexcept {
        entries_[connection.session.token() % capacity] = &connection;
    }
    void remove(const connection_state& connection) noexcept {
        entries_[connection.session.token() % capacity] = nullptr;
    }

    /// `token` is untrusted.
    [[nodiscard]] connection_state* find(std::uint32_t token) const noexcept {
        connection_state* found = entries_[token % capacity];
        return found != nullptr && found->session.token() == token ? found : nullptr;
    }
    /// Null where there is none.
    [[nodiscard]] const std::array<connection_state*, capacity>& entries() const noexcept { return entries_; }

private:
    std::array<connection_state*, capacity> entries_{};
};

}  // namespace usersmc::link
