"""What `--http` costs the server, and the sockets of other processes."""

import statistics

from cases.host import TRIPS, tracepoint_links
from cases.programs import run_wrk, start_warps
from rig import attached, c_program, median_of, windows
from table import Line, count, percent_more


def warp_http(rig):
    """
    CPU time per request of warp with --http, beside markers alone

    The two servers and their load are those of the warp case, but both are traced, and one also has
    --http. A round is the geometric mean of both ways round. perfd must have a marked window for
    each request of both, and an HTTP window for each of that one's. The hooks are the whole
    host's, so both pay what bystander-socket measures.
    """
    perfd = rig.perfd()
    servers, lists = start_warps(rig)

    def side_by_side(marked, both):
        with attached(perfd, marked.pid), attached(perfd, both.pid, http=True):
            (marked_served, marked_ns), (served, used_ns) = run_wrk(marked, both)
            counts = [windows(perfd, server.pid).counts() for server in (marked, both)]
        assert counts == [{"request": marked_served}, {"request": served, "GET /": served}], \
            f"{counts} for {marked_served} and {served} requests"
        return marked_ns / marked_served, used_ns / served

    def both_ways():
        return [*map(statistics.geometric_mean,
                     zip(side_by_side(*servers), side_by_side(*reversed(servers))))]

    for name, amount, target in ("500 µs request", lists, ("≤", 2)), ("empty request", 0, None):
        for server in servers:
            server.ask("lists", amount)
        marked, both = zip(*(both_ways() for _ in range(rig.rounds)))
        yield Line(f"{name}, markers alone", marked)
        yield Line(f"{name}, with --http", both, baseline=marked, ratio=percent_more, target=target)


def bystander_socket(rig):
    """
    CPU time per round trip of an untraced TCP ping-pong, while another process has --http

    As in the bystander case, but over loopback. A process that sleeps is traced throughout, and a
    second one is attached with and without --http in turns. A sample is the median of 5 batches,
    and a round that of 3 turns. Without --http, perfd must hold no more hooks than it did before.
    """
    perfd, program = rig.perfd(), c_program("markers.c")
    pair = rig.launch(c_program("pingpong.c", "-DOVER_TCP"))
    steady, other = rig.launch(program), rig.launch(program)
    links = {False: [], True: []}

    def sample(http):
        with attached(perfd, other.pid, http=http):
            trip_ns = median_of(5, lambda: pair.ask("pass", TRIPS)["cpu_ns"] / TRIPS)
            links[http].append(tracepoint_links(perfd.pid))
        return trip_ns

    def turns():
        return [*map(statistics.median, zip(*((sample(False), sample(True)) for _ in range(3))))]

    with attached(perfd, steady.pid):
        before = tracepoint_links(perfd.pid)
        without, with_http = zip(*(turns() for _ in range(rig.rounds)))
    assert min(links[True]) > before, "the hooks of --http do not show in /proc"
    yield Line("traced without --http", without)
    yield Line("traced with --http", with_http, baseline=without, ratio=percent_more,
               target=("≤", 3))
    yield Line("socket hooks left without --http", [max(links[False]) - before], count,
               target=("=", 0))
