#pragma once
#include <cstdint>
#include <optional>

#include "core/socket/fingerprint.hpp"
#include "core/socket/holders.hpp"

namespace usersmc {

/// Who holds a connection that has been handed on by exec or SCM_RIGHTS. Relatives share memory and count as
/// one *family*. Families share only the socket, so their record is in the time stamps of its inode, which
/// nothing else uses and only its owner can set. Whatever goes wrong leaves a holder too many in it.
///
/// A hand-over leaves a *ticket*, which only the intended heir can name. One that is never claimed stands for
/// a holder that we cannot see.
class custody {
public:
    /// Never 0.
    using ticket = std::uint32_t;
    /// What an heir cannot learn from the kernel.
    struct legacy {
        bool is_client;
        bool hides_saved_syn;
        std::optional<fingerprint::saved_syn> syn;
    };
    enum class company : std::uint8_t { none, heir_to_come, others };

    /// With the connection locked.
    custody(int fd, const holders& family) noexcept : fd_{fd}, family_{family} {}

    /// The ticket that is waiting to be claimed, or 0.
    static ticket pending(int fd) noexcept;
    /// Records a holder that will never say when it has gone.
    static void add_stranger(int fd) noexcept;

    /// There is room for one ticket; it may be this one already if it `may_repeat`.
    [[nodiscard]] bool issue(ticket named, bool may_repeat, const legacy& facts) const noexcept;
    void withdraw(ticket named) const noexcept;
    /// Puts this family in the ticket's place.
    [[nodiscard]] std::optional<legacy> claim(ticket named) const noexcept;
    /// Once this process has left the family: takes that out, if the process was its last.
    void leave(holder_watch relatives) const noexcept;
    /// Undoes that. False if the record cannot be changed.
    [[nodiscard]] bool come_back() const noexcept;
    /// Beside this family.
    [[nodiscard]] company others() const noexcept;

private:
    int fd_;
    const holders& family_;
};

}  // namespace usersmc
