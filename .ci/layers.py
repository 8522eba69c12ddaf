"""
Fails if a file includes or calls one in a higher layer, or if files do so in a cycle.

usage: layers.py OBJECT_DIRECTORY

A module is a source file together with the header of the same name. Calls are read from the
compiled objects, so they show also where several files share one header.
"""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down. The first entry of each list stands for the program's main file.
LAYERS = {
    "daemon": ["daemon", "daemon/api", "daemon/rules", "daemon/observe", "daemon/session",
               "daemon/runtime", "daemon/binary", "daemon/kernel", "daemon/history", "daemon/model",
               "daemon/lib"],
    "client": ["client", "client/commands", "client/query",
               "client/census", "client/dump", "client/launch", "client/top", "client/causal",
               "client/timeline", "client/sampling", "client/profile", "client/heap",
               "client/stacks",
               "client/cli", "client/link", "client/html", "client/export", "client/compare",
               "client/render", "client/saved", "client/report", "client/support", "daemon/lib"],
}

Use = tuple[Path, Path, str]


def sources() -> list[Path]:
    return sorted(file for top in ("bpf", *LAYERS) for file in Path(top).rglob("*.[ch]")
                  if "bindings" not in file.parts)


def includes() -> Iterator[Use]:
    for file in sources():
        for name in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
            for directory in (file.parent, Path(file.parts[0]), Path("daemon")):
                if (directory / name).exists():
                    yield file, directory / name, f"includes {name}"
                    break


def calls(objects: Path, program: str) -> Iterator[Use]:
    files = {str(objects / file.with_suffix(".o")): file for file in sources()
             if file.suffix == ".c" and (file.parts[0] == program or layer(file) == "daemon/lib")}
    listing = subprocess.run(["nm", "--extern-only", "--portability", "--print-file-name", *files],
                             check=True, capture_output=True, text=True).stdout
    symbols = re.findall(r"^(.*): (\S+) (\S)", listing, re.MULTILINE)
    homes = {name: files[path] for path, name, kind in symbols if kind != "U"}
    for path, name, kind in symbols:
        if kind == "U" and name in homes:
            yield files[path], homes[name], f"uses {name}"


def layer(file: Path) -> str:
    return "bpf" if file.parts[0] == "bpf" else "/".join(file.parent.parts[:2])


def goes_down(user: Path, used: Path) -> bool:
    order = LAYERS.get(user.parts[0], ["bpf"])
    return layer(user) in order and layer(used) in order[order.index(layer(user)):]


def cycles(uses: list[Use]) -> Iterator[str]:
    graph: dict[Path, dict[Path, str]] = {}
    for user, used, how in uses:
        if user.with_suffix("") != used.with_suffix(""):
            graph.setdefault(user.with_suffix(""), {})[used.with_suffix("")] = f"{user} {how}"
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            ring: list[Path] = error.args[1][::-1]
        yield "a cycle: " + "; ".join(graph[one][other] for one, other in zip(ring, ring[1:]))
        del graph[ring[0]][ring[1]]


def main() -> int:
    uses = [*includes(), *(use for top in LAYERS for use in calls(Path(sys.argv[1]), top))]
    faults = {f"{user} {how}, but {layer(used)} is not below {layer(user)}"
              for user, used, how in uses if not goes_down(user, used)}
    faults.update(cycles([use for use in uses if goes_down(*use[:2])]))
    for fault in sorted(faults):
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
