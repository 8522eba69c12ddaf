"""Headless Chromium, for the pages that perfctl writes."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from . import TIMEOUT

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


def program(name):
    path = shutil.which(name)
    assert path, f"{name} is not on PATH; `packaging/install-deps tools` installs it"
    return path


@contextmanager
def open_page(path, scripts=True, size=(1280, 900)):
    """Yields a Selenium driver that shows the file. Fails if the console got an error."""
    # Imported here, so that the tests that need no browser are collected without Selenium.
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    with tempfile.TemporaryDirectory(prefix="chromium-", ignore_cleanup_errors=True) as home:
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        for flag in [*FLAGS, f"--user-data-dir={home}", "--window-size={},{}".format(*size)]:
            options.add_argument(flag)
        if os.geteuid() == 0:  # Chromium refuses to start its sandbox as root
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        options.ignore_local_proxy_environment_variables()
        with webdriver.Chrome(service=Service(program("chromedriver")), options=options) as driver:
            driver.set_page_load_timeout(TIMEOUT)
            driver.set_script_timeout(TIMEOUT)
            driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
            driver.get(Path(path).resolve().as_uri())
            yield driver
            errors = [entry for entry in driver.get_log("browser") if entry["level"] == "SEVERE"]
            assert not errors, f"errors in the console: {errors}"
