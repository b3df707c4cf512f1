#include <fcntl.h>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"
#include "core/config/files.hpp"
#include "core/transport/smcr/cm/driver.hpp"
#include "core/transport/smcr/cm/library.hpp"

namespace usersmc::cm {
namespace {

// The same as on links that CLC alone sets up.
constexpr std::uint8_t retries = 7;
constexpr std::uint8_t ack_timeout = 15;
constexpr std::uint8_t rnr_timer = 5;

int status_of(int result) noexcept {
    return result == 0 ? 0 : -errno;
}

int milliseconds(duration span) noexcept {
    return static_cast<int>(std::chrono::duration_cast<std::chrono::milliseconds>(span).count());
}

rdma_conn_param parameters(const ibv_qp* pair, byte_view private_data) noexcept {
    return {.private_data = private_data.data(),
            .private_data_len = static_cast<std::uint8_t>(private_data.size()),
            .retry_count = retries,
            .rnr_retry_count = retries,
            .qp_num = pair->qp_num};
}

class librdmacm_driver final : public driver {
public:
    librdmacm_driver(std::shared_ptr<library> calls, rdma_event_channel* channel) noexcept
        : calls_{std::move(calls)}, channel_{channel} {}
    librdmacm_driver(const librdmacm_driver&) = delete;
    librdmacm_driver& operator=(const librdmacm_driver&) = delete;
    ~librdmacm_driver() override {
        const descriptor_guard guard;
        hidden_fd::forget(channel_->fd);
        calls_->rdma_destroy_event_channel(channel_);
    }

    [[nodiscard]] int fd() const noexcept override { return channel_->fd; }

    int next_event(event& into) override {
        rdma_cm_event* raw = nullptr;
        if (calls_->rdma_get_cm_event(channel_, &raw) != 0) return -errno;
        const auto* data = static_cast<const std::byte*>(raw->param.conn.private_data);
        into = {raw->event, raw->id, raw->listen_id, raw->status};
        if (data != nullptr) into.private_data.assign(data, data + raw->param.conn.private_data_len);
        // At once, since destroying an id waits for this.
        calls_->rdma_ack_cm_event(raw);
        return 0;
    }

    void forget_dead_devices() override { calls_->refresh_devices(); }

    int create(id& made, std::uint8_t traffic_class) override {
        calls_->refresh_devices();
        if (calls_->rdma_create_id(channel_, &made, nullptr, RDMA_PS_TCP) != 0) return -errno;
        // The kernel chooses the path and its priority by it. A device that has no use for it may refuse.
        if (traffic_class != 0)
            calls_->rdma_set_option(made, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class,
                                    sizeof traffic_class);
        return 0;
    }

    void destroy(id which) noexcept override { calls_->rdma_destroy_id(which); }

    [[nodiscard]] binding binding_of(id which) const override {
        const rdma_addr& ends = which->route.addr;
        return {which->verbs != nullptr ? which->verbs->device->name : "",
                endpoint::from(&ends.src_addr, sizeof ends.src_storage).value_or(endpoint{}),
                endpoint::from(&ends.dst_addr, sizeof ends.dst_storage).value_or(endpoint{})};
    }

    int listen(id which, const ip_address& local) override {
        constexpr int backlog = 128;
        socket_address where = endpoint{local}.to_socket_address();
        if (calls_->rdma_bind_addr(which, &where.any) != 0) return -errno;
        return status_of(calls_->rdma_listen(which, backlog));
    }

    int resolve_address(id which, const ip_address& local, const endpoint& peer, duration limit) override {
        socket_address from = endpoint{local}.to_socket_address();
        socket_address to = peer.to_socket_address();
        return status_of(calls_->rdma_resolve_addr(which, &from.any, &to.any, milliseconds(limit)));
    }

    std::vector<std::byte> path_records(id which) override {
        rdma_addr& ends = which->route.addr;
        const socklen_t length =
            ends.src_addr.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
        const rdma_addrinfo hints{.ai_family = ends.src_addr.sa_family,
                                  .ai_qp_type = IBV_QPT_RC,
                                  .ai_port_space = RDMA_PS_TCP,
                                  .ai_src_len = length,
                                  .ai_dst_len = length,
                                  .ai_src_addr = &ends.src_addr,
                                  .ai_dst_addr = &ends.dst_addr};
        rdma_addrinfo* answer = nullptr;
        if (calls_->rdma_getaddrinfo(nullptr, nullptr, &hints, &answer) != 0) return {};
        const auto* first = static_cast<const std::byte*>(answer->ai_route);
        std::vector<std::byte> records{first, first + answer->ai_route_len};
        calls_->rdma_freeaddrinfo(answer);
        return records;
    }

    int set_path(id which, const ibv_path_data& record) override {
        ibv_path_data copy = record;
        return status_of(
            calls_->rdma_set_option(which, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &copy, sizeof copy));
    }

    int resolve_route(id which, duration limit) override {
        return status_of(calls_->rdma_resolve_route(which, milliseconds(limit)));
    }

    return_path return_path_of(id which) override {
        ibv_qp_attr wanted{.qp_state = IBV_QPS_RTR};
        int mask = 0;
        if (calls_->rdma_init_qp_attr(which, &wanted, &mask) != 0) return {};
        return {wanted.ah_attr.dlid, wanted.ah_attr.is_global != 0 && wanted.ah_attr.grh.hop_limit > 1};
    }

    int make_ready(id which, ibv_qp* pair, lid destination) override {
        bool has_subnet_manager = false;
        for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
            ibv_qp_attr wanted{.qp_state = state};
            int mask = 0;
            if (calls_->rdma_init_qp_attr(which, &wanted, &mask) != 0) return -errno;
            has_subnet_manager = has_subnet_manager || wanted.ah_attr.dlid != 0;
            wanted.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
            wanted.min_rnr_timer = rnr_timer;
            if (!has_subnet_manager) wanted.timeout = ack_timeout;
            if (destination != 0) wanted.ah_attr.dlid = destination;
            // On iWARP the last step is the kernel's.
            if (mask == 0) continue;
            if (const int error = calls_->ibv_modify_qp(pair, &wanted, mask); error != 0) return -error;
        }
        return 0;
    }

    int connect(id which, ibv_qp* pair, byte_view private_data) override {
        rdma_conn_param wanted = parameters(pair, private_data);
        return status_of(calls_->rdma_connect(which, &wanted));
    }

    int establish(id which) override { return status_of(calls_->rdma_establish(which)); }

    int accept(id which, ibv_qp* pair) override {
        rdma_conn_param wanted = parameters(pair, {});
        return status_of(calls_->rdma_accept(which, &wanted));
    }

    void reject(id which, byte_view private_data) override {
        calls_->rdma_reject(which, private_data.data(), static_cast<std::uint8_t>(private_data.size()));
    }

private:
    std::shared_ptr<library> calls_;
    rdma_event_channel* channel_;
};

}  // namespace

std::unique_ptr<driver> open_librdmacm(std::string& why_not) {
    const std::shared_ptr<library> calls = library::load(why_not);
    if (!calls) return nullptr;
    const descriptor_guard guard;
    rdma_event_channel* channel = calls->rdma_create_event_channel();
    if (channel == nullptr) {
        why_not = "cannot open /dev/infiniband/rdma_cm: " + std::string{config::error_text(errno)};
        return nullptr;
    }
    channel->fd = hidden_fd::lift(channel->fd);
    auto opened = std::make_unique<librdmacm_driver>(calls, channel);
    if (sys::call(SYS_fcntl, channel->fd, F_SETFL, O_NONBLOCK) == 0) return opened;
    why_not = "no descriptor is free for /dev/infiniband/rdma_cm";
    return nullptr;
}

}  // namespace usersmc::cm
