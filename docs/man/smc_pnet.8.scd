smc_pnet(8) "usersmc"

# NAME

smc_pnet - say which interfaces and RDMA ports share a physical network

# SYNOPSIS

*smc_pnet* [*-s*] [*--json*] [*--all-namespaces*] [_PNETID_]++
*smc_pnet* *-a* _PNETID_ [*-I* _INTERFACE_] [*-D* _DEVICE_ [*-P* _PORT_]]++
*smc_pnet* *-d* _PNETID_++
*smc_pnet* *-f* | *--import* _FILE_ | *--export* _FILE_

# DESCRIPTION

A connection that goes over RDMA uses the port of the interface that carries its
TCP handshake, followed down through VLANs, bonds and bridges. If that interface
has no port, or a link group should have a second one to fail over to, give the
interface and the ports the same PNET id: 1 to 16 letters or digits, in any case.

Each network namespace has its own table. An entry may name any device that is
visible there, and neither it nor the interface need exist yet. An id may have
several interfaces and ports; each of those has one id. A port with no entry has
its interface's id. Changes apply to connections made afterwards.

The table is kept in the run directory, so run *smc_pnet* as the programs' user
or with their *SMC_RUNDIR*. It needs no privilege, and does not touch the
kernel's own PNET table.

# OPTIONS

*-s*, *--show*
	List the entries, or those of _PNETID_. This is the default. A row is
	"NET1 eth0 n/a 255" for an interface, and "NET1 n/a rxe0 1" for a port.

*-a*, *--add*
	Give _PNETID_ to an interface, a port or both.

*-I*, *--interface* _NAME_
	The network interface to add.

*-D*, *--ibdevice* _NAME_
	The RDMA device to add.

*-P*, *--ibport* _PORT_
	Its port: 1, the default, or 2.

*-d*, *--delete*
	Remove every entry of _PNETID_.

*-f*, *--flush*
	Remove all entries.

*--import* _FILE_
	Replace the table with the one in _FILE_, or on standard input if that is
	*-*. A file with a mistake changes nothing.

*--export* _FILE_
	Write the table in the form that *--import* reads.

*--all-namespaces*
	List every table in the run directory. Each row ends with the namespace's
	cookie and its *ip netns* name.

*--json*
	List an array of objects with _pnet_id_, _interface_, _device_, _port_ and
	_net_.

*-h*, *--help*; *-v*, *--version*
	Print the help or the version.

# FILES

The run directory does not survive a reboot, so import a file when the namespace
is set up. It has a row for each entry:

```
# ID  INTERFACE  DEVICE  PORT
NET1  eth0       mlx5_0
NET1  n/a        mlx5_1  2
NET2  eth2
```

Fields are separated by spaces, tabs, commas or semicolons, and may be in quotes.
"n/a", "-" and an empty cell mean none. "#" starts a comment. Names match in any
letter case. They are ASCII, and \\xNN stands for any byte. Blank lines, any line
ending, and UTF-8 or UTF-16 with a byte-order mark are accepted.

A header row may name the columns, in any order: ID, INTERFACE, DEVICE, PORT and
NOTE. Notes are ignored, as are other columns if the first four are all there,
and titles above the header.

A line that can be read in two ways is refused, with its number and the remedy:

- Plain words such as "Storage network", unless the second is an interface that
  exists. Put "#" before a title, or "n/a" after an interface.
- One name after several tabs, or below the devices of other rows. Put "n/a"
  before a device or after an interface. Under a header with single tabs, each
  tab ends a cell.
- A word such as "NULL" or "--" in place of a name. Write "n/a".

# EXIT STATUS

0 on success, 2 for a mistake on the command line, and 1 for any other failure,
such as an interface that already has an id.

# EXAMPLE

Let a namespace whose eth0 is a veth use the host's two adapters:

```
ip netns exec app smc_pnet -a NET1 -I eth0 -D mlx5_0
ip netns exec app smc_pnet -a NET1 -D mlx5_1
```

# SEE ALSO

*usersmc*(7), *smcr*(8), *smc_chk*(8)
