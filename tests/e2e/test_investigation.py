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
    shutil.copy(ROOT / "docs/demo/Shop.hs", tmp_path)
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
    said = {}
    for command, text in zip(commands, re.split(r"^\$ \d+\n", output, flags=re.M)[1:]):
        said.setdefault(" ".join(command.split()[:2]), text)

    checkouts, catalogues = (
        int(re.search(rf"^{tag} +([\d,]+)", said["perfctl windows"], re.M)[1].replace(",", ""))
        for tag in ("checkout", "catalogue"))
    assert abs(checkouts - 100 * catalogues) <= 100
    assert "inside: catalogue" in said["perfctl slow"]
    total = re.search(r"^Main\.isListed +\S+ +\S+ +\S+ +([\d.]+)%", said["perfctl profile"], re.M)
    assert float(total[1]) > 80
    assert re.search(r"^checkout +cpu .* better$", said["perfctl diff"], re.M)
