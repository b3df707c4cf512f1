smcd(8) "usersmc"

# NAME

smcd - show the link groups and totals of SMC-D (shared memory)

# SYNOPSIS

*smcd* [*-d*|*--details*] [*-a*|*--absolute*] [*--all-namespaces*] [*--json*|*--prometheus*] _OBJECT_ [_COMMAND_]

*smcd* *-h*|*--help*|*-v*|*--version*

# DESCRIPTION

*smcd* is *smcr*(8) for connections within one host. It has the same options,
and the same *info*, *stats*, *ueid* and *seid*. Two objects differ:

*linkgroup* [*show*|*link-show*] [*all*|_LG-ID_]
	A group joins two processes and holds the rings of their connections. With
	*-d* it also shows the peer's process ID and the ring memory. Shared memory
	needs no links, so *link-show* prints one for each group.

*device* [*show*] [*all*]
	Each namespace has one device, of type shm.

# EXAMPLE

For the textfile collector of the Prometheus node exporter:

```
smcd stats --absolute --all-namespaces --prometheus > usersmc.new
mv usersmc.new usersmc.prom
```

# SEE ALSO

*usersmc*(7), *smcr*(8), *smcss*(8)
