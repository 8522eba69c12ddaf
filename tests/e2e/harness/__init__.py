"""What the end-to-end tests share. docs/testing.md describes it."""

import os
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("BUILD", "build")
PERFD = ROOT / os.environ.get("PERFD", BUILD / "perfd")
TEST_PERFD = BUILD / "test/perfd"
PERFCTL = BUILD / "perfctl"

# Seconds after which something counts as hung. No test passes or fails on speed.
TIMEOUT = float(os.environ.get("TEST_TIMEOUT", 60))

MS = 1_000_000


def wait_until(condition, what):
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return result
