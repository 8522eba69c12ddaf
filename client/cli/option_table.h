/*
 * perfctl's flags, in the order of its help. Parsing, help and completion follow from a row, and a
 * command lists those that it takes. A row is X(id, name, further members of struct option_spec);
 * options.c has the shorthands in capitals.
 */
#pragma once

#include "lib/attach_options.h"

#define USUAL_METRICS                                                                              \
    "wall cpu cpu_with_forks runqueue blocked gc alloc alloc_with_forks forks page-faults"

#define OPTION_TABLE(X, OF_ATTACH)                                                                 \
    X(PID, "--pid", .alias = "-p", .value = "N", READ(positive, pid), .needs = "a process id",     \
      .choices = "@pids", .help = "the process")                                                   \
    X(UNIT, "--unit", .value = "NAME", READ(text, selector.unit), .needs = "the name of a unit",   \
      .choices = "@units", .help = "the processes of a systemd unit; .service may be left out")    \
    X(COMM, "--comm", .value = "NAME", READ(text, selector.comm),                                  \
      .needs = "the name of a process", .choices = "@comms",                                       \
      .help = "the processes with this name, of which 15 bytes count")                             \
    X(DURATION, "--duration", TIME(duration_ns),                                                   \
      .help = "measure for this long: 250ms, 5s, 2m; a bare number is seconds")                    \
    ATTACH_OPTIONS(OF_ATTACH)                                                                      \
    X(BY, "--by", .value = "thread|label|tag", READ(by, view), .needs = "thread, label or tag",    \
      .choices = "thread label tag",                                                               \
      .help = "what a row stands for (default: thread; with --http, tag)")                         \
    X(TAG, "--tag", .value = "GLOB", READ(any_text, view.tag), .help = "only the tags that match") \
    X(METRIC, "--metric", .value = "LIST", READ(metrics, view.metrics),                            \
      .needs = "a list of metrics", .choices = USUAL_METRICS,                                      \
      .help = "only these metrics, such as wall,cpu,cycles")                                       \
    X(SORT, "--sort", .value = "METRIC[:STAT]", READ(sort, view),                                  \
      .needs = "a metric, alone or with :total, :count, :mean, :min, :max, :stddev, :p50, :p90, "  \
               ":p99 or :p999",                                                                    \
      .choices = "count " USUAL_METRICS,                                                           \
      .help = "largest first (default: cpu_with_forks:total); METRIC may be count; STAT is "       \
              "total, count, mean, min, max, stddev, p50, p90, p99 or p999")                       \
    X(LIMIT, "-n", .value = "K", READ(limit, view), .needs = "a number of rows above 0",           \
      .help = "only the first K rows")                                                             \
    X(DETAIL, "--detail", SETS(view.detail),                                                       \
      .help = "every statistic, in a table per tag and metric")                                    \
    X(OTHERS, "--others", SETS(view.others),                                                       \
      .help = "list the other threads that ran meanwhile; implies --whole-process")                \
    X(CORRECTED, "--corrected", SETS(view.corrected),                                              \
      .help = "subtract the cost of the probes from wall and CPU time")                            \
    X(SINCE, "--since", .value = "TIME", .choices = "today yesterday",                             \
      .help = "read the history from then on: 2h, yesterday, 2026-03-01 14:00")                    \
    X(UNTIL, "--until", .value = "TIME", .choices = "today yesterday",                             \
      .help = "read the history up to then")                                                       \
    X(BUILD, "--build", .value = "ID", .help = "read the history of the build whose id starts so") \
    X(HISTOGRAM, "--histogram", SETS(view.histogram), .help = "draw the distribution of each row") \
    X(INTERVAL, "--interval", TIME(interval_ns),                                                   \
      .help = "the time between two samples or updates")                                           \
    X(AFTER_GC, "--after-gc", .help = "wait for the next major collection, to count no garbage")   \
    X(HOLDERS, "--holders", .value = "NAME",                                                       \
      .help = "show the chains of references that hold this kind, or the largest like it")         \
    X(EVENT, "--event", .value = "NAME",                                                           \
      .help = "sample on this counter, such as cache-misses, and not on CPU time")                 \
    X(WALL, "--wall", .help = "add the time for which threads were blocked")                       \
    X(ALLOC, "--alloc", .help = "weigh stacks by the bytes that a Haskell program allocates")      \
    X(WINDOW, "--window", .value = "GLOB",                                                         \
      .help = "only samples inside a window whose tag matches")                                    \
    X(SLOWER_THAN, "--slower-than", TIME(slower_than_ns),                                          \
      .help = "only samples inside a window that took longer than this")                           \
    X(INCLUDE, "--include", .value = "GLOB", LIST(includes),                                       \
      .help = "only threads whose label matches; repeatable")                                      \
    X(EXCLUDE, "--exclude", .value = "GLOB", LIST(excludes),                                       \
      .help = "no threads whose label matches; repeatable")                                        \
    X(LABEL, "--label", .value = "GLOB", .help = "only the threads whose label matches")           \
    X(RTS_THREADS, "--rts-threads",                                                                \
      .help = "keep the threads of GHC's runtime, such as TimerManager")                           \
    X(RTS_FRAMES, "--rts-frames",                                                                  \
      .help = "show the stubs of GHC's runtime, and do not bill them to their caller")             \
    X(DEBUG_FILE, "--debug-file", .value = "FILE", .choices = "@files",                            \
      .help = "take names from this unstripped copy of the program or of a library")               \
    X(FORMAT, "--format", .value = "NAME", .choices = "top folded svg speedscope pprof",           \
      .help = "top, folded, svg, speedscope or pprof (default: by the file's extension)")          \
    X(PROGRESS, "--progress", .value = "TAG",                                                      \
      .help = "predict the time per point or window with this tag")                                \
    X(LATENCY, "--latency", .value = "TAG", .help = "predict the mean latency of this window")     \
    X(LINES, "--lines", .help = "try source lines, and not windows")                               \
    X(TO, "--to", .help = "stands between several old files and several new ones")                 \
    X(THRESHOLD, "--threshold", .value = "PERCENT",                                                \
      .help = "a metric may be this much worse (default: 5)")                                      \
    X(STAT, "--stat", .value = "mean|p50|p99", .choices = "mean p50 p99",                          \
      .help = "the statistic to compare (default: mean)")                                          \
    X(ALLOW_MISSING, "--allow-missing",                                                            \
      .help = "do not fail for a tag or metric that has gone or has too few windows")              \
    X(HTML, "--html", .help = "write one self-contained web page")                                 \
    X(OUTPUT, "--output", .alias = "-o", .value = "FILE", READ(text, output),                      \
      .needs = "a file name", .choices = "@files",                                                 \
      .help = "write the report there, not to stdout")                                             \
    X(LISTEN, "--listen", .value = "ADDRESS:PORT", READ(address, listen),                          \
      .needs =                                                                                     \
          "a port, alone or after a numeric address, such as 9737, 127.0.0.1:9737 or [::1]:9737",  \
      .help = "serve over HTTP; a bare port means loopback")                                       \
    X(JSON, "--json", .help = "print JSON")                                                        \
    X(CSV, "--csv", .help = "print CSV")                                                           \
    X(SOCKET, "--socket", .value = "PATH", READ(text, socket), .needs = "a path",                  \
      .choices = "@files",                                                                         \
      .help = "perfd's socket (default: $PERFD_SOCKET, else /run/perfd/perfd.sock)")               \
    X(HELP, "--help", .alias = "-h", .help = "print this help")                                    \
    X(VERSION, "--version", .help = "print the version")
