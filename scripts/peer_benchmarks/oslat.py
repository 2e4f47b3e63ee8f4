"""The jitter loop's resolution against oslat's: the time that one undisturbed turn takes."""

import re
from collections.abc import Iterator
from functools import partial

from peer_benchmarks.contest import Contest
from peer_benchmarks.workbench import Workbench, number_in

SECONDS = 1


def contests(workbench: Workbench) -> Iterator[Contest]:
    cpu = workbench.machine.cpus[-1]
    yield Contest(
        name="One turn of the jitter loop",
        unit="ns",
        ours=partial(workbench.figure, workbench.case(f"jitter:cpus={cpu},time={SECONDS}"), "resolution"),
        rivals={"oslat": partial(_turn_ns, workbench, cpu)},
        target=1.0,
        lower_is_better=True,
    )


def _turn_ns(workbench: Workbench, cpu: int) -> float:
    """oslat counts every turn in a bucket. Interrupted turns are taken out, at their buckets' upper bounds."""
    text = workbench.run("oslat", "-c", cpu, "-C", workbench.machine.cpus[0], "-D", SECONDS, "-b", 1024)
    (_, quiet_turns), *interrupted = re.findall(r"(\d+) \(us\):\s+(\d+)", text)
    stolen_ns = sum(1000 * int(microseconds) * int(turns) for microseconds, turns in interrupted)
    return (number_in(r"Duration:\s+([\d.]+)", text) * 1e9 - stolen_ns) / int(quiet_turns)
