"""The QEMU processes on this machine, whoever started them, as /proc shows them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

PROC = Path("/proc")
VCPU_THREAD = re.compile(r"CPU (\d+)/(?:KVM|TCG)")


@dataclass(frozen=True)
class Qemu:
    pid: int
    argv: tuple[str, ...]

    def option(self, name: str) -> str | None:
        return next((value for key, value in zip(self.argv, self.argv[1:], strict=False) if key == name), None)

    @property
    def name(self) -> str:
        """In `-name guest=a,,b,debug-threads=on`, a doubled comma is part of the name."""
        found = re.match(r"(?:guest=)?((?:[^,]|,,)+)", self.option("-name") or "")
        return found[1].replace(",,", ",") if found else f"QEMU process {self.pid}"


def process_ids(proc: Path = PROC) -> list[int]:
    return sorted(int(name) for name in os.listdir(proc) if name.isdigit())


def qemu_processes(proc: Path = PROC) -> Iterator[Qemu]:
    for pid in process_ids(proc):
        with suppress(OSError):
            argv = tuple(os.fsdecode((proc / f"{pid}/cmdline").read_bytes()).split("\0"))
            if re.fullmatch(r"qemu-system-.*|qemu-kvm|kvm", os.path.basename(argv[0])):
                yield Qemu(pid, argv)


def stat_fields(folder: Path) -> list[str]:
    """A task's stat line, padded so that a field's index is its number in proc(5). The name is field 2."""
    head, _, tail = os.fsdecode((folder / "stat").read_bytes()).rpartition(") ")
    pid, _, name = head.partition(" (")
    return ["", pid, name, *tail.split()]
