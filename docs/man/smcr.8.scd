smcr(8) "usersmc"

# NAME

smcr - show the link groups, devices and totals of SMC-R (RDMA)

# SYNOPSIS

*smcr* [_OPTIONS_] _OBJECT_ [_COMMAND_]

# DESCRIPTION

*smcr* shows the caller's network namespace. It reads the run directory (see
*usersmc*(7)), so it must have the same *SMC_RUNDIR* as the programs. Any prefix
of a word will do: *smcr l l* is *smcr linkgroup link-show*. Options may stand
anywhere.

# OBJECTS

*linkgroup* [*show*|*link-show*] [*all*|_LG-ID_] [*ibdev* _DEV_] [*netdev* _DEV_]
	Link groups, or their links. Each process has its own groups. LG-Type is
	SINGLE with one link and SYM with two on separate ports; ASYML or ASYMP
	means that this end, or the peer, has only one port.

*device* [*show*] [*all*] [*ibdev* _DEV_] [*netdev* _DEV_]
	RDMA ports. Crit is Yes if some link group has no other device. A star
	marks a PNET ID as user-defined.

*info* [*show*]
	Versions, the host name, and the run directory.

*stats* [*show*|*reset*|*json*]
	Connections, bytes by transport, take-backs by cause and fallbacks by
	reason, for open connections and ended ones. They are kept until a week
	after their last use. A connection counts once, under its final outcome. The
	share of bytes on lanes, ring memory, time spent spinning and wake-ups show
	whether lanes pay.

	*reset* prints them and saves a baseline, for this user and namespace, that
	*smcr* and *smcd* subtract from then on.

	*json* prints the 65 keys of smc-tools. Buffer events and special calls are
	not counted and read 0, and every connection counts as version 2.

*ueid* [*show*|*add* _EID_|*del* _EID_|*flush*]
	The run directory's user-defined enterprise IDs: up to 4, each of up to 32
	letters, digits, dots and dashes, stored in upper case. A kernel peer must
	share one for SMC version 2.

*seid* [*show*|*enable*|*disable*]
	usersmc has no system enterprise ID: this prints n/a, and *enable* fails.

# OPTIONS

*-d*, *--details*
	Show more. Twice, add GIDs and the RDMA CM path to *link-show*.

*-a*, *--absolute*
	Ignore the baseline of *stats reset*.

*--all-namespaces*
	Show every namespace, with its cookie and its *ip netns* name.

*--json*
	Print JSON.

*--prometheus*
	Print *stats* in the text format of Prometheus, for both fabrics.

*-h*, *--help*
	Print the options and objects.

*-v*, *--version*
	Print the version.

# EXIT STATUS

0, or 1 after a failure, or 2 for bad usage.

# SEE ALSO

*usersmc*(7), *smcd*(8), *smcss*(8), *smc_pnet*(8)
