smc_option(8) "usersmc"

# NAME

smc_option - let programs under smc_run find SMC peers on other hosts

# SYNOPSIS

*smc_option* [*-c* _PATH_] [*--json*] [*-d*] *on* | *off* | *status*

# DESCRIPTION

SMC peers on different hosts, or behind address translation, recognise each
other by TCP option 254 in the SYN and the SYN-ACK. Only the kernel can write a
TCP option, so *smc_option* attaches three small BPF programs that do. Root runs
it once after each boot, at both ends; the programs that use it need no
privilege. Only the sockets of a process under *smc_run*(8) carry the option.

*on*
	Attach the programs. If they are there already, nothing changes. Start or
	restart programs afterwards: a process looks for the option only until it
	first finds it missing.

*off*
	Detach them. Connections that are open stay as they are.

*status*
	Print the state: _off_, _on_, _inherited_ from a cgroup above, or _partial_
	after an interrupted *on*.

It needs root, Linux 5.15 or later with CONFIG_CGROUP_BPF, and a mounted cgroup v2
hierarchy, and says which of these is missing. Nothing is pinned, and no process
stays behind.

# OPTIONS

*-c*, *--cgroup* _PATH_
	Act on one cgroup and those below it, instead of the whole host. _PATH_ is a
	directory, or a name as /proc/_PID_/cgroup gives it. A socket belongs to the
	cgroup in which it was created.

*--json*
	Print an object with _state_ and _cgroup_.

*-d*, *--debug*
	Show libbpf's and the verifier's messages.

*-h*, *--help*; *-v*, *--version*
	Print the help or the version.

# EXIT STATUS

0 on success, whatever the state; 2 for a mistake on the command line; 1 for any
other failure.

# EXAMPLES

At every boot:

```
systemctl enable --now usersmc-option
```

For the services of one slice:

```
smc_option on --cgroup /database.slice
```

# SEE ALSO

*usersmc*(7), *smc_run*(8), *smcr*(8), *smc_chk*(8)
