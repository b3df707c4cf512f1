#pragma once
// The one table of reasons: ROW(enumerator, code, the kernel's name, meaning, remedy).
//
// A reason's public name is its enumerator in upper case. Names and codes never change once released. Ours
// run from 0x0a000000, in blocks: 00 this process, 01 the peer, 02 the socket's use, 03 RDMA, 04 in-band CLC.
// `smc_chk --reasons-page > docs/reasons.md` writes the manual's copy.

// clang-format off
#define USERSMC_REASONS(ROW) \
    ROW(memory, 0x01010000, "MEM", \
        "A buffer could not be allocated.", \
        "Free memory, raise the memory limit (for RDMA, ulimit -l), or choose smaller rings with SMC_RCVBUF.") \
    ROW(confirm_link_timeout, 0x02010000, "TIMEOUT_CL", \
        "The CONFIRM LINK exchange on a new RDMA link did not finish.", \
        "Check that RDMA traffic passes between the two ports (RoCEv2 is UDP port 4791), for example with rping.") \
    ROW(add_link_timeout, 0x02020000, "TIMEOUT_AL", \
        "The peer's ADD LINK message did not come in time.", \
        "Check the peer's load and its RDMA link.") \
    ROW(configuration_error, 0x03000000, "CNFERR", \
        "The kernel is too old, or a kernel peer found no interface with the connection's address.", \
        "Use Linux 5.14 or later. At a kernel peer, give the address to an interface of the namespace.") \
    ROW(peer_no_smc, 0x03010000, "PEERNOSMC", \
        "The peer did not announce SMC.", \
        "Start the peer with smc_run too. If it runs as another user or in another container, give both ends " \
        "the same SMC_RUNDIR. If addresses are translated on the way, also set SMC_TRUST=rundir. If it is on " \
        "another host, run smc_option on as root at both ends.") \
    ROW(ipsec, 0x03020000, "IPSEC", \
        "IPsec covers the connection, and a lane would bypass it.", \
        "Exempt the connection from the IPsec policy, if its bytes may travel unencrypted.") \
    ROW(no_device, 0x03030000, "NOSMCDEV", \
        "There is no usable device, or the two ends share no enterprise ID.", \
        "Run smc_chk at both ends to see why each device is rejected, and compare smcr ueid.") \
    ROW(no_smcd_device, 0x03030001, "NOSMCDDEV", \
        "There is no shared-memory device that reaches the peer.", \
        "Run both ends on one host with the same SMC_RUNDIR, or let them use RDMA with SMC_FABRIC=auto.") \
    ROW(no_smcr_device, 0x03030002, "NOSMCRDEV", \
        "There is no usable RDMA port.", \
        "Run smc_chk to see why each device is rejected; tie a port to the interface with smc_pnet. On one " \
        "host, SMC_FABRIC=auto needs none.") \
    ROW(no_ism2_support, 0x03030003, "NOISM2SUPP", \
        "The ISM device cannot do SMC version 2.", \
        "Use SMC-R with this peer.") \
    ROW(no_v2_extension, 0x03030004, "NOV2EXT", \
        "A Proposal offered version 2 without the version 2 extension.", \
        "Update the client's SMC implementation.") \
    ROW(no_v2_smcd_extension, 0x03030005, "NOV2DEXT", \
        "A Proposal offered SMC-D version 2 without its extension.", \
        "Update the client's SMC implementation.") \
    ROW(no_seid, 0x03030006, "NOSEID", \
        "A Proposal lacks a system enterprise ID.", \
        "Give both ends the same user-defined one with smcr ueid add.") \
    ROW(no_smcd2_device, 0x03030007, "NOSMCD2DEV", \
        "No version 2 shared-memory device fits the offer.", \
        "Run both ends on one host with the same SMC_RUNDIR, or use SMC-R.") \
    ROW(no_ueid, 0x03030008, "NOUEID", \
        "A version 2 Proposal lists no usable enterprise ID.", \
        "Give both ends the same one with smcr ueid add.") \
    ROW(release_mismatch, 0x03030009, "RELEASEERR", \
        "The Confirm names another protocol release than the Accept.", \
        "Update the client's SMC implementation.") \
    ROW(max_connections_error, 0x0303000a, "MAXCONNERR", \
        "The limit on connections in a link group is below 16, or was not echoed.", \
        "Set net.smc.smcr_max_conns_per_lgr to between 16 and 255 on the kernel peer.") \
    ROW(max_links_error, 0x0303000b, "MAXLINKERR", \
        "The limit on links in a link group is out of range, or was not echoed.", \
        "Set net.smc.smcr_max_links_per_lgr to 1 or 2 on the kernel peer.") \
    ROW(mode_unsupported, 0x03040000, "MODEUNSUPP", \
        "The peer chose a mode or version that was not offered.", \
        "Set SMC_FABRIC=auto at both ends.") \
    ROW(rmbe_eye_catcher, 0x03050000, "RMBE_EC", \
        "The peer insists on an eye catcher in each receive buffer.", \
        "None: this peer can only be reached over TCP.") \
    ROW(option_unsupported, 0x03060000, "OPTUNSUPP", \
        "The program asked for TCP Fast Open.", \
        "Turn TCP Fast Open off in the program.") \
    ROW(different_prefix, 0x03070000, "DIFFPREFIX", \
        "Version 1 peers are in different subnets.", \
        "Use one subnet, or version 2: unset SMC_VERSION, and give both ends the same ID with smcr ueid add.") \
    ROW(vlan_unreadable, 0x03080000, "GETVLANERR", \
        "The interface's VLAN ID could not be read.", \
        "Check the interface with ip -d link, and allow the program netlink sockets.") \
    ROW(ism_vlan_error, 0x03090000, "ISMVLANERR", \
        "The ISM device refused the VLAN ID.", \
        "Use an interface without a VLAN, or SMC-R.") \
    ROW(no_active_link, 0x030a0000, "NOACTLINK", \
        "Every link of the link group is down.", \
        "Bring an RDMA port back up; smcr device shows their states.") \
    ROW(no_server_link, 0x030b0000, "NOSRVLINK", \
        "The Accept or Confirm names a link that its receiver does not have.", \
        "Connect again; if it persists, check the links at both ends with smcr linkgroup link-show.") \
    ROW(version_mismatch, 0x030c0000, "VERSMISMAT", \
        "The two ends have no SMC version in common.", \
        "Unset SMC_VERSION, and give both ends the same ID with smcr ueid add.") \
    ROW(max_dmb, 0x030d0000, "MAX_DMB", \
        "The shared-memory device has no buffer slot left.", \
        "Hold fewer connections open to this peer.") \
    ROW(no_route, 0x030e0000, "NOROUTE", \
        "There is no route to the address of the peer's RDMA port.", \
        "Add a route to that address.") \
    ROW(no_indirect, 0x030f0000, "NOINDIRECT", \
        "The server reaches the client through a gateway, but the client sees the server on its own link.", \
        "Make the routes between the two RDMA ports symmetric.") \
    ROW(out_of_sync, 0x04000000, "SYNCERR", \
        "The server reused a link group that the client no longer has.", \
        "Connect again: the next connection builds a new link group.") \
    ROW(peer_declined, 0x05000000, "PEERDECL", \
        "The peer declined.", \
        "Look up the peer's own code, which the log and smcss show beside this one, with smc_chk --explain.") \
    ROW(internal_error, 0x09990000, "INTERR", \
        "Setting up the link group failed in another way.", \
        "Run with SMC_LOG=debug, and report the log with the output of smc_dbg.") \
    ROW(rtoken_error, 0x09990001, "ERR_RTOK", \
        "The link group has no slot left for the peer's buffer.", \
        "Connect again; if it persists, hold fewer connections open to this peer.") \
    ROW(ready_link_error, 0x09990002, "ERR_RDYLNK", \
        "An RDMA queue pair could not be made ready.", \
        "Check the port with smc_chk, and that the peer's address answers ping.") \
    ROW(register_buffer_error, 0x09990003, "ERR_REGBUF", \
        "A buffer could not be registered with the RDMA device, or the peer did not confirm it.", \
        "Raise the locked-memory limit (ulimit -l, LimitMEMLOCK=).") \
    \
    ROW(short_lived, 0x0a000000, "", \
        "The connection ended before it was worth a lane.", \
        "Keep connections open for longer, or set SMC_SWITCH=early at both ends.") \
    ROW(switch_never, 0x0a000001, "", \
        "SMC_SWITCH=never keeps this process on TCP.", \
        "Unset SMC_SWITCH.") \
    ROW(denied_by_rule, 0x0a000002, "", \
        "SMC_DENY matches the connection, or SMC_ALLOW is set and does not.", \
        "Take the rule out of SMC_DENY, or add the address or port to SMC_ALLOW.") \
    ROW(run_directory_unusable, 0x0a000003, "", \
        "The run directory cannot be created, written or trusted.", \
        "Run smc_chk to see what is wrong with it, or point SMC_RUNDIR at a writable directory at both ends.") \
    ROW(no_descriptors, 0x0a000004, "", \
        "The process has no file descriptor to spare.", \
        "Raise its open-file limit (ulimit -n, LimitNOFILE=).") \
    ROW(no_control_thread, 0x0a000005, "", \
        "The library could not start its control thread.", \
        "Raise the limit on threads (ulimit -u, TasksMax=).") \
    ROW(memory_cap, 0x0a000006, "", \
        "The process's rings have reached SMC_MEMORY.", \
        "Raise SMC_MEMORY, or choose smaller rings with SMC_RCVBUF.") \
    ROW(seccomp, 0x0a000007, "", \
        "The program installed a seccomp filter, which may forbid the calls that lanes need.", \
        "Turn the program's own seccomp sandbox off, if you can do without it.") \
    ROW(namespace_unreachable, 0x0a000008, "", \
        "The socket belongs to a network namespace that the library cannot enter.", \
        "Start the program inside the namespace whose sockets it uses.") \
    ROW(go_program, 0x0a000009, "", \
        "The program is written in Go, and its system calls could not be led through the library.", \
        "See the log's detail. Build it for x86-64 with a release that docs/compatibility.md names, and " \
        "let it write to its own code (MemoryDenyWriteExecute=no).") \
    ROW(sanitizer, 0x0a00000a, "", \
        "The program is built with a sanitizer, which has to see every transfer.", \
        "Use a build without -fsanitize.") \
    ROW(switched_off, 0x0a00000b, "", \
        "smc_switch never keeps this process on TCP.", \
        "Run smc_switch auto in its namespace.") \
    ROW(lane_not_opened, 0x0a00000c, "", \
        "The ends agreed on lanes, but TCP never ran empty, or the messages came too far apart.", \
        "Set SMC_SWITCH=early at both ends.") \
    \
    ROW(peer_unproven, 0x0a010000, "", \
        "A process claimed the other end of the connection but could not prove it.", \
        "Let UDP pass between the two addresses, or set SMC_TRUST=rundir at both ends.") \
    ROW(peer_timed_out, 0x0a010001, "", \
        "The peer did not answer the negotiation in time.", \
        "Check that the peer is running and accepts its connections.") \
    ROW(peer_incompatible, 0x0a010002, "", \
        "The peer runs a release of usersmc with another format version.", \
        "Restart both ends on the same release.") \
    ROW(peer_protocol_error, 0x0a010003, "", \
        "The peer sent a message or cursor that breaks the protocol.", \
        "Restart the peer; if it persists, report it with the output of smc_dbg.") \
    ROW(fabric_mismatch, 0x0a010004, "", \
        "SMC_FABRIC leaves the two ends no fabric in common.", \
        "Set SMC_FABRIC=auto at both ends.") \
    ROW(connection_unproven, 0x0a010005, "", \
        "The two ends could not show that they hold the same TCP connection.", \
        "Do not translate its addresses or ports, and leave net.ipv4.tcp_timestamps and " \
        "net.core.tstamp_allow_data at 1; or run smc_option on as root.") \
    ROW(address_translated, 0x0a010006, "", \
        "The peer shares the run directory, but sees other addresses or ports.", \
        "Set SMC_TRUST=rundir at both ends, each of which must then send some bytes; or run smc_option on " \
        "as root.") \
    ROW(other_run_directory, 0x0a010007, "", \
        "The peer runs under smc_run on this host, but with another run directory; each user has their " \
        "own by default.", \
        "Give both ends the same SMC_RUNDIR, which both may write to, such as /run/usersmc.") \
    \
    ROW(forked, 0x0a020000, "", \
        "Several processes share the socket after a fork.", \
        "Close the socket in every process but the one that uses it.") \
    ROW(escaped_exec, 0x0a020001, "", \
        "The socket, or an epoll set that it is in, stayed open across exec, and another process may " \
        "still hold it.", \
        "Open it close-on-exec. To hand it on, keep LD_PRELOAD and the user, and close it in every " \
        "process but the new program.") \
    ROW(escaped_rights, 0x0a020002, "", \
        "The socket was passed with SCM_RIGHTS, and another process may still hold it.", \
        "Run both processes under smc_run as one user, and close it in the sender; or let each worker " \
        "accept its own connections.") \
    ROW(escaped_stdio, 0x0a020003, "", \
        "The socket was given to stdio, is descriptor 0, 1 or 2, or replaced an open file.", \
        "Use read and write on a descriptor above 2 instead of fdopen, dprintf or dup2.") \
    ROW(escaped_io_uring, 0x0a020004, "", \
        "The socket may be used through io_uring or asynchronous I/O.", \
        "Configure the program to use epoll or poll, and no io_uring or native AIO for files either: for " \
        "MariaDB and MySQL, innodb_use_native_aio=0.") \
    ROW(urgent_data, 0x0a020005, "", \
        "The program uses urgent data (MSG_OOB).", \
        "Send without MSG_OOB.") \
    ROW(async_signal, 0x0a020006, "", \
        "The program asked for a signal when the socket is ready (O_ASYNC).", \
        "Wait with epoll, poll or select instead.") \
    ROW(nested_epoll, 0x0a020007, "", \
        "The socket is in an epoll set that is itself waited on or shared, or was added with EPOLLEXCLUSIVE.", \
        "Wait on the socket's epoll set directly, from one process, without EPOLLEXCLUSIVE.") \
    ROW(socket_option, 0x0a020008, "", \
        "The program used a socket option or call that a lane cannot honour.", \
        "Turn off the feature that the log's detail names, such as kernel TLS.") \
    ROW(escaped_libc, 0x0a020009, "", \
        "The program can call libc by a way that could not be led through the library.", \
        "Load plug-ins with dlopen instead of dlmopen, and name other libraries that replace libc's " \
        "functions ahead of usersmc in LD_PRELOAD.") \
    ROW(unseen_wait, 0x0a02000a, "", \
        "The program waits for the socket by system calls of its own, which a lane cannot wake.", \
        "Build the program to wait through libc; for Rust's rustix, with --cfg=rustix_use_libc.") \
    ROW(multipath, 0x0a02000b, "", \
        "The socket uses Multipath TCP.", \
        "Have the client use plain TCP; the listener may stay as it is.") \
    \
    ROW(window_too_small, 0x0a030000, "", \
        "The RDMA lane's window could not grow, and TCP proved faster for this stream.", \
        "See what limits the window with smcss --window at both ends. Raise that (ulimit -l, SMC_MEMORY), or " \
        "start with larger rings (SMC_RCVBUF, SMC_SNDBUF).") \
    ROW(cm_unavailable, 0x0a030100, "", \
        "The link needs RDMA CM, which cannot be loaded, opened or listened on.", \
        "Install librdmacm1, load the rdma_ucm module, and open /dev/infiniband/rdma_cm to the user.") \
    ROW(cm_addr_error, 0x0a030101, "", \
        "RDMA CM could not resolve the peer's address on the chosen device.", \
        "Give both RDMA ports addresses that reach each other from the programs' namespaces; try rping.") \
    ROW(cm_route_error, 0x0a030102, "", \
        "RDMA CM found no usable path to the peer's port.", \
        "Check the subnet manager and ibacm; the log's detail names a bad path record.") \
    ROW(cm_rejected, 0x0a030103, "", \
        "The peer rejected the RDMA CM connection request.", \
        "See the reason in the log's detail. Check that the peer's RDMA address leads to the peer and no other host.") \
    ROW(cm_unreachable, 0x0a030104, "", \
        "The peer did not answer the RDMA CM connection request.", \
        "Let RDMA traffic pass between the ports: UDP port 4791 for RoCE, any local-range TCP port for iWARP.") \
    ROW(cm_connect_error, 0x0a030105, "", \
        "The RDMA CM connection failed while it was being set up.", \
        "See the status in the log, and the kernel's log at both ends; try rping between the two ports.") \
    \
    ROW(kernel_peer, 0x0a040000, "", \
        "The peer is a kernel's SMC, and SMC_KERNEL_PEERS is not set.", \
        "Set SMC_KERNEL_PEERS=1, if the program neither shares its sockets nor hands them on.") \
    ROW(accepted_late, 0x0a040001, "", \
        "The server accepted the connection after its client had stopped waiting for SMC.", \
        "Have the server accept its connections within 2 seconds.") \
    ROW(too_many_handshakes, 0x0a040002, "", \
        "The process already had its limit of CLC exchanges under way.", \
        "Open connections at a lower rate, or look for a peer that starts exchanges and does not finish them.") \
    ROW(peer_unreachable, 0x0a040003, "", \
        "The connection has to be negotiated again, as after a fork, and its peer on another host did not answer.", \
        "Let TCP pass between the two addresses on the ports of net.ipv4.ip_local_port_range, and let only " \
        "one end pass the connection to a child.")
// clang-format on
