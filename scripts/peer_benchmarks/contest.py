"""One figure of ours against a peer's, measured in turns."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median

from vmtune.errors import RunFailure

log = logging.getLogger(__name__)

Measure = Callable[[], float]
TRIALS = 2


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
    rival = _best_rival(contest)
    outcome = Outcome(contest, rival, [], [])
    turns = [(contest.ours, outcome.ours), (contest.rivals[rival], outcome.theirs)]
    for _ in range(rounds):
        for measure, samples in turns:
            samples.append(measure())
        turns.reverse()
    return outcome


def _best_rival(contest: Contest) -> str:
    """Chosen by trials that do not count, since the best of many noisy figures flatters."""
    if len(contest.rivals) == 1:
        return next(iter(contest.rivals))
    best = min if contest.lower_is_better else max
    trials: dict[str, list[float]] = {name: [] for name in contest.rivals}
    for name in list(trials) * TRIALS:
        try:
            if name in trials:
                trials[name].append(contest.rivals[name]())
        except RunFailure as error:
            log.warning("  trial: %s is left out: %s", name, error.message)
            del trials[name]
    if not trials:
        raise RunFailure("it failed in every configuration")
    for name, figures in trials.items():
        log.info("  trial: %s: %.4g %s", name, best(figures), contest.unit)
    return best(trials, key=lambda name: best(trials[name]))
