perfd(8)

# NAME

perfd - measure marked windows of running programs

# SYNOPSIS

*perfd* [*--socket* _PATH_] [*--config* _FILE_] [*--state-dir* _DIR_] [*--events* _LIST_] [*--all*]

# DESCRIPTION

*perfd* puts uprobes on the markers of the processes that it is asked to trace,
keeps statistics per thread and tag, and serves them to *perfctl*(1). It stays in
the foreground, logs to stderr, and accepts connections once it is ready.

It needs BTF and the BPF features of Linux 6.1, which it checks before it loads
its programs; an older kernel with backports will do. It also needs root, or
CAP_SYS_ADMIN, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH. Its probes end with it,
however it ends, and the traced programs run on.
With the first flag that *--enable-ghc-events* sets, it starts a
second process, *perfd-undo*, which clears those flags if *perfd* is killed.

# OPTIONS

*--socket* _PATH_
	Listen there. The default is *$PERFD_SOCKET*, else _/run/perfd/perfd.sock_.
	A socket that nobody serves is replaced; a live one is refused. A socket that
	systemd passes is used instead.

*--config* _FILE_
	Read that file instead of _/etc/perfd/perfd.conf_. See *perfd.conf*(5).

*--state-dir* _DIR_
	Keep the history there. The default is *$STATE_DIRECTORY*, else
	_/var/lib/perfd_ if *perfd* listens on the default socket. With neither, or with
	an empty _DIR_, none is kept.

*--events* _LIST_
	The counters of processes that are attached without a list of their own.

*--all*
	Trace every process that has markers, as a last rule that matches all would.

*--check-config*
	Check the configuration and exit.

*--doctor*
	Print the checks of *perfctl doctor* as JSON and exit.

*--private*
	Serve one *perfctl*, which starts such a daemon when none runs: print
	"ready" on stdout, log only errors, and exit at the end of stdin. It applies no
	rules, saves nothing, and lets only its own user connect.

*--help*, *--version*
	Print the usage or the version.

# SOCKET

The socket speaks Varlink: one JSON object and a NUL byte per message, answered
in order. *org.varlink.service.GetInterfaceDescription* gives the interface
*io.perfd* with its documentation.

# ACCESS

Anyone may connect, unless the socket's directory or unit says otherwise. What they
may do follows from their credentials when they connected.

root
	Anything.

members of the group *perfd* in _/etc/group_
	See every process, and read all figures. They trace and profile only as anyone
	else does.

anyone else
	See and trace the processes that they could ptrace: those that are dumpable,
	have no capabilities, are in their user namespace, and whose user and group ids
	are all theirs. They detach and reset only what they attached, and that is left
	out of *perfctl metrics*.
	*profile*, *causal* and *--enable-ghc-events* also obey kernel.yama.ptrace_scope.

When a process stops being its user's, as by running a setuid program, that user's
trace ends and they can no longer read its figures. A client in another PID
namespace than *perfd* cannot name processes.

# FILES

_/etc/perfd/perfd.conf_, _/etc/perfd/conf.d/_
	See *perfd.conf*(5).

_/var/lib/perfd/history.db_
	Eight days of the figures of the processes that rules attach, in SQLite.
	_docs/history.md_ has its limits and its format.

_SOCKET_*.probes.*_XXXXXX_, _/run/perfd.probes.XXXXXX_
	Where each set of probes is, for as long as it exists; the second is a private *perfd*'s.
	The next *perfd* clears any breakpoint that a killed one left at those places.

_SOCKET_*.state*
	The manual attaches, which the next *perfd* on that socket takes up with
	zeroed figures, however this one ended. It is a JSON object with *version* 1,
	the *boot_id*, and for each of the *processes* its *pid*, *start_ticks*, *owner*
	and options, and the GHC flag that is to be put back. It is ignored unless it
	belongs to perfd's user and is writable by no other.

# LIMITS

[[ *What*
:[ *Limit*
:[ *Past it*
|  traced processes
:  1,023, and 64 by one user (256 with ended ones)
:  refused
|  probe sites per process
:  4,096
:  refused
|  *--func* and *--usdt* of a process
:  32, in 2,048 bytes, matching 128 functions
:  refused
|  *--route* of a process
:  64, in 4,096 bytes
:  refused
|  HTTP routes per process
:  1,200 that were served, and 200 others
:  new ones share a row
|  open calls and pairs of probes
:  8,192 per thread, 262,144 per process
:  the older half count as evicted
|  window tags, and point tags, per process
:  4,096 each
:  counted under "(other tags)"
|  bytes of a tag or label
:  200 shown, 4,000 compared
:  cut, and marked with a hash
|  open windows
:  4,096 per thread, 65,536 per process
:  the oldest counts as evicted
|  rows, and threads, listed singly
:  8,192 each, in 32 MiB
:  folded by label
|  ended threads listed singly
:  1,024 with windows, 1,024 without
:  folded by label
|  labels of folded threads
:  1,024
:  counted under "(other threads)"
|  live Haskell threads per process
:  131,072, or 8,192 past three quarters of *kernel-memory*
:  their markers count as lost
|  other threads listed per row
:  32
:  summed as the rest
|  ring per process
:  2 MiB, then 16 MiB
:  markers count as lost
|  all rings, tables of Haskell threads and profiles
:  *kernel-memory*, 512 MiB by default
:  refused; past half, no ring grows and new ones have 256 KiB
|  ended processes
:  256, for ten minutes each
:  the oldest is dropped
|  services in metrics
:  256
:  counted under "(other services)"
|  tags in metrics
:  512 per service, 4,096 in all
:  counted under "(other tags)"
|  slowest windows
:  20 per tag and ten minutes, in 4 MiB per process
:  the faster are dropped
|  history
:  8 days, in *history-size*
:  the oldest hours go
|  measurements at once
:  64 per process (8 for users), 4,096 per client
:  refused
|  queues of timelines
:  16 MiB each, 64 MiB in all (32 for users)
:  counted, and marked as a gap
|  profiles at once
:  8 (4 for users), of 512 processes each
:  refused
|  causal profiles at once
:  6 (4 for users), and 1 of a process
:  refused
|  samples not yet read
:  32 MiB per profile
:  counted as lost
|  clients
:  512, and 32 of one user
:  refused
|  replies not yet read
:  64 MiB
:  reports wait, and one left unread for 2 s ends its connection; past 128 MiB, at once
|  a request
:  64 KiB
:  refused
|  a pause before the first request, or within a request or reply
:  30 s
:  disconnected

A call that waits for its report is sent blanks, which JSON allows before a
value, and gets its turn only if it reads them. No user displaces root.

Folding keeps totals exact. Root is not held to the limits of one user.

# ENVIRONMENT

*PERFD_SOCKET*
	See *--socket*.

*STATE_DIRECTORY*
	See *--state-dir*.

# SIGNALS

*SIGHUP*
	Read the configuration again, and start the history again if it has stopped.

*SIGTERM*, *SIGINT*
	Remove all probes and exit.

# EXIT STATUS

0 after a signal, 1 on a failure, 2 on wrong usage.

# SEE ALSO

*perfctl*(1), *perfd.conf*(5)
