#pragma once
#include <infiniband/verbs.h>

#include <string>

namespace usersmc::verbs {

// The data path's calls are inline in verbs.h, and go through the device's own table.
#define USERSMC_VERBS_CALLS(X) \
    X(ack_async_event)         \
    X(ack_cq_events)           \
    X(alloc_pd)                \
    X(close_device)            \
    X(create_comp_channel)     \
    X(create_cq)               \
    X(create_qp)               \
    X(dealloc_pd)              \
    X(dereg_mr)                \
    X(destroy_comp_channel)    \
    X(destroy_cq)              \
    X(destroy_qp)              \
    X(free_device_list)        \
    X(get_async_event)         \
    X(get_cq_event)            \
    X(get_device_list)         \
    X(modify_qp)               \
    X(open_device)             \
    X(query_device)            \
    X(query_port)              \
    X(reg_mr_iova)             \
    X(wc_status_str)

/// libibverbs, which a host need not have.
struct library {
#define USERSMC_MEMBER(name) decltype(&::ibv_##name) name = nullptr;
    USERSMC_VERBS_CALLS(USERSMC_MEMBER)
#undef USERSMC_MEMBER
};

/// Loads it on the first call, for good. Returns why that failed, or nothing. Control thread only.
std::string load_library();
/// Only after load_library has succeeded.
const library& ibv() noexcept;

/// `WHAT: the text of errno`.
std::string failure_of(const char* what, int error);

}  // namespace usersmc::verbs
