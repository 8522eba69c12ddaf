"""perfctl causal on windows that no marker makes."""

import pytest

from harness import causal
from harness.build import build_c
from harness.daemon import either_kind_of_uprobe

pytestmark = pytest.mark.long


class Watch:
    """A causal profile with no experiment, which shows what is counted."""

    def __init__(self, connection, workload, progress, **options):
        self.connection, self.workload = connection, workload
        self.span = connection.call("Measure", pid=workload.pid, options=options)["span"]
        connection.call("Causal", span=self.span, progress=progress)

    def tags(self):
        reply = self.connection.call("Candidates", span=self.span)
        return {tag["tag"]: tag for tag in reply["tags"]}

    def gain(self, *command):
        """What each tag's counts gain from a command, once its sites are known."""
        self.workload.ask(*command)
        before = self.tags()
        self.workload.ask(*command)
        return {name: {key: tag[key] - before[name][key]
                       for key in ("completions", "unpaired", "ticks")}
                for name, tag in self.tags().items()}


@either_kind_of_uprobe
def test_calls_are_followed_through_tail_calls_recursion_and_longjmp(perfd, launch):
    workload = launch(build_c("calls.c", "-O2"))
    with perfd.connect() as connection:
        watch = Watch(connection, workload, "work",
                      functions=["work", "tail_near", "recurse", "loops", "jumper", "signalled"])
        timed = watch.gain("timed", 20, 2000)
        assert timed["work"]["completions"] == timed["tail_near"]["completions"] == 20
        assert timed["tail_near"]["ticks"] >= timed["work"]["ticks"] > 20

        shapes = watch.gain("shapes", 10)
        assert (shapes["recurse"]["completions"], shapes["loops"]["completions"]) == (50, 10)
        assert watch.gain("signals", 5)["signalled"]["completions"] == 10
        assert not any(tag["unpaired"] for tag in watch.tags().values())

        escapes = watch.gain("escapes", 10)["jumper"]
        assert (escapes["completions"], escapes["unpaired"]) == (20, 10)
        after = watch.gain("timed", 20, 2000)
        assert {name for name, tag in after.items() if tag["ticks"]} == {"work", "tail_near"}


def test_usdt_pairs_are_followed(perfd, launch):
    workload = launch(build_c("probes.c"))
    with perfd.connect() as connection:
        watch = Watch(connection, workload, "shop:order",
                      usdt=["shop:order__start,shop:order__done"])
        nested = watch.gain("orders", 10, 2, 0, 2000)["shop:order"]
        assert (nested["completions"], nested["unpaired"]) == (20, 0) and nested["ticks"] > 20
        failing = watch.gain("orders", 10, 1, 1, 0)["shop:order"]
        assert (failing["completions"], failing["unpaired"]) == (0, 10)


def test_the_functions_of_an_attach_serve_too(perfctl, launch):
    workload = launch(build_c("causal.c", "-DWITHOUT_MARKERS"))
    workload.ask("start", "barrier", 300, 200)
    perfctl.attach(workload.pid, *causal.FUNCTIONS)
    ranking = perfctl.json("causal", "--pid", workload.pid, "--latency", "first_part", "--duration",
                           1)
    assert {"first_part", "second_part"} <= {*causal.curves(ranking), *ranking["unavailable"]}
    assert workload.ask("time", 0)["surprises"] == 0


def test_a_route_is_the_progress_but_no_candidate_and_has_no_latency(perfctl, launch):
    workload = causal.start(launch(build_c("causal.c")), "web")
    route = "GET /items/:id"
    ranking = perfctl.json(*causal.arguments(workload, "--http", tag=route, duration=1))
    assert "no candidate" in ranking["unavailable"][route]
    assert "serve" in {*causal.curves(ranking), *ranking["unavailable"]}
    refused = perfctl("causal", "--pid", workload.pid, "--http", "--latency", route, "--duration",
                      5, status=1)
    assert "is a request" in refused.stderr
