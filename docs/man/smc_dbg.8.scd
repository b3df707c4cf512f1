smc_dbg(8) "usersmc"

# NAME

smc_dbg - gather the state of usersmc for a bug report

# SYNOPSIS

*smc_dbg* [*-t*|*--json*] [*--all-namespaces*]

# DESCRIPTION

*smc_dbg* prints versions, usersmc's variables, and the output of *smc_chk*(8),
*smcss*(8), *smc_pnet*(8), *smcr*(8) and *smcd*(8). Run it in the program's
namespace and with its variables, while the problem lasts.

The report names addresses, hosts and processes. It holds none of the bytes
that they sent.

# OPTIONS

*-t*, *--tgz*
	Write an archive in the current directory, and print its name.

*--all-namespaces*
	Cover every network namespace.

*--json*
	Print an object with each section's text.

*-h*, *--help*
	Print the options.

*-v*, *--version*
	Print the version.

# SEE ALSO

*usersmc*(7)
