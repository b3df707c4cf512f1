#pragma once
// TCP option 254, and how the library talks to the BPF programs that write it. C, since they are too.
//
// The RFC's option is six bytes: kind, length and "SMCR" in EBCDIC. Ours adds 'U' and the segment's role,
// which Linux ignores. So a usersmc end knows its own kind before any byte is sent, and is not fooled by a
// server that mirrors unknown options.

enum {
    /// At level IPPROTO_TCP. Setting takes a usersmc_option_request, and getting gives an int with a
    /// usersmc_option_peer. Both fail with ENOPROTOOPT unless `smc_option on` covers the socket's cgroup.
    usersmc_socket_option = 0x534d43,
};

enum usersmc_option_mode {
    usersmc_mode_off,
    /// A client sends the option. A listener answers usersmc clients.
    usersmc_mode_on,
    /// A listener answers any SMC client.
    usersmc_mode_kernel_too,
};

struct usersmc_option_request {
    unsigned mode;
    /// Names the run directory, or is 0. Two local ends with the same one, and no address translation between
    /// them, find each other without the option and see each other as plain.
    unsigned domain;
};

enum usersmc_option_peer {
    /// No option came, or none was sent: the stream is the program's.
    usersmc_peer_plain,
    /// Nothing is known yet: the socket is still connecting.
    usersmc_peer_pending,
    usersmc_peer_usersmc,
    /// Both segments had the option, the peer's in the RFC's form: it speaks, or awaits, CLC.
    /// Of a listener: it has such a connection that nobody has asked about yet.
    usersmc_peer_kernel,
    /// The SYN had the RFC's option, and our SYN-ACK none: the stream is the program's.
    usersmc_peer_kernel_ignored,
    /// The SYN-ACK merely repeated our SYN's option: the stream is the program's.
    usersmc_peer_mirror,
};
