"""How a run may end, and what must be true of its results."""

import json
import math
import re
import shlex
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stressing.runs import Run, require
from stressing.trial import ROUNDS, Trial

_NEVER_SAID = re.compile(r"Traceback|unexpected [A-Z]\w+:|Exception ignored|Fatal Python|--debug")


def judge(trial: Trial, run: Run, *, signals: Sequence[int] = (), cause: str | None = None) -> str:
    """Name the outcome, having checked it. `cause` matches the errors that the fault can explain."""
    status, said = run.finish().process.returncode, run.stderr
    require(not _NEVER_SAID.search(said), "it gave a traceback, or an error that it did not understand")
    _check_no_round_lost(trial, run)
    if status == 0:
        _check_results(json.loads(run.stdout), ROUNDS)
        return "result"
    if status == -signal.SIGKILL and signal.SIGKILL in signals:
        return "killed"
    if status - 128 in signals:
        require("error: interrupted" in said, "it did not say that it was interrupted")
        return "interrupted"
    require(cause and status == 3, f"its exit status is {status}")
    require(re.search(rf"(?s)^error: .*(?:{cause})", said, re.MULTILINE), f"its error does not name: {cause}")
    require(re.search(r"^hint: \S", said, re.MULTILINE), "its error gives no fix")
    return "clear error"


def recover(trial: Trial, run: Run) -> None:
    """With the fault gone, --resume completes the run and keeps its samples. With no round done, it starts again."""
    if run.status == 0:
        return
    path = _kept_file(trial, run)
    before: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {"results": []}
    again = trial.start("compare", "--resume", path) if path.exists() else trial.start(*run.arguments)
    judge(trial, again)
    for old, new in zip(before["results"], json.loads(path.read_text())["results"], strict=False):
        require(new["samples"][: len(old["samples"])] == old["samples"], "resuming changed a finished round")


def _kept_file(trial: Trial, run: Run) -> Path:
    """The one that vmtune points to, or else the one that it was given."""
    advice = re.search(r"^  vmtune (?:compare --resume|report) .*", run.stderr, re.MULTILINE)
    flag = "--resume" if "--resume" in run.arguments else "-o"
    name = shlex.split(advice[0])[-1] if advice else run.arguments[run.arguments.index(flag) + 1]
    return trial.site.folder / "results" / name


def _check_no_round_lost(trial: Trial, run: Run) -> None:
    path = _kept_file(trial, run)
    if not path.exists():
        require(not run.rounds_announced, f"{path} lacks the rounds that were done")
        return
    saved = json.loads(path.read_text())
    require(saved["rounds_done"] >= run.rounds_announced, f"{path} lacks a round that was done")
    _check_results(saved, saved["rounds_done"])


def _check_results(results: dict[str, Any], rounds: int) -> None:
    found = {(series["side"], series["metric"]): series["samples"] for series in results["results"]}
    wanted = {(side, metric) for side in ("host", "guest") for metric in ("copy", "scale", "add", "triad")}
    require(found.keys() == wanted, f"the results hold {sorted(found)}")
    for key, samples in found.items():
        require(len(samples) == rounds and all(0 < each < math.inf for each in samples), f"{key} has {samples}")
    guest = results["sides"]["guest"]
    require(guest["execution"] == "emulated", "an emulated guest is not labelled")
    misplaced = [found["message"] for found in guest.get("findings", ()) if found["severity"] == "error"]
    require(not misplaced, f"a guest that was placed rightly is called misplaced: {misplaced}")
