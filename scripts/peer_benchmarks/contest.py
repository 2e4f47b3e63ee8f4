"""One figure of ours against a peer's, measured in turns."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from statistics import median

from vmtune.errors import RunFailure

log = logging.getLogger(__name__)

Measure = Callable[[], float]
FINALISTS = 3


@dataclass(frozen=True, kw_only=True)
class Contest:
    name: str
    unit: str
    ours: Measure
    rivals: Mapping[str, Measure]
    """The peer in each configuration that might be its best, by name."""
    target: float
    """For ours over the peer's: a floor, or a ceiling where lower is better."""
    lower_is_better: bool = False


@dataclass(frozen=True)
class Outcome:
    contest: Contest
    rival: str
    ours: list[float]
    theirs: list[float]

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    @property
    def met(self) -> bool:
        ratio = median(self.ratios)
        return ratio <= self.contest.target if self.contest.lower_is_better else ratio >= self.contest.target


def hold(contest: Contest, rounds: int) -> Outcome:
    """The two take turns to go first, so that a drifting machine favours neither."""
    rival = best_of(contest.rivals, contest.unit, lower_is_better=contest.lower_is_better)
    outcome = Outcome(contest, rival, [], [])
    turns = [(contest.ours, outcome.ours), (contest.rivals[rival], outcome.theirs)]
    for _ in range(rounds):
        for measure, samples in turns:
            samples.append(measure())
        turns.reverse()
    return outcome


def best_of(candidates: Mapping[str, Measure], unit: str, *, lower_is_better: bool = False) -> str:
    """Chosen by trials that do not count, since the best of many noisy figures flatters."""
    if len(candidates) == 1:
        return next(iter(candidates))
    best = min if lower_is_better else max
    figures = dict(_try_each(candidates, candidates, unit))
    finalists = sorted(figures, key=figures.__getitem__, reverse=not lower_is_better)[:FINALISTS]
    finals = {name: best(figures[name], again) for name, again in _try_each(finalists, candidates, unit)}
    if not finals:
        raise RunFailure("it failed in every configuration")
    return best(finals, key=finals.__getitem__)


def _try_each(names: Iterable[str], candidates: Mapping[str, Measure], unit: str) -> Iterator[tuple[str, float]]:
    for name in names:
        try:
            figure = candidates[name]()
        except RunFailure as error:
            log.warning("  trial: %s is left out: %s", name, error.message)
        else:
            log.info("  trial: %s: %.4g %s", name, figure, unit)
            yield name, figure
