"""Fixtures of the end-to-end tests. docs/testing.md describes them and the options."""

import contextlib
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("harness")

from harness.build import Ghc  # noqa: E402
from harness.daemon import Daemon, Perfctl  # noqa: E402
from harness.history import clock, deploy, keeper, state  # noqa: E402, F401
from harness.isolation import PidNamespace, Stage  # noqa: E402
from harness.sharing import SharedDaemon  # noqa: E402
from harness.workload import Workload  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--ghc", default="debian", metavar="LIST",
                     help="compilers, comma-separated: debian, or a version under $GHC_ROOT")
    parser.addoption("--repeat", type=int, default=1, metavar="N", help="run each test N times")
    parser.addoption("--rounds", type=int, default=50, metavar="N",
                     help="attaches in the tests for leaks")
    parser.addoption("--share-perfd", action="store_true",
                     help="also tests that ask for the default `perfd` share one")
    parser.addoption("--build-only", action="store_true",
                     help="fill the workload cache: each test stops at its first launch")


def pytest_sessionstart(session):
    options = session.config.option
    if os.geteuid() != 0 and not (options.build_only or options.collectonly):
        raise pytest.UsageError("the end-to-end tests load BPF programs: run them as root")


def pytest_generate_tests(metafunc):
    options = metafunc.config.option
    if "ghc" in metafunc.fixturenames:
        metafunc.parametrize("ghc", [Ghc(name) for name in options.ghc.split(",")], ids=repr)
    if options.repeat > 1:
        metafunc.fixturenames.append("repetition")
        metafunc.parametrize("repetition", range(options.repeat))


@contextlib.contextmanager
def socket_directory():
    """Not tmp_path, whose names can outgrow a socket address."""
    with tempfile.TemporaryDirectory(prefix="perfd-") as directory:
        yield Path(directory)


@pytest.fixture
def stage():
    with socket_directory() as directory:
        yield Stage(directory)


@pytest.fixture
def pid_namespace():
    """Name it before `start_perfd` and `launch`, so that it outlasts their processes."""
    with contextlib.closing(PidNamespace()) as namespace:
        yield namespace


@pytest.fixture
def start_perfd(request):
    """start_perfd(*arguments, config="", env={}) gives a ready Daemon, which must end cleanly."""
    with contextlib.ExitStack() as stack:
        def start(*arguments, **options):
            if request.config.option.build_only:
                return SimpleNamespace(perfctl=None)
            daemon = Daemon(stack.enter_context(socket_directory()), *arguments, **options)
            stack.callback(lambda: print(f"perfd's log:\n{daemon.log()}"))
            stack.callback(daemon.stop)
            stack.callback(daemon.perfctl.close)
            daemon.wait_ready()
            return daemon

        yield start


@pytest.fixture(scope="session")
def _shared_daemon():
    with socket_directory() as directory, contextlib.closing(SharedDaemon(directory)) as shared:
        directory.chmod(0o755)
        yield shared


@pytest.fixture
def _shared_perfd(request, _shared_daemon):
    if request.config.option.build_only:
        yield SimpleNamespace(perfctl=None)
        return
    with _shared_daemon.lend() as daemon:
        yield daemon


@pytest.fixture
def perfd(request, start_perfd):
    """A Daemon with the default configuration. An indirect parameter is its environment."""
    env = getattr(request, "param", {})
    if request.config.option.share_perfd and not env:
        return request.getfixturevalue("_shared_perfd")
    return start_perfd(env=env)


@pytest.fixture
def perfctl(request):
    """A Perfctl that talks to `perfd` if the test has that, and otherwise to a shared one."""
    own = "perfd" in request.fixturenames
    return request.getfixturevalue("perfd" if own else "_shared_perfd").perfctl


@pytest.fixture
def lone_perfctl():
    """A Perfctl on whose socket no daemon listens."""
    with socket_directory() as directory:
        with contextlib.closing(Perfctl(directory / "absent.sock")) as runner:
            yield runner


@pytest.fixture
def launch(request):
    """launch(program, *arguments, env={}) gives a Workload that has said "ready"."""
    with contextlib.ExitStack() as stack:
        def start(*command, **options):
            if request.config.option.build_only:
                pytest.skip("built only")
            workload = Workload(command, **options)
            stack.callback(workload.kill)
            workload.wait_ready()
            return workload

        yield start


@pytest.fixture
def traced(perfctl, launch):
    """As `launch`, and then attaches, with the arguments in attach=[...]."""
    def start(*command, attach=(), **options):
        workload = launch(*command, **options)
        perfctl.attach(workload.pid, *attach)
        return workload

    return start


@pytest.fixture(params=[False, True], ids=["symbols", "stripped"])
def strip(request):
    return request.param


@pytest.fixture
def haskell(ghc, strip):
    """
    haskell(source, *flags, rts="") gives the command line of a workload whose markers work. Its
    nursery and time slice are small, so that short work is collected and preempted many times.
    """
    def command(source, *flags, rts=""):
        return [ghc.build(source, *flags, strip=strip), *ghc.event_flags,
                "+RTS", "-T", "-A128k", "-C0.005", "-I0", *rts.split(), "-RTS"]

    return command
