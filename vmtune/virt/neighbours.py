"""Other running guests, and the CPUs that they have pinned."""

import os
from collections.abc import Iterator
from contextlib import suppress

from vmtune.virt.connection import Connection
from vmtune.virt.model import PinnedGuest
from vmtune.virt.processes import PROC, VCPU_THREAD, Qemu, qemu_processes, stat_fields
from vmtune.virt.sources import domains_of


def pinned_guests(connection: Connection, usable: frozenset[int]) -> list[PinnedGuest]:
    """The connection's domains and, on this machine, every QEMU in /proc, whoever started it."""
    pins = {domain.name: domain.vcpu_cpus for domain in domains_of(connection, running_only=True, live=True)}
    if not connection.remote:
        for qemu in qemu_processes():
            confined = (cpus for cpus in _vcpu_affinities(qemu) if not cpus >= usable)
            pins[qemu.name] = pins.get(qemu.name, frozenset()).union(*confined)
    return [PinnedGuest(name, cpus) for name, cpus in sorted(pins.items()) if cpus]


def _vcpu_affinities(qemu: Qemu) -> Iterator[frozenset[int]]:
    with suppress(OSError):  # the guest may end meanwhile
        for task in (PROC / f"{qemu.pid}/task").iterdir():
            with suppress(OSError):
                if VCPU_THREAD.fullmatch(stat_fields(task)[2]):
                    yield frozenset(os.sched_getaffinity(int(task.name)))
