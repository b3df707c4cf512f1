// Makes soft-RoCE as strict as the provider that DEVICE_PROFILE names. It is preloaded after usersmc, and
// ends the program at any work request that the provider would refuse.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>
#include <thread>
#include <utility>

#undef ibv_reg_mr_iova

namespace {

using namespace std::chrono_literals;

/// What becomes of a wish for more inline data than the device has room for.
enum class excess { refused, cut, granted_and_ignored };

struct profile {
    std::string_view name;
    int segments;
    std::uint32_t most_inline;
    excess too_much;
};

// From rdma-core's providers and Linux's drivers. Where firmware decides, the figure is a low one.
constexpr std::array profiles{
    profile{"mlx5", 30, 256, excess::refused},          profile{"bnxt_re", 6, 96, excess::refused},
    profile{"irdma", 13, 101, excess::refused},         profile{"erdma", 1, 96, excess::refused},
    profile{"mana", 2, 0, excess::granted_and_ignored}, profile{"hns", 64, 32, excess::cut}};
// Not measured: these are firmware commands on all of them.
constexpr auto registration_time = 1ms;
constexpr auto queue_pair_time = 5ms;

void require(bool holds, const char* refusal) {
    if (holds) return;
    std::fprintf(stderr, "device profile: %s\n", refusal);
    std::abort();
}

const profile& chosen() {
    const char* name = std::getenv("DEVICE_PROFILE");
    const auto* found = std::find_if(profiles.begin(), profiles.end(), [&](const profile& each) {
        return name != nullptr && each.name == name;
    });
    require(found != profiles.end(), "DEVICE_PROFILE names none");
    return *found;
}

/// A slow command lasts for as long as the file that DEVICE_HOLD names exists, and says so in it.
void take(std::chrono::milliseconds time) {
    std::this_thread::sleep_for(time);
    const char* hold = std::getenv("DEVICE_HOLD");
    while (hold != nullptr && truncate(hold, 1) == 0) std::this_thread::sleep_for(100ms);
}

template <class Function>
Function* next(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// Each is stored before a queue pair is handed out, and is the same for all.
std::atomic<decltype(ibv_context_ops::post_send)> post_send;
std::atomic<decltype(ibv_context_ops::post_recv)> post_receive;
std::atomic<std::uint32_t> granted_inline;

int checked_send(ibv_qp* pair, ibv_send_wr* chain, ibv_send_wr** refused) {
    static const profile& device = chosen();
    require(pair->state >= IBV_QPS_RTS, "a send before the queue pair is ready");
    for (ibv_send_wr* work = chain; work != nullptr; work = work->next) {
        require(work->num_sge <= device.segments, "too many segments in a send");
        std::uint32_t size = 0;
        for (const ibv_sge& part : std::span{work->sg_list, static_cast<std::size_t>(work->num_sge)})
            size += part.length;
        require((work->send_flags & IBV_SEND_INLINE) == 0 || size <= granted_inline, "too much inline data");
        if (device.too_much == excess::granted_and_ignored) work->send_flags &= ~unsigned{IBV_SEND_INLINE};
    }
    return post_send.load()(pair, chain, refused);
}

int checked_receive(ibv_qp* pair, ibv_recv_wr* chain, ibv_recv_wr** refused) {
    static const profile& device = chosen();
    for (const ibv_recv_wr* work = chain; work != nullptr; work = work->next)
        require(work->num_sge <= device.segments, "too many segments in a receive");
    return post_receive.load()(pair, chain, refused);
}

}  // namespace

#pragma GCC visibility push(default)

/// usersmc looks its calls up in libibverbs' handle. Ours has these first, and libibverbs' behind them.
void* dlopen(const char* file, int mode) noexcept {
    Dl_info own{};
    dladdr(&profiles, &own);
    const bool is_verbs = file != nullptr && std::string_view{file} == "libibverbs.so.1";
    return next<void*(const char*, int)>("dlopen")(is_verbs ? own.dli_fname : file, mode);
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
    const int error = next<decltype(ibv_query_device)>("ibv_query_device")(context, device_attr);
    device_attr->max_sge = std::min(device_attr->max_sge, chosen().segments);
    return error;
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access) {
    take(registration_time);
    return next<decltype(ibv_reg_mr_iova)>("ibv_reg_mr_iova")(pd, addr, length, iova, access);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    const profile& device = chosen();
    ibv_qp_cap& wish = qp_init_attr->cap;
    const std::uint32_t asked = wish.max_inline_data;
    if (static_cast<int>(std::max(wish.max_send_sge, wish.max_recv_sge)) > device.segments ||
        (asked > device.most_inline && device.too_much == excess::refused)) {
        errno = EINVAL;
        return nullptr;
    }
    take(queue_pair_time);
    ibv_qp* made = next<decltype(ibv_create_qp)>("ibv_create_qp")(pd, qp_init_attr);
    if (made == nullptr) return nullptr;
    granted_inline = wish.max_inline_data =
        device.too_much == excess::cut ? std::min(asked, device.most_inline) : asked;
    if (ibv_context_ops& calls = made->context->ops; calls.post_send != checked_send) {
        post_send = std::exchange(calls.post_send, checked_send);
        post_receive = std::exchange(calls.post_recv, checked_receive);
    }
    std::fprintf(stderr, "device profile: a queue pair with %u bytes inline\n", wish.max_inline_data);
    return made;
}

#pragma GCC visibility pop
