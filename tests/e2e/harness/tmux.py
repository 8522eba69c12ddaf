"""A shell in a tmux server of the test's own, and what its screen shows."""

import shlex
import shutil
import subprocess

from . import TIMEOUT, wait_until


class Tmux:
    def __init__(self, directory, env):
        assert shutil.which("tmux"), "tmux is not installed; `make test-tools` installs it"
        self._command = ["tmux", "-u", "-f", "/dev/null", "-S", str(directory / "tmux.sock")]
        self("new-session", "-d", "-x", 100, "-y", 20, "env", "-u", "NO_COLOR", "PS1=$ ",
             "HISTFILE=", *(f"{name}={value}" for name, value in env.items()),
             "bash", "--norc", "--noprofile", "--noediting")
        self.wait_for("$")

    def __call__(self, *arguments):
        return subprocess.run([*self._command, *map(str, arguments)], check=True, text=True,
                              stdout=subprocess.PIPE, timeout=TIMEOUT).stdout

    def press(self, *keys):
        self("send-keys", *keys)

    def run(self, *words):
        self.press(shlex.join(map(str, words)), "Enter")

    def resize(self, columns, lines):
        self("resize-window", "-x", columns, "-y", lines)

    def ask(self, variable):
        return self("display-message", "-p", f"#{{{variable}}}").strip()

    def screen(self, *options):
        return self("capture-pane", "-p", *options)

    def wait_for(self, *texts, without=()):
        """Returns the lines of a screen that has all of `texts`, and nothing of `without`."""
        seen = ""

        def shown():
            nonlocal seen
            seen = self.screen()
            return all(t in seen for t in texts) and not any(t in seen for t in without)

        try:
            wait_until(shown, f"{texts} without {without}")
        finally:
            print(seen.rstrip(), end="\n----\n")
        return seen.splitlines()

    def close(self):
        self("kill-server")
