#pragma once
#include <map>

#include "core/transport/smcr/cm/responder.hpp"

namespace usersmc::cm {

/// Keeps a listener for each device and address, and hands each request to the responder that expects it. It
/// outlives its responders.
class acceptor {
public:
    explicit acceptor(event_channel& channel) noexcept : channel_{channel} {}
    acceptor(const acceptor&) = delete;
    acceptor& operator=(const acceptor&) = delete;
    ~acceptor();

    /// The responder has failed already if there can be no listener.
    std::unique_ptr<responder> expect(link_end end);
    void on_request(const event& news);
    /// A listener that has lost its device or its address is dropped; the next link makes a new one.
    void on_listener_event(const event& news);

private:
    struct listener {
        std::string device;
        ip_address address;
        std::uint8_t traffic_class = 0;
    };

    int find_listener(const link_end& end, id& found);

    event_channel& channel_;
    std::map<id, listener> listeners_;
    std::vector<responder*> responders_;
};

}  // namespace usersmc::cm
