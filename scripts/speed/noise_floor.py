#!/usr/bin/env python3
"""Runs `vmtune compare host vs host` again and again, and counts the runs that claim a difference.

Both sides are the same, so every "better" or "worse" is false. The target: at least 9 runs in 10 have none.
Other arguments go to compare, as in: noise_floor.py --runs 20 --bench stream
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from typing import Any

TARGET = 0.9


def verdicts(arguments: list[str]) -> tuple[list[dict[str, Any]], list[str]]:
    command = [sys.executable, "-m", "vmtune", "compare", "host", "vs", "host", "--format", "json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    report = json.loads(done.stdout)
    judged = [each for each in report["comparisons"] if each["verdict"]]
    if not judged:
        sys.exit("No metric got a verdict, so this proves nothing. Leave out --quick, and allow several rounds.")
    return judged, report["warnings"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=10)
    options, arguments = parser.parse_known_args()
    clean = 0
    for run in range(1, options.runs + 1):
        judged, warnings = verdicts(arguments)
        false = [each for each in judged if each["verdict"] in ("better", "worse")]
        clean += not false
        counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(e["verdict"] for e in judged).items())
        print(f"run {run}: {counts}", flush=True)
        for line in [*(f"{e['bench']} {e['metric']}: {e['ratio']:.3f}" for e in false), *warnings]:
            print(f"  {line}")
    print(f"{clean} of {options.runs} runs called no metric better or worse (target: {TARGET:.0%} of runs)")
    return 0 if clean >= TARGET * options.runs else 1


if __name__ == "__main__":
    sys.exit(main())
