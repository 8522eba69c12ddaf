perfctl(1)

# NAME

perfctl - show what the marked windows of a running program cost on each thread

# SYNOPSIS

*perfctl* [*--socket* _PATH_] _COMMAND_ [_OPTION_]...

*perfctl run* [_OPTION_]... *--* _COMMAND_ [_ARGUMENT_]...

# DESCRIPTION

A program marks a window with *perfmark_start* and *perfmark_end* from _perfmark.h_, or in Haskell
with *traceEventIO "START:*_tag_*"* and *"END:*_tag_*"*. *perfd*(8) measures each window, and
*perfctl* tells it what to trace and presents the figures.

Data goes to stdout and all else to stderr.

If no daemon listens on the socket, *windows*, *threads*, *slow*, *profile*, *causal*, *trace*, *run*,
*ps* and *events* start a private one and end it afterwards, which needs root. They look for *perfd* beside *perfctl*, in _../sbin_ from there,
and on *PATH*.

# COMMANDS

*windows* *--pid* _N_
	Shows what each window cost. For an attached process it prints the figures since the attach or
	reset, at once, or with *--duration* those of that span. Any other process is traced until
	*--duration*, SIGINT, SIGTERM or its end. Takes the tracing, report and format options.

*threads* *--pid* _N_
	Shows each thread's slices, CPU time and allocation, in or out of windows, their total, the
	GC pauses, the heap, how many threads are alive and which windows are open. The program needs no
	markers. It measures as *windows* does, and
	takes *--duration*, *--max-overhead*, *--by label*, *-n* and the format options.

*top*
	Shows the rate, p50, p99, CPU share and allocation rate of each tag of each traced process, over
	the last *--interval*: 1s by default, and at least 50ms. *--pid*, *--unit* or *--comm* narrows it.
	It traces nothing itself, and needs a
	running daemon. *--sort* takes *cpu*, *rate*, *p50*, *p99*, *alloc*, *pid* or *tag*. The keys are
	*q* to quit, *s* to sort, */* to filter, Up and Down, Enter to step into a process and Esc to
	step back. Piped, it prints a block for each interval, or with *--json* a line. Also takes
	*--duration*, *--tag* and *-n*. See _docs/live.md_.

*profile* *--pid* _N_
	Samples the stacks of a Haskell or native program, which needs no markers, until *--duration*,
	SIGINT, SIGTERM or its end. Prints the top functions, or writes a file for a viewer. It needs the
	right to ptrace the process. Takes *-n*, *-o*, *--json*, *--func*, *--usdt*, *--http*, *--route*,
	*--enable-ghc-events*, *--max-overhead* and the options of profile. See _docs/profile.md_.

*dump* *--pid* _N_
	Shows what every thread is doing now: the Haskell threads of a GHC program, or else the OS
	threads. They are grouped by state and stack, with what they wait for. If the process is attached,
	it adds the time waited and the open windows. It sets no probes, does not stop the program and needs
	no daemon, but it needs the right to ptrace the process. *--unit* or *--comm* must match one process.
	Takes *--json* and the options of dump. See _docs/hangs.md_.

*heap* *--pid* _N_
	Shows what fills the memory of a Haskell program: the parts of its resident size, and its data by
	constructor, thunk and function. A series ranks them by growth. It shows no data, sets no probes,
	does not stop the program and needs no daemon, but it needs the right to ptrace the process.
	*--unit* or *--comm* must match one process. Takes *--json* and the options of heap. See
	_docs/memory.md_.

*causal* *--pid* _N_ *--progress* _TAG_ *--duration* _T_
	Predicts what making each window faster would gain, by delaying the other threads while it runs.
	It slows the process on purpose, for at most 1h, and needs the right to ptrace it. *-o* also writes
	a file for Coz's viewer. Exits with 1 if the tag is never seen or no candidate can be predicted.
	Takes *--json*, *--enable-ghc-events*, *--func*, *--usdt*, *--http*, *--route* and the options of
	causal. _docs/causal.md_ gives the method and its limits.

*trace* *--pid* _N_ *-o* _FILE_
	Records each window with its metrics, and each GC pause, in the Trace Event format that Perfetto
	opens, gzipped if _FILE_ ends in *.gz*. It records until *--duration*, SIGINT, SIGTERM, SIGHUP
	or the end of the process, and marks what it missed. With no daemon it starts a private one.
	Takes *--tag* and the tracing options. See _docs/live.md_.

*slow* *--pid* _N_
	Shows the slowest windows of each tag beside its median, and what made each one slow: 3 of them,
	or as many as *-n* says. For an attached process they are those of the last hour; otherwise it
	measures as *windows* does. Takes *--duration*, *--tag*, *--json*, and the tracing and history
	options. It names the peer, system call or thread that a window waited for, and follows a wait
	for forks to its cause. See _docs/slow.md_.

*run* *--* _COMMAND_ [_ARGUMENT_]...
	Traces a command and its descendants from their first instruction, and reports when the command
	ends. Takes *-o* and the tracing, report and format options. See *RUNNING A COMMAND*.

*report* _FILE_
	Shows a report that *windows*, *threads* or *run* saved with *--json*, of at most 256 MiB; *-* is
	stdin. It needs no daemon. Takes *--html*, *-o* and the report and format options, and exits with
	1 if the data does not allow one of them. It also shows a census that *heap* saved, for which it
	takes *-n*, *--html*, *--json* and *-o*, whose extension can name a format as for *heap*.

*diff* _OLD_ _NEW_
	Compares saved reports: for each tag and metric, the change per window with a confidence interval.
	A side is a file, *-*, or a directory of up to 256 _.json_ files, one for each run. Exits with 3 if a
	gated metric is worse by more than the threshold and beyond noise. Exits with 1 if nothing is
	comparable, windows are too few, a tag or gated metric has gone, or an HTTP route's statuses have
	changed. Takes *--tag*, *--metric*,
	*--corrected*, *--json*, *-o* and the options of diff. _docs/compare.md_ says what is gated,
	and gives the method. Of two censuses that *heap* saved, it shows which kinds grew or shrank, and
	gates nothing.

*attach* *--pid* _N_
	Starts tracing, and returns once the probes are live. They stay until *detach* or the end of the
	process, after which its figures stay readable for ten minutes. Takes the tracing options.

*detach* *--pid* _N_
	Removes the probes and drops the figures.

*reset* *--pid* _N_
	Zeroes the figures of an attached process.

*ps*
	Lists the running processes that have markers or a known runtime, or that listen on a socket and so
	may suit *--http*. It shows their user, their port, their unit or container, and whether they are attached and by which rule. The markers are *perfmark*,
	*traceEvent*, *both* or *none*. Takes *--json*.

*status*
	Shows the daemon's health and the processes that it traces: for each its rule, its coverage, its
	estimated overhead, the detail that is not probed now and why, and any probes that the kernel
	single-steps. Its state is *attaching*,
	*attached*, *measuring*, *paused* between bursts, or *ended*. Takes *--json*.

*metrics*
	Prints the figures of all processes that root or a rule has attached, by service and tag, in
	Prometheus' text format. It needs root or the group *perfd*, and never starts a private daemon.
	_docs/metrics.md_ lists the series. Takes *--listen*.

*events*
	Lists the counters, and why some do not count on this host. Takes *--json*.

*doctor*
	Checks what tracing needs of this host, and gives the cure for what is missing. With no daemon it
	checks with the caller's privileges. Exits with 1 if a check failed. Takes *--json*.

# OPTIONS

An option's value may also follow *=*. Options cannot be abbreviated.

*--socket* _PATH_
	The daemon's socket, before or after the command. The default is *$PERFD_SOCKET*, else
	_/run/perfd/perfd.sock_.

*-p*, *--pid* _N_
	The process.

*--unit* _NAME_
	In place of *--pid*: the processes whose innermost systemd service or scope is _NAME_ or
	_NAME_*.service*, and those that a rule has attached as the service _NAME_. See *SEVERAL PROCESSES*.

*--comm* _NAME_
	In place of *--pid*: the processes with that name, of which the first 15 bytes count.

*--duration* _T_
	Measure for this long: a number with *ns*, *us*, *ms*, *s*, *m*, *h* or *d*, such as *250ms* or
	*1.5s*, up to a year. A bare number is seconds. *run* then reports and removes its probes, and
	still waits for the command.

*--listen* _ADDRESS_*:*_PORT_
	For *metrics*: serve the text at _/metrics_ until SIGINT or SIGTERM, with status 503 while
	*perfd* is away. _ADDRESS_ is numeric, as in *0.0.0.0* or *[::1]*; a bare _PORT_ or *:*_PORT_
	means 127.0.0.1. Port 0 takes a free one, which stderr names. There is no TLS and no password.

*-h*, *--help*
	Print the commands, or after a command its options.

*--version*
	Print the version.

## Tracing options

A process that is already traced keeps its options. Asking it for other events, functions or probes, or for
*--whole-process* where that is off, is an error: detach it first.

*--events* _LIST_
	The counters, separated by commas and named as *perf list* names them: *cycles*,
	*L1-dcache-load-misses*, a raw code such as *r01c2*, or a name of this CPU's own. *:u* or *:k*
	after a name counts only user or kernel mode.

*--whole-process*
	Also measure what the whole process uses during each window. It costs a record for each slice
	that a thread runs.

*--func* [_LIBRARY_*:*]_SYMBOL_
	Make each call of the function a window. Both parts are globs, and _SYMBOL_ may be a demangled
	C++ or Rust name. A named library may be loaded later. A call that an exception or *longjmp*
	leaves is unclosed, and inlined calls are not seen. Go and Haskell code is refused. Repeatable.

*--usdt* _PROVIDER_*:*_START_*,*_PROVIDER_*:*_END_
	Make windows from two USDT probes that the program has. The tag is the provider and the words
	that both names begin with. Repeatable.

*--http*
	Make each HTTP/1 request that the process serves a window, tagged with its method and route. The
	process needs no markers, also for *--unit* and *--comm*, and may be traced already. It needs the
	right to ptrace the process. See _docs/http.md_.

*--route* _PATTERN_
	Give all paths that match one row, as in *'/users/:name'* or *'GET /static/\*'*. It implies
	*--http*. Repeatable.

*--enable-ghc-events*
	From GHC 9.12, *traceEventIO* does nothing without *+RTS -l*. This sets the runtime's flag in
	the live process, and restores it when the trace ends. It needs the right to ptrace the process.

*--max-overhead* _PERCENT_|*off*
	From 0.01 to 100. When the estimated cost of the probes passes this share of the process's CPU
	time, or of the time if that is more, *perfd* gives up the probes on wake-ups, slices, collections
	and forks, as far as needed. If the markers alone pass it, it traces in bursts. The report says
	so. The default is 5, except that *run* and *causal* ask for *off*, which sees every window at any
	cost. *run* says when its probes cost more than 5%.

	Of the limits that a rule, an attach and the measurements of one process name, the lowest applies,
	and those of root and the rules go before a user's. The default applies only while none of them
	names a limit or *off*, so it never tightens a trace. Given this option, *attach* replaces the
	limit of an earlier attach. A measurement's limit ends with it.

## Report options

A metric may be written without its ending *\_ns* or *\_bytes*, in any case, and with *\_* for *-*:
*wall*, *cpu*, *runqueue*, *blocked*, *gc*, *alloc*, *page-faults*.

*--by* *thread*|*label*|*tag*
	What a row stands for. The default is *thread*, or *tag* for a table with *--http* or *--route*.
	A table folds a tag's threads by label when there are more than 20, and says so; JSON and CSV do not.

*--tag* _GLOB_
	Only the windows and points whose tag matches, as *glob*(7) describes, or is equal.

*--metric* _LIST_
	Only these metrics, in this order, each with its total, mean, p50, p99 and maximum.

*--sort* _METRIC_[*:*_STAT_]
	Largest first. _STAT_ is *total*, which is the default, *count*, *mean*, *min*, *max*, *stddev*,
	*p50*, *p90*, *p99* or *p999*. *--sort count* sorts by the number of windows. The default is
	*cpu_with_forks:total*, or *cpu:total* where that is larger because forks were not measured.

*-n* _K_
	Only the first _K_ rows.

*--detail*
	A table per tag and metric with every statistic, and a grand total of its rows, *all*. *self* is
	the total outside nested windows. *!* flags a standard deviation above 30% of the mean; the median
	and a mean without outliers follow. An outlier lies more than 1.5 interquartile ranges outside the
	quartiles.

*--others*
	List the other threads that ran during each row's windows, with their cost. It implies
	*--whole-process*, and does not go with *--csv*.

*--corrected*
	Subtract the cost of every probe hit in a window from its wall and CPU time. Self time is then left
	out. A time of which the probes were over half is marked *~*, since its correction cannot be trusted.

*--histogram*
	Draw the distribution of each row's wall time, or of the metrics of *--metric*. There is colour only
	on a terminal, and not if *NO_COLOR* is set. It does not go with *--csv*.

## Options of profile

*--interval* _T_
	The time between two samples, from 1ms to 1s. The default is 10ms, or 2ms with *--alloc*.

*--event* _NAME_
	Sample on this counter, such as *cache-misses*, and not on CPU time.

*--wall*
	Add the time for which threads were blocked, under the stack where they blocked. That includes
	threads that blocked before the profile began.

*--alloc*
	Weigh a Haskell program's stacks by the bytes that they allocate, and not by time. It does not
	go with *--wall* or *--event*. A process can have one such profile at a time.

*--window* _GLOB_
	Only samples inside a window whose tag matches, and of the threads that work for it.

*--slower-than* _T_
	Only samples inside a window that took longer than this.

*--include* _GLOB_, *--exclude* _GLOB_
	Only, or no, threads whose label matches. Each may be given up to 64 times.

*--rts-threads*
	Keep the threads of GHC's runtime, such as "TimerManager" and "IOManager on cap 0".

*--rts-frames*
	Show the stubs of GHC's runtime, such as stg_BLACKHOLE_info, as functions. Without it, their
	time is their caller's.

*--debug-file* _FILE_
	Take names from this unstripped copy of the program or of one of its libraries. It must have the
	same build id or, if neither file has one, the same code and data. Without it, Haskell code that
	has no symbol is named by its module or package, as in "[in hledger-lib]".

*--format* *top*|*folded*|*svg*|*speedscope*|*pprof*
	Without it, the extension of the file of *-o* decides: _.txt_, _.folded_, _.svg_, _.json_, or
	_.pprof_ or _.pb.gz_. See _docs/profile-formats.md_.

## Options of dump

*--label* _GLOB_
	Only the threads whose label matches, or is equal. An OS thread's label is its name.

*-n* _K_
	Only the first _K_ groups of threads. The default is 50. JSON has every thread.

*--rts-threads*, *--rts-frames*
	Show the threads of GHC's runtime, which JSON always has, or its frames.

*--debug-file* _FILE_
	As for *profile*.

## Options of heap

*-n* _K_
	Only the first _K_ kinds. The default is 20, and all in JSON. A file of *-o* that is JSON has all
	unless *--json* is given too.

*--after-gc*
	Wait for the next major collection to end, so that no garbage is counted. It does not cause one,
	and an idle program may never have one. In a series, each census waits.

*--holders* _NAME_
	Show the chains of references that keep one kind alive, from a thread, a top-level value or a
	mutable variable, and the share that none reaches. _NAME_ is a kind's name, a part of it, or a type
	such as *thunk*; the largest kind that matches is taken.
	*-n* then counts chains: the default is 5, and 1,000 in JSON.
	It cannot be used with a series. It takes a sixteenth of the heap's size in memory and more for wide
	data, and at most 2 GiB or half of what the host has available.

*--interval* _T_, *--duration* _T_
	Take a series of up to 10,000 censuses. The interval is a twentieth of the duration unless given.
	SIGINT, SIGTERM, SIGHUP or the end of the process ends it early, with the censuses so far.

*-o*, *--output* _FILE_
	Save it as JSON, for *report* and *diff*. If _FILE_ ends in _.hp_, write a series for *hp2ps* and
	*eventlog2html*; in _.html_, a web page; in _.txt_, the text. The text is printed too, unless
	*--json* is given.

*--debug-file* _FILE_
	As for *profile*.

## Options of causal

*--progress* _TAG_
	Predict the time per point, or per window, with this tag. It may be a route of *--http*.

*--latency* _TAG_
	Predict the mean latency of this window instead. It cannot be a route.

*--lines*
	Try the source lines of a native program with DWARF 4 or 5, and not its windows.

*--debug-file* _FILE_
	With *--lines*, take the lines from this unstripped copy, as for *profile*.

## Options of diff

*--to*
	Stands between lists of files, as in *perfctl diff* _OLD_... *--to* _NEW_...

*--threshold* _PERCENT_
	How much worse a metric may be. The default is 5.

*--stat* *mean*|*p50*|*p99*
	The statistic to compare. The default is *mean*.

*--allow-missing*
	Only warn of a tag or metric that has gone or has too few windows, if some other is comparable.

## History options

With these, *windows* and *slow* read the eight days that *perfd* keeps of the services that a rule
matches, which needs root or the group *perfd*. *--unit* may also name a rule's service, and *--pid*
stands for its service; but *slow --pid* with a range searches that process's last hour. Rows are by
tag, and a range is rounded out to whole hours. See _docs/history.md_.

*--since* _TIME_, *--until* _TIME_
	A time ago such as *30m*, *2h* or *3d*; *now*; or in local time *today*, *yesterday* or a date
	such as *2026-03-01*, a time such as *14:00* or *14:00:30*, or a day and a time. A date and time
	may end in a zone, such as *Z* or *+01:00*, and *@*_SECONDS_ is a Unix time.

*--build* _ID_
	Only the builds whose id starts with _ID_.

## Format options

*--html*
	For *report*: write one self-contained web page, with sortable tables and charts.

*--json*
	Print one line of JSON. _docs/reports.md_ describes the fields of reports. Those of *status*,
	*events* and *doctor* are as the socket's interface describes them: see *perfd*(8).

*--csv*
	Print CSV: for windows, a line per row and metric. What qualifies the figures goes to stderr.

*-o*, *--output* _FILE_
	For *run*, *report* and *diff*: write the report to _FILE_, which appears whole or not at all. The command is not
	started if _FILE_ cannot be written.

# SEVERAL PROCESSES

With *--unit* or *--comm*, *windows* and *threads* merge the attached processes that match, those
that ended in the last ten minutes too, so a restart keeps its figures. With *--duration* they
measure those that still run. If there is none, they trace every match that *ps* lists, up to 512,
until *--duration*, a signal or the end of the last. The duration starts once the last is traced.

*attach* acts on every match that *ps* lists, and *detach* and *reset* on every attached one.

No match is an error. If a command fails for some process, it names that one, goes on with the
others, and exits with 1; a report is still printed, with a note.

# READING THE TABLES

The first table of *windows* gives the CPU time, wall time and allocation per window. If other
threads worked for some window, it gives *cpu_with_forks* and *alloc_with_forks*, which include them, and
the third table also gives the *own* figures of the window's thread and the number of *forks*. Where the
probes are over 10% of a row's wall or CPU time, *probes* gives their share. The second table splits
the wall time as it was measured:

*on cpu*
	The thread ran.

*runqueue*
	It could run, and waited for a CPU or, in Haskell, for a capability.

*blocked*
	It could not run, or the process was stopped. For Haskell, *blocked on* names the one or two largest causes.

*gc*
	It could run, and the garbage collector had stopped the world.

If the process is overloaded, a table gives the time for which threads were *queued*: able to run before
their outermost windows opened. That is no part of the wall time.

The third table gives the mean of each counter, with IPC and the cache and branch miss rates if their inputs
are counted. With *--whole-process*, the last gives what the whole process used meanwhile.

*-* is a figure that was not measured. *~* marks a figure that is scaled, because the counter was
shared, or estimated; a line under the tables says which. Those lines also give what is unavailable
and why, lost and unpaired markers, the cost of a marker, and the share of the process's CPU time and
allocation that fell outside every window. A window that perfd could not measure is counted once: as
*broken* if a marker was lost, and as *evicted* if too many were open. Lost markers lower the coverage.

If *--max-overhead* has paused the probes, a \* follows the title of each percentile. Windows that were
open at a pause are dropped and counted as *cut*, and long ones are cut more often than short ones.

Tables fit 100 columns. A long name is cut in its middle, and columns that do not fit follow in a
further block. Control characters and bidirectional marks in tags and labels are spelt out, as in
*\\x1b*. At most 20 points and 20 tags with unpaired markers are listed; JSON has all.

# RUNNING A COMMAND

*run* follows *fork*, *exec*, the libraries loaded at start-up, and *dlopen*. The report merges every
process that has markers or a known runtime. Descendants that outlive the command run on untraced,
and are reported up to that moment. If there is no window, a Haskell program gets the report of
*threads*, and any other only a note; JSON always holds both reports.

The command keeps its stdin, stdout, stderr, signal mask and signal dispositions. SIGINT, SIGTERM,
SIGHUP, SIGQUIT and the stop signals are forwarded to it, unless a terminal has already sent them to
it, and the report is still written. A signal that *kill*(2) sends to the whole process group can
reach the command twice. Job control works.

*perfctl* holds each process with *ptrace*(2) until its probes are live. This implies:

- Nothing else can ptrace the command. Debuggers and *strace* inside it fail, and so does
  LeakSanitizer: set *ASAN_OPTIONS=detect_leaks=0*. *windows* and *attach* do not use ptrace.
- Unless *perfctl* has CAP_SYS_PTRACE, as root does, setuid, setgid and file capabilities have no
  effect on the programs that the command runs.
- Each fork, exec, new thread and signal waits for *perfctl*, and a signal that the program ignores
  can make a call such as *epoll_wait*(2) return EINTR.
- While *perfctl* is stopped, as by Ctrl-Z, a descendant that was not stopped with it waits at its
  next fork, exec, new thread or signal.
- A thread that blocks SIGCHLD cannot be held when it loads a library, so the first markers in that
  library can be missed.

If *perfctl* or *perfd* is killed, the command runs on. If *perfd* refuses a process, that one runs
untraced. If it does not answer within 20 seconds, no further process waits for it. The report names
what was not traced.

# EXIT STATUS

*0*
	Done.

*1*
	Failed. That includes a daemon that does not answer within 60 seconds.

*2*
	Wrong usage.

*3*
	*diff* found a regression.

*run* exits with the command's status: 128 plus the number of a signal that ended it, 127 if it was
not found, and 126 if it could not be run. If the command succeeded and there is no report, the status
is 1.

# ENVIRONMENT

*PERFD_SOCKET*
	The socket, unless *--socket* is given.

*TMPDIR*
	Where a private daemon's socket is made. The default is _/tmp_.

# EXAMPLES

Measure a running service for ten seconds:

	perfctl windows --pid 4242 --duration 10s

Keep it traced, and look at the slowest tags later:

	perfctl attach --pid 4242 --events cycles,instructions++
perfctl windows --pid 4242 --by tag --sort wall:p99 -n 10

Compare the tags of a service across its processes and restarts:

	perfctl windows --unit shop --by tag

Trace a load test and all that it starts:

	perfctl run --json -o report.json -- ./loadtest.sh

# SEE ALSO

*perfd*(8), *perf-stat*(1), *ptrace*(2)
