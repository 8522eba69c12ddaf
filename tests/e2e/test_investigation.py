"""The commands of docs/investigation.md, and the conclusions that it draws from them."""

import contextlib
import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, ROOT, TIMEOUT


@pytest.mark.tools
def test_the_investigation_of_the_manual(perfd, tmp_path):
    commands = re.findall(r"^\$ (.*)", (ROOT / "docs/investigation.md").read_text(), re.M)
    shutil.copy(ROOT / "docs/demo/Service.hs", tmp_path)
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "PERFD_SOCKET": str(perfd.socket)}
    lines = "".join(f"echo '$ {number}'\n{line}\n" for number, line in enumerate(commands))

    with subprocess.Popen(["bash", "-ec", lines], cwd=tmp_path, env=env, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          start_new_session=True) as script:
        try:
            output, _ = script.communicate(timeout=5 * TIMEOUT)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGKILL)
    print(output)
    assert script.returncode == 0
    said = [text for command, text in zip(commands, re.split(r"^\$ \d+\n", output, flags=re.M)[1:])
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
