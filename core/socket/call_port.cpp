#include "core/socket/call_port.hpp"

#include "base/random.hpp"
#include "base/sys.hpp"
#include "core/config/settings.hpp"
#include "core/control/process_state.hpp"

namespace usersmc::call_port {
namespace {

static_assert(std::tuple_size_v<decltype(process_state::call_ports)> == most);

bool open(process_state::call_port& port, const flow& ends) noexcept {
    const socket_address address = endpoint{ends.local.address, 0}.to_socket_address();
    hidden_fd socket = hidden_fd::open([&] {
        return sys::call(SYS_socket, address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    });
    if (!socket || net_cookie_of(socket.get()) != ends.net ||
        sys::call(SYS_bind, socket.get(), &address.any, address.length) < 0 ||
        sys::call(SYS_listen, socket.get(), SOMAXCONN) < 0)
        return false;
    port.local = endpoint::local_of(socket.get()).value_or(endpoint{});
    port.net = ends.net;
    port.token = random_word();
    port.listening = std::move(socket);
    return true;
}

}  // namespace

clc::card card_for(const flow& ends) noexcept {
    if (!this_process->control.running.load() || config::current().fabric == config::fabric_choice::shm)
        return {};
    const descriptor_guard guard;
    for (process_state::call_port& port : this_process->call_ports) {
        if (!port.listening && !open(port, ends)) break;
        if (port.net == ends.net && port.local.address == ends.local.address)
            return {.port = port.local.port, .token = port.token};
    }
    return {};
}

int fd(std::size_t number) noexcept {
    return this_process->call_ports[number].listening.get();
}

void close_all() noexcept {
    const descriptor_guard guard;
    for (process_state::call_port& port : this_process->call_ports) port.listening.reset();
}

}  // namespace usersmc::call_port
