#include "core/transport/smcr/verbs/work_queues.hpp"

#include "core/transport/smcr/verbs/quiet_call.hpp"

namespace usersmc::verbs {
namespace {

constexpr std::uint64_t receive_bit = std::uint64_t{1} << 63;

unsigned flag_if(bool wanted, unsigned flag) noexcept {
    return wanted ? flag : 0;
}

}  // namespace

ibv_sge work_queues::segment(std::span<const std::byte> in_area) const noexcept {
    return {reinterpret_cast<std::uintptr_t>(in_area.data()), static_cast<std::uint32_t>(in_area.size()),
            area_key_};
}

std::span<const std::byte> work_queues::receive_buffer(std::size_t index) const noexcept {
    if (shape_.has_whole_receives()) return area_.whole_receives[index];
    return area_.receives[index];
}

link::post_result work_queues::post(const link::work& request) noexcept {
    const bool is_long = request.message.size() > sizeof(message_area::slot);
    if (is_long && long_send_) return link::post_result::busy;
    std::byte* copy = is_long ? area_.long_send.data() : area_.sends[request.id % area_.sends.size()].data();
    const std::span message{copy, std::copy(request.message.begin(), request.message.end(), copy)};
    if (is_long) long_send_ = request.id;

    std::array<ibv_sge, 3> segments;
    std::array<ibv_send_wr, 3> chain;
    std::size_t count = 0;
    for (const link::write_request& write : request.writes) {
        segments[count] = {write.from.address, write.size, write.from.key};
        chain[count] = {.wr_id = request.id,
                        .next = &chain[count + 1],
                        .sg_list = &segments[count],
                        .num_sge = 1,
                        .opcode = IBV_WR_RDMA_WRITE,
                        .send_flags = flag_if(write.size <= inline_size_, IBV_SEND_INLINE),
                        .wr = {.rdma = {write.to.address, write.to.key}}};
        ++count;
    }
    segments[count] = segment(message);
    chain[count] = {.wr_id = request.id,
                    .sg_list = &segments[count],
                    .num_sge = 1,
                    .opcode = IBV_WR_SEND,
                    .send_flags = IBV_SEND_SOLICITED |
                                  flag_if(message.size() <= inline_size_, IBV_SEND_INLINE) |
                                  flag_if(request.signalled, IBV_SEND_SIGNALED)};
    const quiet_call quiet;
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(pair_, chain.data(), &refused) == 0 ? link::post_result::posted
                                                             : link::post_result::failed;
}

bool work_queues::post_receives() noexcept {
    for (std::size_t index = 0; index < shape_.receives; ++index) {
        if (!post_receive(index)) return false;
    }
    return true;
}

bool work_queues::post_receive(std::size_t index) noexcept {
    std::array segments{segment(receive_buffer(index)),
                        segment(std::span{area_.long_receive}.subspan(sizeof(message_area::slot)))};
    ibv_recv_wr request{.wr_id = receive_bit | index,
                        .sg_list = segments.data(),
                        .num_sge = static_cast<int>(shape_.receive_segments)};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(pair_, &request, &refused) == 0;
}

void work_queues::poll(link::completion_sink& sink) noexcept {
    std::array<ibv_wc, 16> batch;
    // Bounded by the queue's size, so that a flood cannot hold the caller.
    for (std::size_t seen = 0; seen < shape_.sends + shape_.receives; seen += batch.size()) {
        const int count = ibv_poll_cq(completions_, batch.size(), batch.data());
        if (count < 0) return sink.on_failure("the completion queue has failed");
        for (const ibv_wc& done : std::span{batch}.first(static_cast<std::size_t>(count)))
            deliver(done, sink);
        if (count < static_cast<int>(batch.size())) return;
    }
}

void work_queues::deliver(const ibv_wc& done, link::completion_sink& sink) noexcept {
    if (done.status != IBV_WC_SUCCESS) return sink.on_failure(ibv().wc_status_str(done.status));
    if ((done.wr_id & receive_bit) == 0) {
        if (long_send_ <= done.wr_id) long_send_.reset();
        return sink.on_sent(done.wr_id);
    }
    const std::size_t index = done.wr_id & ~receive_bit;
    const std::size_t size = std::min<std::size_t>(done.byte_len, llc::max_size);
    message_area::slot small;
    std::byte* message = size <= small.size() ? small.data() : area_.long_receive.data();
    const std::span<const std::byte> buffer = receive_buffer(index);
    std::copy_n(buffer.begin(), std::min(size, buffer.size()), message);
    // The buffer goes back first: the sink's answer may bring the next message at once.
    if (!post_receive(index)) sink.on_failure("the device refused a receive");
    sink.on_message({message, size});
}

void work_queues::listen() noexcept {
    const quiet_call quiet;
    ibv_req_notify_cq(completions_, 0);
}

}  // namespace usersmc::verbs
