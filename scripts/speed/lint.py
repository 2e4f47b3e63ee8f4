#!/usr/bin/env python3
"""Time `vmtune lint` on 1,000 domains against a 256-CPU host.

    scripts/speed/lint.py [ROUNDS]

Each run is a whole process. The domains are copies of gen's output under new names, so they clash with each other,
and every one has findings to write. A tenth as many shows how the time grows. Exits 1 at 5 s or more.
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

VMTUNE = str(Path(sys.executable).with_name("vmtune"))
HOST = ["--host", "example:epyc-2s"]
LAYOUTS = {"8 vCPUs": ["--profile", "vm-per-l3"], "240 vCPUs": ["--profile", "one-large-vm"]}
TARGET_SECONDS = 5


def write_domains(folder: Path, layout: list[str], count: int) -> list[str]:
    subprocess.run([VMTUNE, "gen", *HOST, *layout, "-o", f"{folder}/made/"], check=True, capture_output=True)
    paths = [folder / f"guest-{number}.xml" for number in range(count)]
    for path, made in zip(paths, cycle(sorted(folder.glob("made/*.xml")))):
        path.write_text(made.read_text().replace("</name>", f"-{path.stem}</name>", 1))
    return list(map(str, paths))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(paths: list[str]) -> tuple[float, float]:
    """Elapsed and CPU seconds."""
    started, cpu_before = time.perf_counter(), cpu_seconds()
    done = subprocess.run([VMTUNE, "lint", *HOST, *paths], capture_output=True, text=True, check=False)
    if done.returncode != 1 or f"{paths[-1]}:" not in done.stdout:
        sys.exit(f"lint did not report on the last domain:\n{done.stderr}")
    return time.perf_counter() - started, cpu_seconds() - cpu_before


def main(rounds: int) -> int:
    slowest = 0.0
    for name, layout in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            paths = write_domains(Path(folder), layout, 1000)
            tenth = statistics.median(measure(paths[:100])[1] for _ in range(rounds))
            elapsed, cpu = map(statistics.median, zip(*(measure(paths) for _ in range(rounds)), strict=True))
        print(
            f"1,000 domains of {name}: {elapsed:.2f} s elapsed, {cpu:.2f} s of CPU, {cpu / tenth:.1f} times that of 100"
        )
        slowest = max(slowest, elapsed)
    print(f"ratio to the target of {TARGET_SECONDS} s: {slowest / TARGET_SECONDS:.2f} (medians of {rounds})")
    return int(slowest >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 5))
