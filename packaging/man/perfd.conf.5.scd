perfd.conf(5)

# NAME

perfd.conf - configuration of the perfd tracing daemon

# SYNOPSIS

_/etc/perfd/perfd.conf_++
_/etc/perfd/conf.d/\*.conf_

# DESCRIPTION

*perfd* reads this file, or the one that *--config* names, and then the files that
end in _.conf_ in the directory _conf.d_ beside it, in the order of their names.
The default file may be absent; a named one must exist.

A mistake is reported with its file, line and cause. At the start it stops
*perfd*. After SIGHUP, which reads the files again, it leaves the old
configuration in force. *perfd --check-config* checks the files and exits, and
needs no privileges.

# SYNTAX

A line is a *[*_section_*]* heading, _key_ *=* _value_, or empty. Letter case does
not matter in sections and keys, nor *\_* for *-* in keys. Indentation means nothing: a value cannot
continue on the next line. An unknown section or key is an error.

*#* or *;* begins a comment at the start of a line or after a blank.

Blanks around a value are dropped. To keep them, or to write *#* or *;* where it
would begin a comment, put the whole value in *"* or *'*. There are no escapes.

The file is UTF-8, with or without a byte order mark. Lines end in LF, CRLF or CR,
and hold up to 4,095 bytes before their comment.

# [daemon]

*events* = _LIST_
	The counters of a process that is attached without *--events*: up to 12
	names, separated by commas. *perfd --events* overrides
	it. The default is *page-faults,context-switches,cycles,instructions*.

	The names are those of *perf-list*(1), which *perfctl events* lists, raw codes
	such as *r01c2*, and the names that libpfm4 has for this CPU. *:u* or *:k*
	restricts an event to user or kernel mode. Letter case, and *\_* for *-*, do
	not matter. A name that this host cannot count is no error: reports give the
	reason in its place.

*history-size* = _SIZE_
	The most that the history of the rules' services may take, from *1M* to *1T*
	in powers of 1024. Past it the oldest hours go. *off* keeps none, and leaves
	the file as it is. The default is *256M*.

*kernel-memory* = _SIZE_
	The most that perfd takes of the kernel's memory for processes and profiles,
	from *1M* to *1T*. The default is *512M*. A process takes 2 MiB for its ring,
	or 16 MiB when it is very busy, and a Haskell process 2 MiB more. A profile
	takes 324 KiB for each CPU. *perfd*(8) says what happens as it fills. It
	counts against the unit's *MemoryMax*, so raise both together.

# [markers]

These add spellings for the messages of Haskell's *traceEventIO* and
*traceMarkerIO*. *START:*_tag_, *END:*_tag_ and the other built-in ones keep
working.

*start* = _PREFIX_
	A message that begins with _PREFIX_ opens a window. The rest of the message
	is its tag.

*end* = _PREFIX_
	A message that begins with _PREFIX_ closes the window with that tag.

Each key may be given 8 times. A prefix has up to 31 bytes, and its letter case
matters. One prefix cannot be both a *start* and an *end*.

# [rule NAME]

A rule has *perfd* attach to every process that matches it and has markers, or
what its *func* or *usdt* names, now and in future. With *http* it needs neither.
Up to 128 rules may be given, each with its own name; the first that
matches applies. A process matches if it fits all of these keys that the rule has,
and a rule needs at least one. Patterns are shell globs of up to 255 bytes, in
which *\** matches */* too.

*exe* = _PATTERN_
	The executable's whole path as the process sees it, with symbolic links
	resolved: for a deploy that moves a link, write */srv/app/releases/\*/app*.
	It still matches once the file is deleted.

*comm* = _PATTERN_
	The process's name, of which the kernel keeps 15 bytes.

*unit* = _PATTERN_
	The innermost systemd service or scope. *.service* may be left out.

*cgroup* = _PATTERN_
	The path that _/proc/PID/cgroup_ shows, or one of its ancestors.

*user* = _NAME_ | _UID_
	The effective user.

These say how to trace:

*events* = _LIST_
	As in *[daemon]*, which is the default.

*func* = _SYMBOL_++
*usdt* = _PROVIDER_:_START_,_PROVIDER_:_END_
	As the options of *perfctl attach*: calls of a function, or a pair of probes
	that the program has, make windows. The two may be given 32 times in all, in
	2,048 bytes. The first process that lacks one is logged, with the cause.

*http* = *yes* | *no*++
*route* = _PATTERN_
	As the options of *perfctl attach*: each HTTP request is a window. *route*
	implies *http*, and may be given 64 times, in 4,096 bytes.

*whole-process* = *yes* | *no*++
*enable-ghc-events* = *yes* | *no*
	As the options of *perfctl attach*. Both default to *no*.

*max-overhead* = _PERCENT_ | *off*
	Past this estimated cost, the process is traced in less detail or, if its markers alone
	cost that much, in bursts. The default is 5.
	A measurement can lower this limit but cannot raise it.

*service* = _NAME_
	The name of its figures in *perfctl metrics*. The default is the process's
	systemd service without *.service*, else its name.

*perfd* looks at a process when it is forked, runs a program, changes its name or
loads a library, and once more a second later if its user or cgroup might matter.
Attaching takes about a tenth of a second, and markers before that are not seen.
With *func* or *usdt* in any rule it looks sooner, for servers that fork for each
connection. A process that starts under such a rule, or one with *http*, has the time until the
attach taken off its coverage.

A reload keeps the figures of a process whose rule still asks for the same events,
functions, probes and options. Other processes that a rule attached are detached, and attached again
if a rule matches. One that root has detached stays so until the next reload.

# EXAMPLE

```
[daemon]
events = cycles:u, instructions:u, cache-references, cache-misses

[markers]
start = ">> "    # the quotes keep the blank
end = "<< "

[rule shop]
unit = shop-*
user = www-data

[rule postgres]
exe = /usr/lib/postgresql/*/bin/postgres
usdt = postgresql:query__start,postgresql:query__done
```

# SEE ALSO

*perfd*(8), *perfctl*(1), *perf-list*(1)
