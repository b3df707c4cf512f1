smcss(8) "usersmc"

# NAME

smcss - list connections and how their bytes travel

# SYNOPSIS

*smcss* [*-a*|*-l*] [*-d*] [*-R*|*-D*] [*-W*] [*--explain*] [*--all-namespaces*] [*--json*]

*smcss* *--watch* [*--interval* _MS_] [*--count* _N_] [*-R*|*-D*] [*--all-namespaces*] [*--json*]

# DESCRIPTION

*smcss* lists the TCP connections of programs under *smc_run*(8) in the caller's
network namespace. It reads the run directory (see *usersmc*(7)), so it must
have the same *SMC_RUNDIR* as they do. Without that variable, root sees every
user's default one.

It never waits for a process or disturbs it. A stopped process is listed, and a
killed one is not.

A process in another IPC namespace is shown as of its last status file. That is
written when a connection opens, closes or changes mode, up to 250 times a
second, and within two seconds while the process uses a lane.

# OPTIONS

*-a*, *--all*
	Also list listening and connecting sockets.

*-l*, *--listening*
	List only listening sockets.

*-d*, *--debug*
	Add ring sizes and this end's cursors, as wraps:offset of the bytes moved on
	lanes. Columns that only the kernel's SMC fills read "-".

*-R*, *--smcr*
	List only SMC-R connections, with a link of each one's link group.

*-D*, *--smcd*
	List only SMC-D connections, with their link groups.

*-W*, *--wide*
	Do not cut addresses to 23 characters.

*--window*
	Add how many bytes each direction can have unread, and what keeps that from
	growing on RDMA: none, memlock, SMC_MEMORY, device, peer or largest. JSON has
	them as send_window, send_window_limit, receive_window and
	receive_window_limit.

*--explain*
	End with the meaning and remedy of each reason shown. This is the default on
	a terminal.

*--all-namespaces*
	List every namespace, with its cookie and its *ip netns* name.

*--json*
	Print an array with an object for each socket.

*--watch*
	Keep showing connections with their bytes a second, busiest first. The
	heading has the share on lanes, ring memory, spinning and wake-ups.

*--interval* _MS_
	The time between the frames of *--watch*; 1000 by default.

*--count* _N_
	End *--watch* after _N_ frames.

*-h*, *--help*
	Print the options.

*-v*, *--version*
	Print the version.

# COLUMNS

Those of smc-tools come first.

State
	The TCP socket's, in SMC's terms: ACTIVE; PEERCLOSEWAIT1 or 2 once this end
	has shut down; APPCLOSEWAIT1 or 2 once the peer has; CLOSED, INIT, LISTEN.

Intf
	Always 0000.

Mode
	SMCD (shared memory), SMCR (RDMA), or TCP with the reason's code, and after
	a slash the peer's.

Why
	The reason's name. SHORT_LIVED on an open connection means that it has not
	yet been busy enough for a lane.

SMC-TX, SMC-RX, TCP-TX, TCP-RX
	Bytes that the program has sent and received, on lanes and on TCP.

Process
	Its name, a slash, and its ID. For a process in a container that is the
	host's ID, if the caller may list its descriptors.

# SEE ALSO

*usersmc*(7), *smcd*(8), *smcr*(8), *smc_chk*(8)
