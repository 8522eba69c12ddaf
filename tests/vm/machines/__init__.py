"""QEMU guests made of Debian's packages and this build. docs/counters.md describes them."""

from harness import BUILD

WORK = BUILD / "vm"
