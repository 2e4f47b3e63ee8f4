"""The command line of scripts/fuzz."""

import re
import resource
import sys
from hashlib import sha256
from pathlib import Path

import click

from fuzzing.campaign import Failure, Tally, Target, attempt, fuzz, scratch_folder
from fuzzing.limits import PAST, WITHIN, measure, past_the_limits, within_the_limits
from fuzzing.targets import TARGETS

_ADDRESS_SPACE_BYTES = 3 * 2**30


@click.command(
    epilog=f"""Targets: {", ".join(TARGETS)}.

\b
Examples:
  scripts/fuzz
  scripts/fuzz --seconds 600 --seed 7 domain-lint results
  scripts/fuzz --limits
  scripts/fuzz --replay fuzz-failures/results.1f2e3d4c"""
)
@click.argument("names", metavar="[TARGET]...", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--seconds", default=10.0, show_default=True, help="CPU time for each target.")
@click.option("--count", type=int, help="Inputs for each target, in place of a time.")
@click.option("--seed", default=1, show_default=True, help="The same seed gives the same inputs.")
@click.option("--save", type=Path, default="fuzz-failures", show_default=True, help="The folder for failing inputs.")
@click.option("--replay", type=click.Path(exists=True, path_type=Path), help="Run one saved input again.")
@click.option(
    "--limits", metavar="[REGEX]", is_flag=False, flag_value=" ", help="Time input at the stated limits instead."
)
def main(
    names: tuple[str, ...],
    seconds: float,
    count: int | None,
    seed: int,
    save: Path,
    replay: Path | None,
    limits: str | None,
) -> None:
    """Feed damaged input to every parser. With VMTUNE_CORPUS set, real machines' files are damaged too.

    An input fails if it crashes, takes too long, or makes the output malformed. The exit status is then 1,
    as it is when a target accepts nothing at all.
    """
    if limits:
        sys.exit(_probe_limits(limits.strip()))
    if replay:
        sys.exit(_replay(TARGETS[replay.stem], replay.read_bytes()))
    click.echo(_row("target", "inputs", "accepted", "refused", "failed"))
    tallies = [_run(TARGETS[name], seed, seconds, count, save) for name in names or TARGETS]
    click.echo(_row("all", *map(sum, zip(*(tally.counts for tally in tallies), strict=True))))
    sys.exit(any(tally.failed or not tally.accepted for tally in tallies))


def _run(target: Target, seed: int, seconds: float, count: int | None, save: Path) -> Tally:
    _, most = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (most if target.sanitized else _ADDRESS_SPACE_BYTES, most))
    tally = fuzz(target, seed, count=count, seconds=seconds)
    click.echo(_row(target.name, *tally.counts))
    for failure in tally.failures.values():
        path = save / f"{target.name}.{sha256(failure.data).hexdigest()[:8]}"
        save.mkdir(parents=True, exist_ok=True)
        path.write_bytes(failure.data)
        click.echo(f"  {path}: {failure.summary}")
    return tally


def _replay(target: Target, data: bytes) -> int:
    with scratch_folder():
        target.seeds()  # which also prepares what the target needs
        outcome = attempt(target, data)
    click.echo(outcome.traceback if isinstance(outcome, Failure) else outcome)
    return isinstance(outcome, Failure)


def _probe_limits(wanted: str) -> bool:
    missed = False
    for title, probes, (seconds, megabytes) in (
        ("past", past_the_limits(), PAST),
        ("within", within_the_limits(), WITHIN),
    ):
        for probe in (each for each in probes if re.search(wanted, f"{title}: {each.name}")):
            with scratch_folder():
                cost = measure(probe)
            ended = cost.names_a_limit if title == "past" else cost.ended_properly
            met = ended and cost.seconds <= seconds and cost.megabytes <= megabytes
            missed |= not met
            figures = f"{cost.seconds:6.2f} s {cost.megabytes:5.0f} MB, status {cost.status}"
            click.echo(f"{'ok' if met else 'MISS':<5}{f'{title}: {probe.name}':<40}{figures}  {cost.message[:100]}")
    return missed


def _row(name: str, *counts: object) -> str:
    return f"{name:<18}" + "".join(f"{count:>10}" for count in counts)


if __name__ == "__main__":
    main(prog_name="scripts/fuzz")
