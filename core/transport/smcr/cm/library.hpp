#pragma once
#include <rdma/rdma_cma.h>

#include <memory>
#include <string>

// clang-format off
#define USERSMC_LIBRDMACM_CALLS(CALL) \
    CALL(ibv_close_device) CALL(ibv_modify_qp) CALL(rdma_accept) CALL(rdma_ack_cm_event) CALL(rdma_bind_addr) \
    CALL(rdma_connect) CALL(rdma_create_event_channel) CALL(rdma_create_id) CALL(rdma_destroy_event_channel) \
    CALL(rdma_destroy_id) CALL(rdma_establish) CALL(rdma_free_devices) CALL(rdma_freeaddrinfo) \
    CALL(rdma_get_cm_event) CALL(rdma_get_devices) CALL(rdma_getaddrinfo) CALL(rdma_init_qp_attr) \
    CALL(rdma_listen) CALL(rdma_reject) CALL(rdma_resolve_addr) CALL(rdma_resolve_route) CALL(rdma_set_option)
// clang-format on

namespace usersmc::cm {

/// librdmacm, loaded while somebody needs it. Control thread only.
///
/// It opens every device for itself and keeps those in globals for good. Unless the program uses it too, we
/// hide their descriptors, and unload it to be rid of them: at the end, and in a forked child.
class library {
public:
    /// Null on failure, with the cause in `why_not`.
    static std::shared_ptr<library> load(std::string& why_not);
    library(const library&) = delete;
    library& operator=(const library&) = delete;
    ~library();

    /// Has it open new devices now, rather than in some later call, and close those that are gone.
    void refresh_devices() const;

#define USERSMC_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
    USERSMC_LIBRDMACM_CALLS(USERSMC_MEMBER)
#undef USERSMC_MEMBER

private:
    library() = default;
    void* handle_ = nullptr;
    bool is_private_ = false;
};

}  // namespace usersmc::cm
