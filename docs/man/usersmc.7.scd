usersmc(7) "usersmc"

# NAME

usersmc - Shared Memory Communications (RFC 7609) in user space

# DESCRIPTION

A program started with *smc_run*(8) keeps its real TCP sockets. When both ends of
a connection run this way, each direction moves onto a _lane_: a ring in shared
memory on one host (SMC-D), or one written by RDMA (SMC-R). A lane is _taken
back_, with its unread bytes sent on TCP, whenever the socket is closed, forked,
handed on or idle. A connection that stays on TCP has a _reason_, which
*smcss*(8) shows and *smc_chk*(8) explains.

Lane traffic bypasses netfilter, tc and tcpdump once TCP's handshake has passed
them.

# ENVIRONMENT

Words ignore letter case and surrounding spaces, and an empty value counts as
unset. Sizes read 65536, 64k, 64KB, 64KiB, 1m or 1g. *smc_run* refuses a bad
value; preloaded directly, the library reports it and uses the default. In a
setuid program it ignores them all.

*SMC_LOG*
	off, error, warn, info, debug. At info there is a line for each decision.
	Default: error.

*SMC_DEBUG*
	0, 1. 1 sets the log's level to debug. Default: 0.

*SMC_LOG_FILE*
	A path to append to, a whole line at a time; %p is the process ID. Without
	it the log goes to standard error, unless that is a socket.

	A path through a symbolic link is refused, with a line on standard error.
	The exceptions are the names of descriptors (/dev/stderr, /dev/stdout,
	/dev/fd/N, /proc/PID/fd/N) and links to directories that only root can have
	placed, such as /var/run. The same holds for *SMC_CAPTURE*.

*SMC_LOG_FORMAT*
	text, json. The first is logfmt, the second one object a line.
	Default: text.

*SMC_SWITCH*
	auto, early, never. With auto nothing waits for a negotiation; with early
	the first send, if it is a blocking one, waits up to 100 ms for an SMC peer.
	Default: auto.

*SMC_FABRIC*
	auto, shm, rdma. auto is shared memory on one host, and RDMA otherwise.
	Default: auto.

*SMC_RUNDIR*
	The run directory; see *FILES*.

*SMC_TRUST*
	namespace, rundir. With namespace a peer must also prove its network
	namespace. With rundir, whoever can use the run directory is trusted not to
	attack, so ends pair through NAT and without UDP, once each has sent some
	bytes. Both ends must allow it. Default: namespace.

*SMC_ALLOW*
	If set, only connections with an end that matches a rule are accelerated.
	Up to 256 rules, separated by commas, each CIDR, :PORT, :LO-HI or CIDR:PORT,
	with IPv6 in brackets: 10.0.0.0/8, :6379, [fd00::/64]:5432.

*SMC_DENY*
	Rules for connections that stay on TCP. They win over the allowing ones.

*SMC_STRICT*
	0, 1. 1 waits up to 5 seconds for a lane, and resets an allowed connection
	that is declined one, logging the reason as an error. Default: 0.

*SMC_RCVBUF*
	The size of a receive ring, rounded up to a power of two from 16k to 512m.
	Default: 128k. On RDMA a stream that needs more gets up to 4m.

*SMC_SNDBUF*
	The size of a send ring, rounded likewise. Default: 128k.

*SMC_MEMORY*
	The cap on a process's ring memory. Past it connections stay on TCP.
	Default: 8g.

*SMC_CAPTURE*
	A path for a pcap, of mode 0600, with what the program sends and receives as
	TCP segments; %p is the process ID. An existing capture is added to.

*SMC_CAPTURE_LIMIT*
	The size at which a capture stops growing. Default: 256m.

*SMC_RDMA_CM*
	auto, always. InfiniBand and iWARP links are set up through RDMA CM; with
	always, RoCE links between usersmc peers are too. Default: auto.

*SMC_RDMA_TOS*
	The traffic-class byte of RDMA packets, from 0 to 255. A RoCE fabric is
	usually lossless for one class only. If it is not set, they have the socket's
	*IP_TOS* or *IPV6_TCLASS*.

*SMC_KERNEL_PEERS*
	0, 1. 1 also accepts the kernel's AF_SMC as a peer. Such a connection has no
	way back to TCP. Default: 0.

*SMC_VERSION*
	auto, 1. With 1, RDMA connections use only version 1 of SMC-R, which needs no
	enterprise ID and does not leave its subnet. Default: auto.

# LOG

At info, a connection logs *switch* when it first opens a lane, *fallback* when
it is declined one or pinned to TCP, and *close* with its totals. Link groups
and links log *link_added*, *link_removed* and *link_state*. Every line has
_net_, the cookie of the network namespace.

# FILES

/dev/shm/usersmc-UID
	The default run directory, private to its user. Two processes on one host
	find each other only if they share a run directory, and the commands read
	their status there.

	One named by the variable is created if missing, with the umask's mode.
	Every user who may search it is admitted, so its mode and group decide who
	shares it.

		If it is removed, a running process comes back at its next new or busy
	connection. It makes the default again, but not one named by the variable.

After *chroot*(2) or *pivot_root*(2) the library keeps no descriptor from
	which ".." leads out. It uses the directory's path if the new root has it,
	and otherwise, given CAP_SYS_ADMIN, a detached mount of it. Failing both, the
	process still gets lanes with peers that can reach the directory, but
	children that it forks afterwards stay on TCP (RUN_DIRECTORY_UNUSABLE).

System V shared memory, keys 0x534d4000 to 0x534d41ff
	Each process's connection records and counters, of which its status file in
	the run directory is a recent copy. A killed process's segment goes when the
	next process or command has saved its totals. Without a segment, only the
	copy is kept. A private run directory also has one segment without a key,
	which goes with its last process.

# LIMITS

The library's descriptors lie above the soft open-file limit. Where the hard
limit leaves no room there, it takes at most a sixteenth of the limit: about 14
descriptors, and two or three for each peer process. Connections with further
peers stay on TCP (NO_DESCRIPTORS). A change of the limit that leaves it with
more puts all connections back on TCP.

Rings and the library's heap are left out of core dumps.

# SEE ALSO

*smc_run*(8), *smcss*(8), *smcd*(8), *smcr*(8), *smc_chk*(8), *smc_dbg*(8),
*smc_pnet*(8), *smc_option*(8), *smc_switch*(8)
