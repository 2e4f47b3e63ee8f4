"""Turns requests into the cases that a machine can run, and says why it cannot run the rest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from vmtune.common.units import format_size
from vmtune.measure.benchmarks.case import Case, Skipped, spec_text
from vmtune.measure.benchmarks.definition import Request
from vmtune.measure.benchmarks.machine import CannotRun, Machine

USABLE_MEMORY_SHARE = 0.8


@dataclass(frozen=True)
class Workload:
    cases: tuple[Case, ...]
    skipped: tuple[Skipped, ...]

    @property
    def seconds(self) -> float:
        """A rough estimate for one round on one side."""
        return sum(case.seconds for case in self.cases)

    @property
    def memory_kib(self) -> int:
        """What the hungriest case takes."""
        return max((case.memory_kib for case in self.cases), default=0)


def resolve(requests: Iterable[Request], machine: Machine) -> Workload:
    """Requests that come to the same case, as `threads=2` and `threads=all` may, run once."""
    outcomes: dict[str, Case | Skipped] = {}
    for request in requests:
        for outcome in _outcomes(request, machine):
            outcomes.setdefault(spec_text(outcome.bench, outcome.params), outcome)
    return Workload(
        tuple(outcome for outcome in outcomes.values() if isinstance(outcome, Case)),
        tuple(outcome for outcome in outcomes.values() if isinstance(outcome, Skipped)),
    )


def _outcomes(request: Request, machine: Machine) -> Iterator[Case | Skipped]:
    try:
        for outcome in request.benchmark.resolve(request, machine):
            yield _within_memory(outcome, machine) if isinstance(outcome, Case) else outcome
    except CannotRun as reason:
        yield Skipped(request.benchmark.name, request.params(), str(reason))


def _within_memory(case: Case, machine: Machine) -> Case | Skipped:
    limit = machine.memory_kib or int((machine.host.memory_kib or 0) * USABLE_MEMORY_SHARE)
    if limit and case.memory_kib > limit:
        reason = f"needs {format_size(case.memory_kib)} of memory, and may take {format_size(limit)}"
        return Skipped(case.bench, case.params, reason)
    return case
