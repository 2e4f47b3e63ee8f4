"""vmtune from Python. docs/api.md describes this surface, which later releases keep.

Nothing here prints or exits. Faults are raised as `VmtuneError`, and warnings go to the `vmtune` logger.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Literal

from vmtune.checks.finding import Finding, Findings, NotChecked
from vmtune.checks.lint.engine import lint_domains
from vmtune.common.spelling import suggest
from vmtune.domain.occupancy import occupancy_of
from vmtune.domain.reader import parse_domain
from vmtune.domain.view import Domain
from vmtune.domain.writer import render_domain
from vmtune.errors import DoesNotFit, EnvironmentFailure, InputError, RunFailure, VmtuneError
from vmtune.host.model import Host
from vmtune.measure import storage
from vmtune.measure.results import Results, Value
from vmtune.measure.verdicts import DEFAULT_TOLERANCE
from vmtune.plan import loading
from vmtune.plan.model import Layout, Plan
from vmtune.plan.planner import plan_guests
from vmtune.plan.profile import Profile
from vmtune.plan.target import Target, read_target
from vmtune.virt.sources import load_domain, load_host

__all__ = [
    "Comparison",
    "DoesNotFit",
    "EnvironmentFailure",
    "Finding",
    "Findings",
    "Host",
    "InputError",
    "Layout",
    "NotChecked",
    "Plan",
    "Profile",
    "Results",
    "RunFailure",
    "VmtuneError",
    "compare",
    "comparisons",
    "lint",
    "load_profile",
    "load_results",
    "plan",
    "read_host",
    "render",
    "save_results",
]

File = str | PathLike[str]
DomainSource = File | Plan
"""A path, the name of a domain on the default connection, XML text, or a planned guest."""

_ACCELERATORS = ("auto", "kvm", "tcg")


@dataclass(frozen=True)
class Comparison:
    """One figure of a side over the first side's, with its 95% interval. None where the samples give none."""

    side: str
    bench: str
    params: dict[str, Value]
    labels: dict[str, Value]
    metric: str
    ratio: float | None
    low: float | None
    high: float | None
    verdict: str | None


def read_host(source: File | None = None, *, arch: str | None = None) -> Host:
    """This machine, or anything that --host takes."""
    return load_host(None if source is None else fspath(source), arch)


def load_profile(profile: File = "one-large-vm", /, **overrides: object) -> Profile:
    """A built-in profile or a TOML file, with any of its keys overridden."""
    return loading.load_profile(fspath(profile), overrides)


def plan(host: Host, profile: Profile, *, avoid: Iterable[DomainSource] = (), domcaps: File | None = None) -> Layout:
    """Place the profile's guests on the host, around the guests to avoid."""
    return plan_guests(host, profile, _target(domcaps), occupancy_of(_readable(avoid), host))


def render(guest: Plan) -> str:
    """The domain XML of a planned guest."""
    return render_domain(guest)


def lint(domains: Iterable[DomainSource], host: Host, *, domcaps: File | None = None) -> Findings:
    """Check domains against the host and against each other."""
    return lint_domains(_domains(domains), host, _target(domcaps))


def compare(
    sides: Iterable[File] = ("host", "guest"),
    *,
    profile: Profile | None = None,
    bench: Iterable[str] = (),
    rounds: int | None = None,
    quick: bool = False,
    accel: Literal["auto", "kvm", "tcg"] = "auto",
    connect: str | None = None,
    kernel: File | None = None,
    share_cores: bool = False,
) -> Results:
    """Measure the sides, as `vmtune compare` does. A profile that sets its memory keeps all of it."""
    from vmtune.measure.setup import Setup
    from vmtune.measure.sides import read_sides
    from vmtune.measure.testbed import open_testbed
    from vmtune.virt.model import LabOptions

    if accel not in _ACCELERATORS:
        raise InputError(f"accel cannot be {accel!r}", suggest(accel, _ACCELERATORS))
    profile = profile or load_profile()
    lab = LabOptions(uri=connect, accel=accel, kernel=Path(kernel) if kernel else None)
    specs = (bench,) if isinstance(bench, str) else tuple(bench)
    setup = Setup(specs=specs, quick=quick, lab=lab, keep_memory=profile.memory is not None, share_cores=share_cores)
    words = [sides] if isinstance(sides, str) else [fspath(side) for side in sides]
    with open_testbed(setup) as testbed:
        return testbed.measure(read_sides(words, profile), rounds)


def comparisons(results: Results, *, tolerance: float = DEFAULT_TOLERANCE) -> list[Comparison]:
    """Every other side against the first. A tolerance of 0.02 is 2%."""
    from vmtune.measure.comparison import compare_results

    return [
        Comparison(
            side=each.series.side,
            bench=each.series.bench,
            params=each.series.params,
            labels=each.series.labels,
            metric=each.series.metric,
            ratio=each.ratio.value if each.ratio else None,
            low=each.interval.low if each.interval else None,
            high=each.interval.high if each.interval else None,
            verdict=each.verdict,
        )
        for each in compare_results(results, tolerance)
    ]


def load_results(path: File) -> Results:
    """What `bench -o`, `compare -o` or `save_results` wrote."""
    return storage.load_results(fspath(path))


def save_results(results: Results, path: File) -> None:
    """Write the file whole or not at all."""
    storage.save_results(results, fspath(path))


def _target(domcaps: File | None) -> Target:
    return read_target(fspath(domcaps)) if domcaps else Target()


def _domains(sources: Iterable[DomainSource]) -> list[Domain]:
    def read(source: DomainSource) -> Domain:
        if isinstance(source, Plan):
            return parse_domain(render_domain(source), source.name)
        if isinstance(source, str) and "<domain" in source:
            return parse_domain(source, "XML text")
        return load_domain(fspath(source))

    return [read(sources)] if isinstance(sources, str) else list(map(read, sources))


def _readable(sources: Iterable[DomainSource]) -> list[Domain]:
    domains = _domains(sources)
    for domain in domains:
        domain.require_readable()
    return domains
