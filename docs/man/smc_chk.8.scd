smc_chk(8) "usersmc"

# NAME

smc_chk - find out whether connections will be accelerated, and what to change

# SYNOPSIS

*smc_chk* [*--json*]

*smc_chk* [*-S*] [*-C* _HOST_] [*-p* _PORT_] [*-6*] [*-d*] [*--json*]

*smc_chk* *--explain* _CODE_ | *--program* _PATH_ | *-i* _IFACE_ | *--reasons-page*

# DESCRIPTION

With no option, *smc_chk* checks this namespace as the library would see it:
the variables, the run directory, limits, the TCP option, the RDMA namespace
mode, and each RDMA port with the cause if it would be rejected. Run it as the
program's user and with the program's variables.

# OPTIONS

*-C*, *--connect* _HOST_
	Connect under *smc_run*(8), and print the mode, or the reason and its
	remedy. The server may be *smc_chk -S* or any service; a service is sent
	nothing.

*-S*, *--server*
	Serve such tests until interrupted. With *-C*, serve only that one.

*-p*, *--port* _PORT_
	The test's port; 37373 by default.

*-6*, *--ipv6*
	Test with IPv6 only.

*-d*, *--debug*
	Show the library's log of the test.

*--explain* _CODE_
	Print a reason's meaning and remedy. It may be given in hexadecimal or
	decimal, by its name or the kernel's, or as *smcss*(8) and the log print it.

*--program* _PATH_
	Say whether a program, or a script's interpreter, will use the library. It
	spots static, setuid, setgid, file-capability and 32-bit programs, Go
	programs that cannot be served, and those that can use io_uring.

*-i*, *--pnetid* _IFACE_
	Print the PNET ID of an interface, or of the one that it rests on.

*--reasons-page*
	Print every reason, as Markdown.

*--json*
	Print JSON.

*-h*, *--help*
	Print the options.

*-v*, *--version*
	Print the version.

# EXIT STATUS

0 if all is well; 1 after a failed check, a fallback, or an obstacle in the
program; 2 for bad usage.

# SEE ALSO

*usersmc*(7), *smcss*(8), *smc_dbg*(8)
