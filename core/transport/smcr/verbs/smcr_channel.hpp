#pragma once
#include <memory>

#include "core/stream/smcr_reader.hpp"
#include "core/stream/smcr_writer.hpp"
#include "core/transport/channel.hpp"
#include "core/transport/smcr/link/demultiplexer.hpp"

namespace usersmc::verbs {

/// A connection between two usersmc ends over RDMA: two lanes that can each go back to TCP. No I/O of its
/// own.
class smcr_channel final : public channel, private link::connection_observer {
public:
    /// `line` is bound. Dropping it gives up the connection's RMB element in its link group.
    smcr_channel(std::shared_ptr<link::smc_connection> line, channel_host& host) noexcept;
    ~smcr_channel() override;

    transfer send(io_cursor& from) noexcept override;
    bool open_sending() noexcept override;
    void ask_for_acknowledgement() noexcept override;
    void take_back(diag::take_back_cause cause) noexcept override;
    send_view look_sending(bool exact) noexcept override;

    transfer receive(io_cursor& into, bool peek) noexcept override;
    bool offer() noexcept override;
    void withdraw() noexcept override;
    bool settle() noexcept override;
    bool ready_to_close() noexcept override;
    receive_view look_receiving() noexcept override;

    void tcp_stirred() noexcept override { reader_.stir(); }
    void serve() noexcept override;
    peer_state peer() noexcept override;
    diag::reason obstacle() noexcept override;
    void detach(bool closing) noexcept override;
    void arm(direction which, bell_id bell) noexcept override;

private:
    void wake() noexcept override { host_.wake(); }
    void take_note() noexcept override { host_.request_service(); }

    /// Takes back if the reader has asked or is gone.
    void obey(const peer_news& peer) noexcept;
    void publish() noexcept;

    std::shared_ptr<link::smc_connection> line_;
    channel_host& host_;
    stream_state mine_;
    stream_state published_;
    smcr_writer writer_;
    smcr_reader reader_;
    std::uint64_t consumed_when_asked_ = 0;
    std::uint8_t acknowledgements_given_ = 0;
    std::uint8_t requests_at_read_ = 0;
};

}  // namespace usersmc::verbs
