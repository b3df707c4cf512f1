smc_switch(8) "usersmc"

# NAME

smc_switch - take running programs off their lanes, or let them back

# SYNOPSIS

*smc_switch* [*--pid* _PID_] [*--json*] *never* | *auto* | *status*

# DESCRIPTION

It acts on the processes that have had a TCP socket in the caller's network
namespace, and lists them. Nothing is restarted, and no byte is lost.

*never*
	Their connections go back to TCP within 2 seconds, with the reason
	SWITCHED_OFF. They stay in their link groups, and new ones still join. It
	also holds for processes that start later, until *auto* or the removal of the
	run directory.

*auto*
	Busy connections return to their lanes. It does not override
	SMC_SWITCH=never.

*status*
	Changes nothing.

A user can switch only their own processes, now or for later, and root can switch
all. A process belongs to the user that it had at its first TCP socket. Root's
setting for later processes is stored in each run directory that exists.

A process is switched as a whole, even if it has sockets in other namespaces.
Switching never resets a connection under SMC_STRICT. A connection with a kernel
peer cannot leave its lane, and is reported; new kernel peers are declined.

Each process has a state: _done_; _stopped_, which obeys when it resumes;
_pending_, which has not answered; or _refused_, which belongs to another user.

# OPTIONS

*--pid* _PID_
	Only this process, by the ID that *smcss*(8) shows, and none that starts
	later.

*--json*
	Print an object with _net_, _switch_ (for later processes) and _processes_,
	each with _pid_, _process_, _switch_, _state_, _on_lanes_ and _kernel_peers_.

*-h*, *--help*; *-v*, *--version*
	Print the help or the version.

# EXIT STATUS

0 on success; 2 for a mistake on the command line; 1 if a process is pending or
refused, and for any other failure.

# SEE ALSO

*usersmc*(7), *smc_run*(8), *smcss*(8)
