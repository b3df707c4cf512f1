#pragma once
#include <map>
#include <utility>

#include "core/negotiate/peer_registry.hpp"

namespace usersmc {

/// This process's searches on the registry. The kernel keeps a file's locks in a list, so thousands would
/// slow every process down. Beyond the first few, the searches between two addresses for one server port
/// therefore share the entry of their *family*, and whoever finds that one asks about its own connection.
class publications {
    using key = std::pair<four_tuple, bool>;

public:
    /// One search's share of an entry.
    class entry {
    public:
        entry(publications& all, const four_tuple& tuple, bool is_client, process_token token)
            : all_{all},
              is_shared_{all.users_.size() >= most_apart},
              key_{is_shared_ ? family_of(tuple) : tuple, is_client},
              token_{token} {
            if (++all_.users_[key_] == 1) peer_registry::publish(key_.first, is_client, token_);
        }
        ~entry() {
            const auto users = all_.users_.find(key_);
            if (--users->second > 0) return;
            all_.users_.erase(users);
            peer_registry::unpublish(key_.first, key_.second, token_);
        }
        entry(const entry&) = delete;
        entry& operator=(const entry&) = delete;

        [[nodiscard]] bool is_shared() const noexcept { return is_shared_; }

    private:
        publications& all_;
        bool is_shared_;
        key key_;
        process_token token_;
    };

    static four_tuple family_of(four_tuple tuple) noexcept {
        tuple.client.port = 0;
        return tuple;
    }

private:
    static constexpr std::size_t most_apart = 32;

    std::map<key, int> users_;
};

}  // namespace usersmc
