"""
A pytest plugin for the guests, where emulation makes loading BPF take seconds: tests that ask for
the default `perfd` share one, which is emptied after each and replaced if a test has ended it.
"""

import contextlib
import tempfile
from pathlib import Path

import pytest

_daemons = []


def _running():
    # The tests' directory is on the path only once their conftest.py is loaded.
    from harness.daemon import Daemon

    if not _daemons or _daemons[-1].process.poll() is not None:
        _daemons.append(Daemon(Path(tempfile.mkdtemp(prefix="perfd-"))))
        _daemons[-1].wait_ready()
    return _daemons[-1]


def _empty(daemon):
    from harness.varlink import VarlinkError

    daemon.perfctl.close()
    print(f"perfd's log:\n{daemon.log()}")
    if daemon.process.poll() is not None:
        return daemon.stop()  # fails unless the test ended it
    for process in daemon.call("Status")["processes"]:
        with contextlib.suppress(VarlinkError):  # one that only a span held
            daemon.call("Detach", pid=process["pid"])


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef, request):
    if fixturedef.argname != "perfd" or getattr(request, "param", None):
        return None
    daemon = _running()
    request.addfinalizer(lambda: _empty(daemon))
    fixturedef.cached_result = (daemon, fixturedef.cache_key(request), None)
    return daemon


def pytest_sessionfinish():
    for daemon in _daemons:
        daemon.kill()
