#pragma once
#include <memory>

#include "core/diag/vocabulary.hpp"
#include "core/stream/lane_view.hpp"
#include "core/stream/smcr_reader.hpp"
#include "core/stream/smcr_writer.hpp"
#include "core/transport/smcr/verbs/ring_growth.hpp"

namespace usersmc::verbs {

/// Two RDMA lanes between usersmc ends, each of which can go back to TCP. No I/O, clock or policy of its own.
/// One caller at a time; nothing blocks.
class smcr_channel final : private link::connection_observer {
public:
    class host {
    public:
        /// These three are called only from inside the channel's own calls.
        virtual tcp_port& tcp() noexcept = 0;
        /// Before a take-back: false if bytes have gone round the lane. The channel then aborts the socket.
        virtual bool is_in_order() noexcept { return true; }
        virtual void lane_taken_back(diag::take_back_cause cause, std::size_t count) noexcept = 0;
        /// These two come from any thread, under any lock. The second asks for a call of `serve`.
        virtual void wake() noexcept = 0;
        virtual void request_service() noexcept = 0;

    protected:
        ~host() = default;
    };

    /// `line` is bound. Dropping it gives up the connection's RMB element in its link group.
    smcr_channel(std::shared_ptr<link::smc_connection> line, host& owner) noexcept;
    ~smcr_channel();
    smcr_channel(const smcr_channel&) = delete;
    smcr_channel& operator=(const smcr_channel&) = delete;

    [[nodiscard]] bool is_sending() const noexcept { return writer_.is_open(); }
    /// See smcr_writer::take_back.
    [[nodiscard]] bool has_tail() const noexcept { return writer_.has_tail(); }
    /// Room that `is_reserved` is given even if the lane has to be taken back, which `serve` then does.
    transfer send(io_cursor& from, bool is_reserved = false) noexcept;
    /// All of `from` on an open lane, or nothing.
    bool send_whole(io_cursor& from) noexcept;
    bool open_sending() noexcept;
    /// The writer has an offer, and waits for TCP's delayed acknowledgement before it can accept.
    void ask_for_acknowledgement() noexcept;
    void take_back(diag::take_back_cause cause) noexcept;
    /// The socket is going to be closed with the tail perhaps unsent, so the reader is to finish from its
    /// ring.
    void leave_tail_to_reader() noexcept;
    [[nodiscard]] std::uint64_t delivered() noexcept { return line_->news().delivered; }
    /// Whether the reader, as far as we know, has the whole lane in a ring that it still uses.
    [[nodiscard]] bool is_all_in_readers_ring() noexcept;
    send_view look_sending(bool exact) noexcept;

    transfer receive(io_cursor& into, bool peek) noexcept;
    /// At least `least` bytes from a steady lane, or none.
    std::size_t receive_whole(io_cursor& into, std::size_t least) noexcept;
    bool offer() noexcept;
    void withdraw() noexcept;
    /// One step towards a socket that anybody may read, after `withdraw`. True when it is one.
    bool settle() noexcept;
    /// False while the writer may still send bytes that the program has read already, which would draw a
    /// reset; and while there is a tail.
    bool ready_to_close() noexcept;
    receive_view look_receiving() noexcept;
    [[nodiscard]] const smcr_reader& reader() const noexcept { return reader_; }
    /// As of the last receive.
    [[nodiscard]] bool is_writer_blocked() const noexcept { return is_writer_blocked_; }

    /// A wish is acted on by `serve`.
    [[nodiscard]] ring_growth& growth() noexcept { return growth_; }
    [[nodiscard]] window window_of(direction which) noexcept;
    /// These two tell why the reader makes no offer.
    void prefer_tcp(bool is_preferred) noexcept;
    [[nodiscard]] bool is_tcp_preferred() noexcept {
        return mine_.lane.prefers_tcp || line_->news().lane.prefers_tcp;
    }

    /// The socket has shown an event while a lane was open.
    void tcp_stirred() noexcept { reader_.stir(); }
    void serve() noexcept;
    void arm(direction which) noexcept;
    /// The peer has left or cannot be reached, and both lanes have closed.
    bool is_spent() noexcept;
    bool has_lost_link() noexcept;
    void give_up_link() noexcept { line_->lose(); }
    /// The last call. Unless the socket is `closing`, it is reset if others would find anything in it but the
    /// program's stream.
    void detach(bool closing) noexcept;

private:
    void wake() noexcept override { host_.wake(); }
    void take_note() noexcept override { host_.request_service(); }

    /// Takes back if the reader has asked or is gone.
    void obey(const peer_news& peer) noexcept;
    void publish() noexcept;
    /// What becomes of a lane that is ending depends on the writer's last words.
    peer_news news_for_reader(bool polls) noexcept;

    std::shared_ptr<link::smc_connection> line_;
    host& host_;
    stream_state mine_;
    stream_state published_;
    smcr_writer writer_{mine_};
    smcr_reader reader_{mine_};
    ring_growth growth_{*line_, mine_};
    diag::take_back_cause take_back_cause_{};
    bool is_writer_blocked_ = false;
    std::uint64_t consumed_when_asked_ = 0;
    std::uint8_t acknowledgements_given_ = 0;
    std::uint8_t requests_at_read_ = 0;
};

}  // namespace usersmc::verbs
