// What users would pick instead of usersmc: each send goes straight to the peer socket's queue.
#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct ends {
    __u32 from_address;
    __u32 to_address;
    __u32 from_port;
    __u32 to_port;
};

struct {
    __uint(type, BPF_MAP_TYPE_SOCKHASH);
    __uint(max_entries, 65536);
    __type(key, struct ends);
    __type(value, int);
} receivers SEC(".maps");

SEC("sockops")
int enter(struct bpf_sock_ops* socket) {
    if (socket->op == BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB ||
        socket->op == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB) {
        struct ends incoming = {socket->remote_ip4, socket->local_ip4, bpf_ntohl(socket->remote_port),
                                socket->local_port};
        bpf_sock_hash_update(socket, &receivers, &incoming, BPF_NOEXIST);
    }
    return 1;
}

SEC("sk_msg")
int redirect(struct sk_msg_md* message) {
    struct ends outgoing = {message->local_ip4, message->remote_ip4, message->local_port,
                            bpf_ntohl(message->remote_port)};
    bpf_msg_redirect_hash(message, &receivers, &outgoing, BPF_F_INGRESS);
    return SK_PASS;
}
