perfd.conf(5)

# NAME

perfd.conf - configuration of the perfd tracing daemon

# SYNOPSIS

_/etc/perfd/perfd.conf_

# DESCRIPTION

*perfd* reads this file when it starts, or the one that *--config* names. The
default file may be absent; a named one must exist. A mistake stops *perfd* with
the file, the line and the cause. *perfd --check-config* checks a file and exits,
and needs no privileges.

# SYNTAX

A line is a *[*_section_*]* heading, _key_ *=* _value_, or empty. Letter case does
not matter in sections and keys, and indentation means nothing: a value cannot
continue on the next line. An unknown section or key is an error.

*#* or *;* begins a comment at the start of a line or after a blank.

Blanks around a value are dropped. To keep them, or to write *#* or *;* where it
would begin a comment, put the whole value in *"* or *'*. There are no escapes.

The file is UTF-8, with or without a byte order mark. Lines end in LF, CRLF or CR,
and hold up to 4,095 bytes before their comment.

# [daemon]

*events* = _LIST_
	The counters of a process that is attached without *--events*: up to 12
	names, separated by commas, in up to 1,023 bytes. *perfd --events* overrides
	it. The default is *page-faults,context-switches,cycles,instructions*.

	The names are those of *perf-list*(1), which *perfctl events* lists, raw codes
	such as *r01c2*, and the names that libpfm4 has for this CPU. *:u* or *:k*
	restricts an event to user or kernel mode. Letter case, and *\_* for *-*, do
	not matter. A name that this host cannot count is no error: reports give the
	reason in its place.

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

# EXAMPLE

```
[daemon]
events = cycles:u, instructions:u, cache-references, cache-misses

[markers]
start = ">> "    # the quotes keep the blank
end = "<< "
```

# SEE ALSO

*perfd*(8), *perfctl*(1), *perf-list*(1)
