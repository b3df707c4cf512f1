// Writes and reads TCP option 254 for the sockets that ask for it. No other socket is touched.
//
// Between usersmc ends all three segments of the handshake carry the option, and a server believes only the
// third. A path that strips it in one direction therefore never leaves a server talking to a plain client.
#include "tools/option/maps.bpf.h"

enum { family_ipv4 = 2 };
enum { flag_fin = 0x01, flag_syn = 0x02, flag_ack = 0x10 };
enum { kind_fast_open = 34, kind_experimental = 254 };
/// The last byte of our option; `form_rfc` and `form_absent` are never sent.
enum form { form_absent, form_rfc, form_syn = 'C', form_syn_ack = 'S', form_ack = 'A' };
/// Linux 6.12 lets a setsockopt program set a socket's callback flags, with this option.
enum { tcp_bpf_sock_ops_cb_flags = 1008 };
/// A sockopt program sees no more than a page of a value, and must say so to leave a longer one alone.
enum { least_page_size = 4096 };

struct option {
    __u8 kind;
    __u8 length;
    __u8 experiment[4];
    __u8 vendor;
    __u8 form;
};

static __always_inline struct option option_of(__u8 length, __u8 form) {
    const struct option option = {kind_experimental, length, {0xe2, 0xd4, 0xc3, 0xd9}, 'U', form};
    return option;
}

/// `flags` picks the SYN, or else the segment at hand.
static __always_inline enum form received_form(struct bpf_sock_ops* ops, __u64 flags) {
    struct option option = option_of(6, 0);
    const long length = bpf_load_hdr_opt(ops, &option, sizeof option, flags);
    if (length == sizeof option && option.vendor == 'U' && option.form > form_rfc) return option.form;
    return length >= 6 || length == -ENOSPC ? form_rfc : form_absent;
}

static __always_inline int syn_asks_fast_open(struct bpf_sock_ops* ops) {
    __u8 standard[4] = {kind_fast_open};
    __u8 early[4] = {kind_experimental, 4, 0xf9, 0x89};
    return bpf_load_hdr_opt(ops, standard, sizeof standard, BPF_LOAD_HDR_OPT_TCP_SYN) != -ENOMSG ||
           bpf_load_hdr_opt(ops, early, sizeof early, BPF_LOAD_HDR_OPT_TCP_SYN) != -ENOMSG;
}

static __always_inline __u32 fold(__u32 first, __u32 second, __u32 third, __u32 last) {
    const int is_mapped_ipv4 = (first | second) == 0 && third == bpf_htonl(0xffff);
    return is_mapped_ipv4 ? last : first ^ second ^ third ^ last;
}

/// Volatile, because the verifier takes only the loads that are written here.
static __always_inline struct flow_key flow_of(const volatile struct bpf_sock_ops* ops, int is_client) {
    __u32 local = ops->local_ip4;
    __u32 remote = ops->remote_ip4;
    if (ops->family != family_ipv4) {
        local = fold(ops->local_ip6[0], ops->local_ip6[1], ops->local_ip6[2], ops->local_ip6[3]);
        remote = fold(ops->remote_ip6[0], ops->remote_ip6[1], ops->remote_ip6[2], ops->remote_ip6[3]);
    }
    const __u16 local_port = ops->local_port;
    const __u16 remote_port = bpf_ntohl(ops->remote_port);
    const struct flow_key outward = {local, remote, local_port, remote_port};
    const struct flow_key inward = {remote, local, remote_port, local_port};
    return is_client ? outward : inward;
}

static __always_inline struct socket_state* state_of(struct bpf_sock_ops* ops) {
    struct bpf_sock* socket = ops->sk;
    return socket ? bpf_sk_storage_get(&sockets, socket, 0, 0) : 0;
}

static __always_inline struct listener_state* listener_at(__u64 net, __u32 port) {
    const struct listener_key key = {net, port};
    return bpf_map_lookup_elem(&listeners, &key);
}

static __always_inline void write_options(struct bpf_sock_ops* ops, int on) {
    const int others = ops->bpf_sock_ops_cb_flags & ~BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG;
    bpf_sock_ops_cb_flags_set(ops, on ? others | BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG : others);
}

/// Each segment calls twice: to reserve the room, and to fill it. Returns whether the option is in.
static __always_inline int put_option(struct bpf_sock_ops* ops, __u8 length, enum form form) {
    const struct option option = option_of(length, form);
    if (ops->op == BPF_SOCK_OPS_HDR_OPT_LEN_CB) {
        bpf_reserve_hdr_opt(ops, sizeof option, 0);
        return 0;
    }
    const long result = bpf_store_hdr_opt(ops, &option, sizeof option, 0);
    return result == 0 || result == -EEXIST;  // The programs may be attached to a parent cgroup too.
}

static __always_inline __u8 classify_syn(struct bpf_sock_ops* ops) {
    const enum form form = received_form(ops, BPF_LOAD_HDR_OPT_TCP_SYN);
    // With Fast Open the socket is accepted, and has the program's bytes, before the SYN-ACK is written.
    if ((form != form_syn && form != form_rfc) || syn_asks_fast_open(ops)) return usersmc_peer_plain;
    const struct listener_state* listener = listener_at(bpf_get_netns_cookie(ops), ops->local_port);
    if (!listener || listener->asked.mode == usersmc_mode_off) return usersmc_peer_plain;
    const struct usersmc_option_request* asked = &listener->asked;
    if (form == form_rfc) {
        return asked->mode == usersmc_mode_kernel_too ? usersmc_peer_kernel : usersmc_peer_kernel_ignored;
    }
    const struct flow_key flow = flow_of(ops, 0);
    const __u32* domain = bpf_map_lookup_elem(&callers, &flow);
    return domain && *domain == asked->domain ? usersmc_peer_plain : usersmc_peer_usersmc;
}

static __always_inline void on_syn_ack(struct bpf_sock_ops* ops) {
    // A SYN cookie leaves nothing behind that would remember the option.
    if (ops->args[0] == BPF_WRITE_HDR_TCP_SYNACK_COOKIE) return;
    const __u64 cookie = bpf_get_socket_cookie(ops);
    const __u8* known = bpf_map_lookup_elem(&requests, &cookie);  // A retransmission has no SYN at hand.
    const __u8 peer = known ? *known : classify_syn(ops);
    if (peer == usersmc_peer_plain) return;
    if (!known && bpf_map_update_elem(&requests, &cookie, &peer, BPF_ANY) != 0) return;
    if (peer == usersmc_peer_usersmc) put_option(ops, sizeof(struct option), form_syn_ack);
    if (peer == usersmc_peer_kernel) put_option(ops, 6, form_rfc);
}

static __always_inline void on_segment(struct bpf_sock_ops* ops) {
    if (ops->args[0] == BPF_WRITE_HDR_TCP_CURRENT_MSS) return;
    if (!ops->is_fullsock) {
        on_syn_ack(ops);
        return;
    }
    struct socket_state* state = state_of(ops);
    if (!state || state->asked.mode == usersmc_mode_off) return;
    const __u32 flags = ops->skb_tcp_flags;
    if ((flags & (flag_syn | flag_ack)) == flag_syn) {
        if (!put_option(ops, sizeof(struct option), form_syn)) return;
        state->peer = usersmc_peer_pending;
        const struct flow_key flow = flow_of(ops, 1);
        if (state->asked.domain != 0) bpf_map_update_elem(&callers, &flow, &state->asked.domain, BPF_ANY);
    } else if (state->peer == usersmc_peer_usersmc) {
        // Any of the client's bare ACKs may be the one that gets through, until the stream begins.
        const int has_begun =
            ops->op == BPF_SOCK_OPS_HDR_OPT_LEN_CB && (ops->skb_len != 0 || ops->bytes_received != 0);
        if (has_begun || (flags & flag_fin)) {
            write_options(ops, 0);
        } else {
            put_option(ops, sizeof(struct option), form_ack);
        }
    }
}

static __always_inline void on_connected(struct bpf_sock_ops* ops, struct socket_state* state) {
    const enum form form = state->peer == usersmc_peer_pending ? received_form(ops, 0) : form_absent;
    const struct flow_key flow = flow_of(ops, 1);
    bpf_map_delete_elem(&callers, &flow);
    state->peer = usersmc_peer_plain;
    if (form == form_syn) state->peer = usersmc_peer_mirror;
    if (form == form_rfc) state->peer = usersmc_peer_kernel;
    if (form == form_syn_ack && state->asked.mode != usersmc_mode_off) state->peer = usersmc_peer_usersmc;
    if (state->peer != usersmc_peer_usersmc) write_options(ops, 0);
}

static __always_inline void on_accepted(struct bpf_sock_ops* ops, struct socket_state* state) {
    write_options(ops, 0);
    const __u64 cookie = bpf_get_socket_cookie(ops);
    const __u8* peer = bpf_map_lookup_elem(&requests, &cookie);
    state->peer = peer ? *peer : usersmc_peer_plain;
    if (peer) bpf_map_delete_elem(&requests, &cookie);
    if (state->peer == usersmc_peer_usersmc && received_form(ops, 0) != form_ack)
        state->peer = usersmc_peer_plain;
    struct listener_state* listener = listener_at(bpf_get_netns_cookie(ops), ops->local_port);
    state->is_queued = listener && state->peer == usersmc_peer_kernel;
    if (listener && state->is_queued) __sync_fetch_and_add(&listener->queued_kernel_peers, 1);
}

static __always_inline void list_listener(__u64 net, __u32 port, const struct usersmc_option_request* asked) {
    const struct listener_key key = {net, port};
    const struct listener_state fresh = {*asked, 0};
    bpf_map_update_elem(&listeners, &key, &fresh, BPF_ANY);
}

SEC("sockops")
int usersmc_tcp(struct bpf_sock_ops* ops) {
    const __u32 op = ops->op;
    if (op == BPF_SOCK_OPS_HDR_OPT_LEN_CB || op == BPF_SOCK_OPS_WRITE_HDR_OPT_CB) {
        on_segment(ops);
        return 1;
    }
    if (op != BPF_SOCK_OPS_TCP_CONNECT_CB && op != BPF_SOCK_OPS_TCP_LISTEN_CB &&
        op != BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB && op != BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB) {
        return 1;
    }
    struct socket_state* state = state_of(ops);
    if (!state) return 1;
    if (op == BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB) {
        on_connected(ops, state);
    } else if (op == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB) {
        on_accepted(ops, state);
    } else if (state->asked.mode != usersmc_mode_off) {
        state->peer = usersmc_peer_plain;
        write_options(ops, 1);
        if (op == BPF_SOCK_OPS_TCP_LISTEN_CB)
            list_listener(bpf_get_netns_cookie(ops), ops->local_port, &state->asked);
    }
    return 1;
}

static __always_inline int pass_on(struct bpf_sockopt* call) {
    if (call->optlen > least_page_size) call->optlen = 0;
    return 1;
}

/// The value, of `size` bytes, of a call of ours on a TCP socket; or null.
static __always_inline void* our_value(struct bpf_sockopt* call, struct bpf_sock* socket, int size) {
    void* value = call->optval;
    if (call->level != IPPROTO_TCP || call->optname != usersmc_socket_option) return 0;
    if (!socket || socket->protocol != IPPROTO_TCP || value + size > call->optval_end) return 0;
    return value;
}

static __always_inline void mark_listener(struct bpf_sock* socket, int on) {
    int flags = 0;
    if (bpf_getsockopt(socket, IPPROTO_TCP, tcp_bpf_sock_ops_cb_flags, &flags, sizeof flags) != 0) return;
    flags &= ~BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG;
    if (on) flags |= BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG;
    bpf_setsockopt(socket, IPPROTO_TCP, tcp_bpf_sock_ops_cb_flags, &flags, sizeof flags);
}

SEC("cgroup/setsockopt")
int usersmc_set(struct bpf_sockopt* call) {
    struct bpf_sock* socket = call->sk;
    const struct usersmc_option_request* asked = our_value(call, socket, sizeof *asked);
    if (!asked || asked->mode > usersmc_mode_kernel_too) return pass_on(call);
    const int on = asked->mode != usersmc_mode_off;
    struct socket_state* state =
        bpf_sk_storage_get(&sockets, socket, 0, on ? BPF_SK_STORAGE_GET_F_CREATE : 0);
    if (!state && on) return 0;
    if (state) {
        state->asked = *asked;
        if (socket->state == BPF_TCP_LISTEN) {
            const __u64 net = bpf_get_netns_cookie(call);
            struct listener_state* listener = listener_at(net, socket->src_port);
            if (listener) listener->asked = state->asked;
            if (!listener) list_listener(net, socket->src_port, &state->asked);
            mark_listener(socket, on);
        }
    }
    call->optlen = -1;  // Done: the kernel need not look.
    return 1;
}

SEC("cgroup/getsockopt")
int usersmc_get(struct bpf_sockopt* call) {
    struct bpf_sock* socket = call->sk;
    int* value = our_value(call, socket, sizeof *value);
    if (!value) return pass_on(call);
    struct socket_state* state = bpf_sk_storage_get(&sockets, socket, 0, 0);
    __u8 peer = state ? state->peer : usersmc_peer_plain;
    if (peer == usersmc_peer_pending && socket->state == BPF_TCP_CLOSE) peer = usersmc_peer_plain;
    struct listener_state* listener = listener_at(bpf_get_netns_cookie(call), socket->src_port);
    if (state && listener && state->is_queued) {
        state->is_queued = 0;
        __sync_fetch_and_add(&listener->queued_kernel_peers, -1);
    } else if (state && listener && socket->state == BPF_TCP_LISTEN && listener->queued_kernel_peers > 0) {
        peer = usersmc_peer_kernel;
    }
    *value = peer;
    call->optlen = sizeof *value;
    // Apart, or the compiler joins two stores that the verifier takes only one by one.
    asm volatile("" ::: "memory");
    call->retval = 0;
    return 1;
}
