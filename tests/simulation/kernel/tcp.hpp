#pragma once
#include "tests/simulation/kernel/kernel.hpp"

namespace usersmc::simulation {

/// TCP as Linux shows it to a program, over a path that delays segments but neither loses nor reorders them.
class tcp_socket final : public file {
public:
    explicit tcp_socket(int network_namespace);

    unsigned events() override;
    long receive(msghdr& into, int flags) override;
    long send(const msghdr& from, int flags) override;
    long queue_length(unsigned long request) override;
    long bind(const sockaddr* address) override;
    long listen() override;
    long connect(const sockaddr* address) override;
    long shut_down(int how) override;
    long name(bool of_peer, void* address, socklen_t* length) override;
    long get_option(int level, int name, void* value, socklen_t* length) override;
    long set_option(int level, int name, const void* value) override;

private:
    /// Numbered as in TCP_INFO.
    enum class state : std::uint8_t {
        established = 1,
        fin_wait_1 = 4,
        fin_wait_2 = 5,
        closed = 7,
        close_wait = 8,
        last_ack = 9,
        listening = 10,
        closing = 11,
    };
    struct segment {
        std::vector<std::byte> payload;
        std::uint64_t acknowledged = 0;
        bool is_fin = false;
        bool is_reset = false;
    };

    void close() override;
    void disconnect();
    void finish_sending();
    void become_closed();

    [[nodiscard]] bool can_send() const noexcept {
        return state_ == state::established || state_ == state::close_wait;
    }
    [[nodiscard]] std::size_t queued() const noexcept {
        return unsent_.size() + (transmitted_ - acknowledged_);
    }
    [[nodiscard]] std::size_t room() const noexcept;
    [[nodiscard]] bool is_writable() const noexcept { return room() > 0 && room() >= queued() / 2; }
    void offer_room();

    void transmit();
    void emit(segment sent);
    void arrive(const segment& got);
    void take_acknowledgement(std::uint64_t count);
    void acknowledge();

    int& option(int level, int name) { return options_[{level, name}]; }
    [[nodiscard]] std::uint32_t timestamp() const noexcept;
    long describe(void* value, socklen_t* length) const;
    long give_saved_syn(void* value, socklen_t* length);

    int namespace_;
    state state_ = state::closed;
    std::uint16_t port_ = 0;
    tcp_socket* peer_ = nullptr;
    bool is_client_ = false;
    bool is_orphan_ = false;
    bool is_disconnected_ = false;
    int error_ = 0;

    byte_queue unsent_;
    std::size_t send_buffer_;
    // A FIN counts as a byte in these three, as it does in Linux.
    std::uint64_t transmitted_ = 0;
    std::uint64_t acknowledged_ = 0;
    std::uint64_t received_ = 0;
    bool is_shut_for_sending_ = false;
    bool owes_fin_ = false;
    bool has_sent_fin_ = false;
    bool owes_room_ = false;  ///< Somebody has found it full, and gets an edge when it no longer is.
    instant last_arrival_{};

    byte_queue unread_;
    std::size_t receive_buffer_;
    std::size_t low_water_ = 1;
    std::uint64_t vouched_for_ = 0;
    bool is_shut_for_receiving_ = false;
    bool has_fin_ = false;
    instant last_heard_{};

    linger linger_{};
    std::map<std::pair<int, int>, int> options_;
    std::uint32_t clock_offset_;
    std::vector<std::uint32_t> saved_syn_;
};

}  // namespace usersmc::simulation
