"""Message rate against Boost.Lockfree's spsc_queue, between two threads on the same CPUs."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from peer_benchmarks.contest import Contest
from peer_benchmarks.message_peers import MILLIONS, PAUSES, build, name_of, our_best, rate
from peer_benchmarks.workbench import Workbench

TARGETS = {64: 8.0, 1500: 2.5}
QUEUE_KIB = (1024, 4096, 131072)
"""The largest overflows the caches, which is fastest between two L3s."""
BATCH_BYTES = 32 * 1024
"""As in our log."""


def contests(workbench: Workbench) -> Iterator[Contest]:
    """Tuned, Boost's queue is many times as fast as in plain use, so both are shown."""
    for size, target in TARGETS.items():
        case = our_best(workbench, size)
        run = partial(rate, workbench, build(workbench, "boost", size), case.cpus)
        plain = {"Boost spsc_queue, 1024 KiB, one push or pop per message": partial(run, 2**20, 0, 1, 0)}
        tuned = {
            f"Boost spsc_queue, {kib} KiB, pushing {batch}, consume_all, pauses={pauses}": partial(
                run, kib * 1024, pauses, batch, 1
            )
            for kib, pauses, batch in product(QUEUE_KIB, PAUSES[1:], (1, BATCH_BYTES // size))
        }
        for use, rivals in (("tuned", tuned), ("in plain use", plain)):
            yield Contest(
                name=f"{name_of(case)}, peer {use}",
                unit="M/s",
                ours=partial(workbench.figure, case, "rate", MILLIONS),
                rivals=rivals,
                target=target,
            )
