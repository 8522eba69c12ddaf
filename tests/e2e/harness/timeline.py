"""A file of `perfctl trace`, read as Perfetto reads it."""

import collections
import gzip
import json
from decimal import Decimal
from types import SimpleNamespace


class Timeline:
    """Fails unless every track has a name, and its slices nest and are of one thread if they do."""

    def __init__(self, path):
        data = path.read_bytes()
        whole = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data,
                           parse_float=Decimal)
        events = whole["traceEvents"]
        self.about = whole["otherData"]
        self.processes = {e["pid"]: e["args"]["name"] for e in events
                          if e["ph"] == "M" and e["name"] == "process_name"}
        names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events
                 if e["ph"] == "M" and e["name"] == "thread_name"}
        assert len({tid for _, tid in names}) == len(names), "two processes share a tid"
        self.slices = sorted((SimpleNamespace(
            name=e["name"], category=e["cat"], pid=e["pid"], tid=e["tid"], args=e.get("args", {}),
            track=names[e["pid"], e["tid"]], start=int(e["ts"] * 1000),
            end=int((e["ts"] + (e["dur"] if e["ph"] == "X" else 0)) * 1000), parent=None)
            for e in events if e["ph"] in "Xi"), key=lambda s: (s.start, -s.end))
        starts = {(s.tid, s.start): s for s in self.slices}
        tails, heads = ({e["id"]: starts[e["tid"], int(e["ts"] * 1000) - 1] for e in events
                         if e["ph"] == phase} for phase in "sf")
        assert tails.keys() == heads.keys()
        self.links = [(tails[key], heads[key]) for key in tails]
        stacks = collections.defaultdict(list)
        for each in self.slices:
            stack = stacks[each.tid]
            while stack and stack[-1].end <= each.start:
                stack.pop()
            if stack:
                each.parent = stack[-1]
                assert each.end <= each.parent.end, f"{each} overlaps in part"
                assert each.args["thread"] == each.parent.args["thread"]
            stack.append(each)

    def of(self, category, name=None):
        return [s for s in self.slices if s.category == category and name in (None, s.name)]

    def windows(self, tag=None):
        return self.of("window", tag)

    def gaps(self, reason):
        return [s for s in self.of("gap") if s.args["reason"] == reason]
