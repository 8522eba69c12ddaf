"""Checks on tests/workloads/sockets.c, for this host and for guests."""

FAMILIES = ("ipv4", "ipv6", "unix")
WAYS = ("plain", "peek", "vector", "message", "bytes", "sendfile", "splice", "pipeline", "close",
        "shutdown")


def check_every_way(ask, windows, families=FAMILIES):
    """Each request is counted once, and its time is within the workload's own bounds."""
    truths = {f"POST /{way}": [ask(family, way) for family in families] for way in WAYS}
    report = windows()
    sums = {tag: {name: sum(truth[name] for truth in each) for name in each[0]}
            for tag, each in truths.items()}
    assert report.counts() == {tag: truth["requests"] for tag, truth in sums.items()}
    for tag, truth in sums.items():
        row = report.row(tag)
        assert truth["least_ns"] <= row.total("wall_ns") <= truth["most_ns"], tag
        assert row["statuses"] == {"200": truth["requests"]}
    assert not any(report["anomalies"].values()), report["anomalies"]
