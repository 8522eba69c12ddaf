"""The commands of docs/investigation.md and docs/memory.md, and the conclusions drawn from them."""

import contextlib
import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, ROOT, TIMEOUT


def follow(page, demo, perfd, tmp_path):
    """Runs a page's commands in one shell, and returns each with its output."""
    commands = re.findall(r"^\$ (.*)", (ROOT / "docs" / page).read_text(), re.M)
    shutil.copy(ROOT / "docs/demo" / demo, tmp_path)
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "PERFD_SOCKET": str(perfd.socket)}
    lines = "".join(f"echo '$ {number}'\n{line}\n" for number, line in enumerate(commands))

    # Not a pipe, which the service would keep open after a command has failed.
    log = tmp_path / "output"
    with log.open("w") as file, subprocess.Popen(
            ["bash", "-ec", lines], cwd=tmp_path, env=env, stdout=file, stderr=subprocess.STDOUT,
            start_new_session=True) as script:
        try:
            script.wait(timeout=5 * TIMEOUT)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGKILL)
    output = log.read_text()
    print(output)
    assert script.returncode == 0
    return zip(commands, re.split(r"^\$ \d+\n", output, flags=re.M)[1:])


@pytest.mark.tools
def test_the_investigation_of_the_manual(perfd, tmp_path):
    said = [text for command, text in follow("investigation.md", "Service.hs", perfd, tmp_path)
            if re.search(r"(^|& )perfctl (windows|slow|profile|diff) (?!.*--json)", command)]
    costs, product, checkout, profile, diff, overload = said

    assert re.search(r"^GET /.*", costs, re.M)[0].startswith("GET /search")
    assert re.search(r"^GET /search .* 10\.\dMiB", costs, re.M)
    for route, cause in ("product", "forks"), ("poll", "delay"), ("checkout", "I/O"):
        assert re.search(rf"^GET /{route} .*%  {cause}", costs, re.M)
    assert re.search(r"awaited thread.*blocked in STM", " ".join(product.split()))
    assert "on TCP 127.0.0.1:" in checkout and "woken by thread" in checkout
    total = re.search(r"^Main\.addIfNew +\S+ +\S+ +\S+ +([\d.]+)%", profile, re.M)
    assert float(total[1]) > 60
    for metric in "cpu_with_forks", "alloc_with_forks":
        assert re.search(rf" {metric} .* better$", diff, re.M)
    assert "The process is overloaded" in overload


@pytest.mark.long
def test_the_space_leak_of_the_manual(perfd, tmp_path):
    said = [text for command, text in follow("memory.md", "Leak.hs", perfd, tmp_path)
            if re.match(r"perfctl (heap|profile|diff) ", command)]
    census, series, holders, profile, diff = said

    assert re.search(r"^kind .*\nMain\.countBytes +thunk ", census, re.M)
    assert re.search(r"^kind .*\nMain\.countBytes +thunk +\+", series, re.M)
    assert re.search(r"^Main\.Session +constructor +\+", series, re.M)
    assert re.search(r"Main\.main\s+-> MutVar#\s+-> Data\.Map\S+Bin .*\s+-> Main\.Session", holders)
    assert float(re.search(r"^Main\.logIn +\S+ +\S+ +\S+ +>?([\d.]+)%", profile, re.M)[1]) > 25
    assert "<polygon" in (tmp_path / "series.html").read_text()
    assert "Main.countBytes" in (tmp_path / "series.ps").read_text()
    assert re.search(r"^Main\.countBytes +thunk +-\S+ +\S+ +0 +0$", diff, re.M)
    assert re.search(r"^Main\.Session +constructor +-", diff, re.M)
