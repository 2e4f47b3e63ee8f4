"""Running one target on many inputs, and telling a refusal from a failure."""

import logging
import os
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from itertools import count as forever
from random import Random
from tempfile import TemporaryDirectory
from typing import Literal
from unittest.mock import patch

import click

from vmtune.common.cpu_limit import cpu_limit
from vmtune.errors import VmtuneError

CPU_SECONDS_PER_INPUT = 10
_MOST_KEPT_INPUTS = 500

Mutation = Callable[[Random, bytes, bytes], bytes]
"""Damages the first input, perhaps with parts of the second."""


@dataclass(frozen=True)
class Target:
    name: str
    seeds: Callable[[], Sequence[bytes]]
    """Good inputs. It may leave files for `read` in the current folder."""
    mutate: Mutation
    read: Callable[[bytes], object]
    sanitized: bool = False
    """It runs a sanitized program, which needs terabytes of address space."""


@dataclass(frozen=True)
class Failure:
    data: bytes
    place: str
    summary: str
    traceback: str


@dataclass
class Tally:
    accepted: int = 0
    refused: int = 0
    failed: int = 0
    failures: dict[str, Failure] = field(default_factory=dict)
    """The first at each place in the code."""

    @property
    def counts(self) -> tuple[int, int, int, int]:
        return self.accepted + self.refused + self.failed, self.accepted, self.refused, self.failed


class TooSlow(BaseException):
    """Not an Exception, so that no reader can catch it."""


def fuzz(target: Target, seed: int, *, count: int | None = None, seconds: float = 0) -> Tally:
    """Damage starts once a seed has been accepted. Some accepted inputs are damaged further, to reach deeper."""
    rng, tally = Random(f"{target.name} {seed}"), Tally()
    with scratch_folder():
        seeds, kept = list(target.seeds()), list[bytes]()
        deadline = _cpu_seconds() + seconds
        for _ in forever() if count is None else range(count):
            if count is None and _cpu_seconds() > deadline:
                break
            data = rng.choice(kept if kept and rng.random() < 0.5 else seeds)
            for _ in range(rng.choice((1, 1, 2, 4)) if tally.accepted else 0):
                data = target.mutate(rng, data, rng.choice(seeds))
            outcome = attempt(target, data)
            if isinstance(outcome, Failure):
                tally.failed += 1
                tally.failures.setdefault(outcome.place, outcome)
            elif outcome == "refused":
                tally.refused += 1
            else:
                tally.accepted += 1
                kept = [*kept[-_MOST_KEPT_INPUTS:], data]
    return tally


def attempt(target: Target, data: bytes) -> Literal["accepted", "refused"] | Failure:
    try:
        with cpu_limit(CPU_SECONDS_PER_INPUT, TooSlow(f"more than {CPU_SECONDS_PER_INPUT} s of CPU")):
            target.read(data)
    except click.Abort:
        raise  # Ctrl-C
    except (VmtuneError, click.ClickException):
        return "refused"
    except (Exception, TooSlow) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((each for each in reversed(frames) if _is_parser(each.filename)), frames[-1])
        place = f"{type(error).__name__} in {os.path.basename(frame.filename)}:{frame.lineno}"
        return Failure(data, place, f"{place}: {str(error)[:200]!a}", traceback.format_exc())
    return "accepted"


@contextmanager
def scratch_folder() -> Iterator[None]:
    """Work away from the user's files, daemon, cache and journal."""
    with TemporaryDirectory(prefix="fuzz-") as folder, chdir(folder):
        variables = {
            "XDG_STATE_HOME": f"{folder}/state",
            "XDG_CACHE_HOME": f"{folder}/cache",
            "LIBVIRT_DEFAULT_URI": f"qemu+unix:///system?socket={folder}/no-daemon",
        }
        silence = patch.object(logging.getLogger("vmtune"), "handlers", [logging.NullHandler()])
        with patch.dict(os.environ, variables), silence:
            yield


def _is_parser(path: str) -> bool:
    return "/vmtune/" in path and not path.endswith("/cpu_limit.py")


def _cpu_seconds() -> float:
    return sum(os.times()[:4])
