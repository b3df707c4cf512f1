smc_run(8) "usersmc"

# NAME

smc_run - run a program with its TCP connections on shared memory or RDMA

# SYNOPSIS

*smc_run* [*-d*] [*-r* _SIZE_] [*-t* _SIZE_] [*--strict*] [*--*] _PROGRAM_ [_ARGS_...]

# DESCRIPTION

*smc_run* adds the usersmc library to *LD_PRELOAD*, after whatever is already
there, and replaces itself with _PROGRAM_. A connection moves off TCP when its
other end does the same. Children inherit the library. *usersmc*(7) lists the
variables that control it.

It warns about a program that will not load the library or will bypass it
(static, an unknown Go release, setuid, setgid, file capabilities, 32-bit), and
runs it all the same. A static Go program is run inside _usersmc-go-host_, which
loads the library for it.

*LD_PRELOAD* cannot hold a path with a space. From such a prefix the library is
named without its directory, which is added to *LD_LIBRARY_PATH* instead.

# OPTIONS

*-d*, *--debug*
	Log every step. Sets *SMC_DEBUG*.

*-r*, *--rcvbuf* _SIZE_
	The size of each receive ring, such as 65536, 64k or 1m. Sets *SMC_RCVBUF*.

*-t*, *--sndbuf* _SIZE_
	The size of each send ring. Sets *SMC_SNDBUF*.

*--strict*
	Wait up to 5 seconds for a lane, and reset an allowed connection that gets
	none. Sets *SMC_STRICT*.

*-h*, *--help*
	Print the options and variables.

*-v*, *--version*
	Print the version.

# EXIT STATUS

That of _PROGRAM_; or 2 for a bad option or variable, 125 if the library is
missing, 126 if _PROGRAM_ cannot be run, and 127 if it is not found.

# EXAMPLE

```
ip netns exec server smc_run redis-server --protected-mode no
ip netns exec client smc_run redis-benchmark -h 192.0.2.1
```

# SEE ALSO

*usersmc*(7), *smcss*(8), *smc_chk*(8)
