#pragma once
// What the programs of option.bpf.c remember.
#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/in.h>
#include <linux/tcp.h>
// After the kernel's types.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "core/wire/tcp_option.h"

struct socket_state {
    struct usersmc_option_request asked;
    __u8 peer;
    /// It is counted in its listener's `queued_kernel_peers`.
    __u8 is_queued;
};

struct listener_state {
    struct usersmc_option_request asked;
    int queued_kernel_peers;
};

/// A connection, with its addresses folded.
struct flow_key {
    __u32 client;
    __u32 server;
    __u16 client_port;
    __u16 server_port;
};

struct listener_key {
    __u64 net;
    __u64 port;
};

/// Cloned, so that an accepted socket knows its listener's mode.
struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE);
    __type(key, int);
    __type(value, struct socket_state);
} sockets SEC(".maps");

/// Listeners' modes again: a SYN-ACK is written for a request, which cannot reach its listener's storage.
/// An entry that outlives its listener is harmless, since only marked listeners call the program.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, struct listener_key);
    __type(value, struct listener_state);
} listeners SEC(".maps");

/// The domain of each socket that is connecting.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, struct flow_key);
    __type(value, __u32);
} callers SEC(".maps");

/// The peer behind each half-open connection, by the cookie that the accepted socket inherits.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 65536);
    __type(key, __u64);
    __type(value, __u8);
} requests SEC(".maps");
