#include "core/transport/shm/life_sign.hpp"

#include "base/sys.hpp"

namespace usersmc::shm {

life_sign::life_sign() noexcept
    : page_{sealed_memory::create("usersmc-life", sizeof(word), sealed_memory::access::peers_read)} {
    if (page_.memory && !populate(page_.memory.bytes())) page_.memory = {};
}

void life_sign::own() noexcept {
    if (!page_.memory) return;
    // The list is private and only its word is shared, so a peer cannot steer the kernel's walk.
    entry_.next = &head_.list;
    head_ = {{&entry_}, sys::word(page_.memory.as<word>()) - sys::word(&entry_), nullptr};
    if (sys::call(SYS_set_robust_list, &head_, sizeof head_) == 0) {
        page_.memory.as<word>()->store(static_cast<std::uint32_t>(sys::call(SYS_gettid)));
    }
}

void life_sign::give_up() noexcept {
    if (!page_.memory) return;
    page_.memory.as<word>()->store(0);
    sys::call(SYS_set_robust_list, nullptr, sizeof head_);
}

}  // namespace usersmc::shm
