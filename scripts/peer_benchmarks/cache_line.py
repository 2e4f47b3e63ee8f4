"""Paced message latency against the hardware's floor: one cache line from core to core."""

from collections.abc import Iterator
from functools import partial

from peer_benchmarks.contest import Contest
from peer_benchmarks.workbench import Workbench, cpu_list
from vmtune.measure.benchmarks.case import Case


def contests(workbench: Workbench) -> Iterator[Contest]:
    case = workbench.case("pubsub:size=64,rate=1M,time=300ms")
    floor = workbench.case(f"c2c:cpus={cpu_list(case.cpus)},time=300ms")
    yield Contest(
        name="Median latency, 64 bytes, less a clock read",
        unit="ns",
        ours=partial(_latency, workbench, case),
        rivals={"a cache line, by compare-and-swap": partial(workbench.figure, floor, "mean")},
        target=1.5,
        lower_is_better=True,
    )


def _latency(workbench: Workbench, case: Case) -> float:
    metrics = workbench.measure(case)
    return metrics["p50"] - metrics["clock_read"]
