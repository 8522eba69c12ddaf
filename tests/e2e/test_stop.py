"""Stopping perfd while a crowd of processes runs one executable."""

import concurrent.futures
import time

import pytest

from harness.host import files_with_changed_code

pytestmark = pytest.mark.service

CROWD = 130  # enough for a cover: see daemon/session/cover.h


@pytest.mark.parametrize("outsiders", [0, 1])
def test_a_crowd_is_left_whole_and_an_outsider_untouched(start_perfd, launch, stage, outsiders):
    perfd, program = start_perfd(), stage.put("crowded")
    everyone = [launch(program) for _ in range(outsiders + CROWD)]
    for workload in everyone[outsiders:]:
        perfd.call("Attach", pid=workload.pid)
    assert files_with_changed_code(everyone[-1].pid) == {str(program)}

    def stopping():
        for outsider in everyone[:outsiders]:
            assert not files_with_changed_code(outsider.pid)
        return not stopped.done()

    with concurrent.futures.ThreadPoolExecutor() as pool:
        stopped = pool.submit(perfd.stop)
        while stopping():
            time.sleep(0.005)
    stopped.result()
    assert ("stopping may be slow" in perfd.log()) == bool(outsiders)
    assert not list(perfd.socket.parent.glob("*.probes.*"))
    for workload in everyone:
        assert not files_with_changed_code(workload.pid)
        assert workload.ask("windows", "after", 1)["cpu_ns"] > 0
