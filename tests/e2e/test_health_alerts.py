"""The alerts on health under promtool: each fires for its fault, and never for a look-alike."""

import json
import math
import re

import pytest

from test_metrics import MONITORING, WALL, promtool, tools  # noqa: F401

pytestmark = pytest.mark.tools
MIB = 2**20
RULES = MONITORING / "perfd-alerts.yml"


def series(name, service, shape, minutes, **labels):
    """`shape` gives the value at each minute, or None where there is no sample."""
    values = [shape(minute) for minute in range(minutes + 1)]
    words = [f"{value:.0f}" if value is not None else "_" if before is None else "stale"
             for before, value in zip([None, *values], values)]
    more = "".join(f',{key}="{text}"' for key, text in labels.items())
    return {"series": f'{name}{{service="{service}",instance="host"{more}}}',
            "values": " ".join(words)}


@pytest.fixture
def check(tools, tmp_path):  # noqa: F811
    """Checks that just the services in `by` ever fire, and each has by that minute."""
    def run(alert, inputs, minutes, by):
        def fired(minute, selector, services):
            return {"expr": f'count by (service) (count_over_time(ALERTS{{alertname="{alert}",'
                            f'alertstate="firing"{selector}}}[{minute}m])) > bool 0',
                    "eval_time": f"{minute}m",
                    "exp_samples": [{"labels": f'{{service="{name}"}}', "value": 1}
                                    for name in services]}

        rule = re.search(rf"      - alert: {alert}\n(.+\n)+", RULES.read_text())[0]
        assert "`perfctl dump --pid N`" in rule
        (tmp_path / "rule.yml").write_text(f"groups:\n  - name: perfd\n    rules:\n{rule}")
        (tmp_path / "test.yml").write_text(json.dumps({
            "rule_files": [str(tmp_path / "rule.yml")],
            "tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": [
                fired(minutes, "", by),
                *(fired(minute, f',service="{name}"', [name]) for name, minute in by.items())]}]}))
        assert "SUCCESS" in promtool(tools, "test", "rules", tmp_path / "test.yml")

    return run


def test_a_stuck_window_is_told_from_long_polls_and_streams(check):
    def hangs(minute):
        return (minute - 10) * 60 if minute > 10 else None

    inputs = []
    for service, age, usual_s in (("hung", hangs, 0.01), ("never_closed", hangs, None),
                                  ("hung_poll", hangs, 120),
                                  ("polls", lambda minute: 110, 120),
                                  ("stream", lambda minute: minute * 60, 5000),
                                  ("slow_once", lambda minute: 90 if minute == 20 else None, 0.01)):
        inputs.append(series("perfd_oldest_open_window_seconds", service, age, 90, tag="GET /"))
        inputs += [series(f"{WALL}_bucket", service,
                          lambda minute: 50 * (usual_s <= float(bound)), 90, tag="GET /", le=bound)
                   for bound in ("0.01", "100", "125", "1000", "+Inf") if usual_s]
    check("PerfdWindowStuck", inputs, 90, {"hung": 14, "never_closed": 14, "hung_poll": 19})


def restarted(*runs):
    """Each run is its first minute, the level that it warms up to, and how long that takes."""
    def level(minute):
        start, top, warming = [run for run in runs if run[0] <= minute][-1]
        return top * min(1, (minute - start + 1) / warming)

    return level


def test_a_growing_heap_is_told_from_a_sawtooth_a_warm_up_and_restarts(check):
    shapes = {
        "leak": lambda minute: 200 + minute,
        "leak_under_sawtooth": lambda minute: 200 + minute + minute % 20 * 10,
        "leak_seen_at_doublings": lambda minute: 2 ** int(math.log2(minute + 1)),
        "sawtooth": lambda minute: 200 + minute % 20 * 30,
        "cache_flushed_every_3h": lambda minute: 200 + minute % 180 * 3,
        "warm_up": restarted((0, 900, 50)),
        "slowing_warm_up": lambda minute: 10 + 900 * (1 - math.exp(-minute / 20)),
        "restart": restarted((0, 500, 1), (300, 500, 30)),
        "two_larger_builds": restarted((0, 300, 1), (200, 400, 10), (380, 600, 10)),
        "one_step": lambda minute: 200 if minute < 300 else 800,
        "tiny": lambda minute: 1 + minute / 30}
    check("PerfdHeapGrowing",
          [series("perfd_heap_live_bytes", name, lambda minute: shape(minute) * MIB, 720)
           for name, shape in shapes.items()], 720,
          {"leak": 240, "leak_under_sawtooth": 270, "leak_seen_at_doublings": 240})


def test_leaking_threads_are_told_from_bursts_a_pool_and_more_load(check):
    def rising(minute):
        return 100 + 5 * minute

    shapes = {"leak": rising, "leak_without_windows": rising, "more_load": rising,
              "leak_under_bursts": lambda minute: rising(minute) + minute % 10 * 200,
              "bursts": lambda minute: 100 + minute % 10 * 200,
              "pool_fills": restarted((0, 2000, 25)),
              "restart": restarted((0, 2000, 1), (150, 2000, 20)),
              "two_larger_pools": restarted((0, 300, 1), (100, 500, 5), (180, 900, 5)),
              "few": lambda minute: 10 + minute / 10}
    inputs = [series("perfd_live_threads", name, shape, 300) for name, shape in shapes.items()]
    inputs += [series(f"{WALL}_count", "leak", lambda minute: 600 * minute, 300, tag="job"),
               series(f"{WALL}_count", "more_load", lambda minute: sum(map(rising, range(minute))),
                      300, tag="job")]
    check("PerfdThreadsLeaking", inputs, 300,
          {"leak": 120, "leak_without_windows": 120, "leak_under_bursts": 120})


def test_long_pauses_are_told_from_many_short_ones_and_a_stray_one(check):
    inputs = []
    for service, short, long in (
            ("long", lambda minute: minute, lambda minute: max(minute - 20, 0) // 3),
            ("many_short", lambda minute: 6000 * minute, lambda minute: 0),
            ("two_at_the_start", lambda minute: minute, lambda minute: min(minute // 2, 2)),
            ("perfd_restarts", lambda minute: minute % 30, lambda minute: minute < 30)):
        inputs += [series("perfd_gc_pause_seconds_bucket", service, short, 60, collection="major",
                          le="0.5"),
                   series("perfd_gc_pause_seconds_count", service,
                          lambda minute: short(minute) + long(minute), 60, collection="major")]
    check("PerfdPausesLong", inputs, 60, {"long": 35})
