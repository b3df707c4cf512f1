#include "core/transport/smcr/verbs/queue_pair.hpp"

#include "base/random.hpp"
#include "base/sys.hpp"
#include "core/diag/log.hpp"

namespace usersmc::verbs {
namespace {

class registered final : public link::region {
public:
    registered(ibv_mr* handle, std::uint64_t address) noexcept : handle_{handle} {
        local = {handle->lkey, address};
        remote = {handle->rkey, address};
    }
    ~registered() override { ibv().dereg_mr(handle_); }

private:
    ibv_mr* handle_;
};

std::string registration_failure(std::size_t size, int error) {
    std::string text = failure_of(("registering " + std::to_string(size) + " bytes").c_str(), error);
    if (error == ENOMEM || error == EPERM) text += " (is the memlock limit too low? see ulimit -l)";
    return text;
}

}  // namespace

queue_pair::queue_pair(std::shared_ptr<device> owner, netns::usable_port port, net_cookie net) noexcept
    : device_{std::move(owner)}, port_{std::move(port)}, net_{net} {}

std::unique_ptr<queue_pair> queue_pair::open(std::shared_ptr<device> owner, const netns::usable_port& port,
                                             net_cookie net, std::uint8_t traffic_class,
                                             interrupt_target& target, std::string& why_not) {
    std::unique_ptr<queue_pair> made{new queue_pair{std::move(owner), port, net}};
    made->traffic_class_ = traffic_class;
    why_not = made->read_limits();
    if (why_not.empty()) why_not = made->create(target);
    if (why_not.empty()) why_not = made->start_receiving();
    return why_not.empty() ? std::move(made) : nullptr;
}

queue_pair::~queue_pair() {
    if (pair_ != nullptr) ibv().destroy_qp(pair_);
    if (messages_region_ != nullptr) ibv().dereg_mr(messages_region_);
    if (completions_ != nullptr) ibv().destroy_cq(completions_);
    if (domain_ != nullptr) ibv().dealloc_pd(domain_);
}

std::size_t queue_pair::own_memory() noexcept {
    return message_area::used_size({});
}

std::string queue_pair::read_limits() {
    ibv_port_attr port{};
    // The exported function takes the structure's old name; the header's wrapper is not available to dlsym.
    if (const int error = (ibv().query_port)(device_->context(), port_.port.number,
                                             reinterpret_cast<_compat_ibv_port_attr*>(&port))) {
        return failure_of("ibv_query_port", error);
    }
    const ibv_device_attr& most = device_->attributes();
    limits_ = {.work_requests = static_cast<std::uint64_t>(most.max_qp_wr),
               .completions = static_cast<std::uint64_t>(most.max_cqe),
               .segments = static_cast<std::uint64_t>(most.max_sge),
               .region_size = most.max_mr_size,
               .message_size = port.max_msg_sz};
    local_ = {.gid = port_.gid.value.bytes,
              .mac = port_.port.mac,
              .initial_psn = static_cast<std::uint32_t>(random_word()) & 0xffffffU,
              .mtu = static_cast<wire::mtu>(port.active_mtu)};
    return objection_to(limits_);
}

std::string queue_pair::create(interrupt_target& target) {
    shape_ = shape_for(limits_);
    domain_ = ibv().alloc_pd(device_->context());
    if (domain_ == nullptr) return failure_of("ibv_alloc_pd", errno);
    // Each vector is an interrupt, which processes should not all share.
    const int vector = sys::getpid() % std::max(device_->context()->num_comp_vectors, 1);
    completions_ = ibv().create_cq(device_->context(), static_cast<int>(shape_.sends + shape_.receives),
                                   &target, device_->completions(), vector);
    if (completions_ == nullptr) return failure_of("ibv_create_cq", errno);
    // No query tells how much a device can send inline. Some refuse too much, and others grant less.
    for (const std::uint32_t wanted : {188U, 96U, 44U, 0U}) {
        ibv_qp_init_attr wish{.send_cq = completions_,
                              .recv_cq = completions_,
                              .cap = {shape_.sends, shape_.receives, 1, shape_.receive_segments, wanted},
                              .qp_type = IBV_QPT_RC};
        pair_ = ibv().create_qp(domain_, &wish);
        if (pair_ == nullptr) continue;
        inline_size_ = std::min(wanted, wish.cap.max_inline_data);
        local_.queue_pair = pair_->qp_num;
        return {};
    }
    return failure_of("ibv_create_qp", errno);
}

std::string queue_pair::start_receiving() {
    messages_ = mapping::anonymous(sizeof(message_area));
    if (!messages_) return failure_of("mmap", ENOMEM);
    messages_.hide_from_children();
    message_area& area = *messages_.as<message_area>();
    const std::size_t size = message_area::used_size(shape_);
    messages_region_ = (ibv().reg_mr_iova)(domain_, &area, size, reinterpret_cast<std::uintptr_t>(&area),
                                           IBV_ACCESS_LOCAL_WRITE);
    if (messages_region_ == nullptr) return registration_failure(size, errno);

    ibv_qp_attr change{
        .qp_state = IBV_QPS_INIT, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .port_num = port_.port.number};
    if (const int error = ibv().modify_qp(
            pair_, &change, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)) {
        return failure_of("ibv_modify_qp to INIT", error);
    }
    queues_.emplace(pair_, completions_, area, messages_region_->lkey, shape_, inline_size_);
    return queues_->post_receives() ? "" : "ibv_post_recv failed";
}

std::unique_ptr<link::region> queue_pair::register_memory(std::span<std::byte> bytes, link::access use,
                                                          std::string& why_not) {
    if (std::string objection = objection_to_ring(limits_, bytes.size()); !objection.empty()) {
        why_not = std::move(objection);
        return nullptr;
    }
    const bool for_peer = use == link::access::receive;
    auto address = static_cast<std::uint64_t>(reinterpret_cast<std::uintptr_t>(bytes.data()));
    // The peer learns a tag in place of the address. Soft-iWARP ignores any other than the real one.
    const bool tagged = for_peer && port_.port.kind != netns::transport::iwarp;
    if (tagged) {
        constexpr std::uint64_t page_offset = 0xfff;
        const std::uint64_t tag = (random_word() & 0x3fffffffU) | 0x40000000U;
        address = tag << 32 | (address & page_offset);
    }
    ibv_mr* handle = (ibv().reg_mr_iova)(domain_, bytes.data(), bytes.size(), address,
                                         for_peer ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0);
    if (handle == nullptr) {
        why_not = registration_failure(bytes.size(), errno);
        return nullptr;
    }
    if (tagged) {
        diag::log(diag::level::debug, "buffer_registered", net_, "tag 0x", hex{address >> 32, 8}, " rkey 0x",
                  hex{handle->rkey, 8}, " size ", bytes.size(), " on ", port_.port.label(), " queue pair ",
                  local_.queue_pair);
    }
    return std::make_unique<registered>(handle, address);
}

// The timers and retry counts are Linux's.
void queue_pair::connect(const link::address& peer, link::role /*own*/) {
    ibv_qp_attr change{
        .qp_state = IBV_QPS_RTR,
        .path_mtu = static_cast<ibv_mtu>(std::min(local_.mtu, peer.mtu)),
        .rq_psn = peer.initial_psn,
        .sq_psn = local_.initial_psn,
        .dest_qp_num = peer.queue_pair,
        .ah_attr = {.grh = {.sgid_index = static_cast<std::uint8_t>(port_.gid.index),
                            .hop_limit = static_cast<std::uint8_t>(port_.gid.is_roce_v2 ? 64 : 1),
                            .traffic_class = traffic_class_},
                    .is_global = 1,
                    .port_num = port_.port.number},
        .min_rnr_timer = 5,
        .timeout = 15,
        .retry_cnt = 7,
        .rnr_retry = 7};
    std::copy(peer.gid.begin(), peer.gid.end(), change.ah_attr.grh.dgid.raw);
    int error = ibv().modify_qp(pair_, &change,
                                IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (error == 0) {
        change.qp_state = IBV_QPS_RTS;
        error = ibv().modify_qp(pair_, &change,
                                IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
    }
    state_ = error == 0 ? state::ready : state::failed;
    if (error != 0) {
        const std::string step =
            "connecting " + port_.port.label() + " to " + to_text(ip_address{peer.gid}).c_str();
        problem_ = failure_of(step.c_str(), error);
    }
}

void queue_pair::halt() noexcept {
    ibv_qp_attr change{.qp_state = IBV_QPS_ERR};
    ibv().modify_qp(pair_, &change, IBV_QP_STATE);
}

}  // namespace usersmc::verbs
