#!/usr/bin/env python3
"""Time `vmtune gen` for a 256-CPU host against `virt-install --print-xml` for an untuned domain.

    scripts/speed/gen.py [ROUNDS]

Both are whole processes, run in turn. virt-install talks to libvirt's test driver, which is its quickest case: no
daemon, and no QEMU to probe. Exits 1 if gen is the slower.
"""

import compileall
import resource
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import vmtune

TUNED = "gen --profile one-large-vm --host example:epyc-2s --memory 200G"
UNTUNED = "--name untuned --vcpus 240 --memory 204800 --disk none --import --osinfo generic --print-xml"
COMMANDS = {
    "vmtune gen": [str(Path(sys.executable).with_name("vmtune")), *TUNED.split()],
    "virt-install": ["virt-install", "--connect", "test:///default", *UNTUNED.split()],
}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str]) -> tuple[float, float]:
    """Elapsed and CPU seconds."""
    started, cpu_before = time.perf_counter(), cpu_seconds()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode or ">240</vcpu>" not in done.stdout:
        sys.exit(f"{command[0]} did not print a domain of 240 vCPUs:\n{done.stderr}")
    return time.perf_counter() - started, cpu_seconds() - cpu_before


def main(rounds: int) -> int:
    if not shutil.which("virt-install"):
        sys.exit("virt-install is missing: install virtinst (apt) or virt-install (dnf, pacman)")
    compileall.compile_dir(vmtune.__path__[0], quiet=1)  # as pip does, except in an editable install
    samples = [[measure(command) for command in COMMANDS.values()] for _ in range(rounds + 1)][1:]  # one warms up
    medians = [[statistics.median(column) for column in zip(*runs, strict=True)] for runs in zip(*samples, strict=True)]
    for name, (elapsed, cpu) in zip(COMMANDS, medians, strict=True):
        print(f"{name:<13} {elapsed * 1000:5.0f} ms elapsed, {cpu * 1000:5.0f} ms of CPU (median of {rounds})")
    (ours, our_cpu), (theirs, their_cpu) = medians
    print(f"ratio {ours / theirs:.2f} elapsed, {our_cpu / their_cpu:.2f} of CPU (target: at most 1)")
    return int(ours > theirs)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 21))
