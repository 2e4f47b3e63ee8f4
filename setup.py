"""Builds the static programs along with the package. The metadata is in setup.cfg."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


def can_link_statically() -> bool:
    compiler = os.environ.get("CC", "cc").split()
    if not (shutil.which("make") and shutil.which(compiler[0])):
        return False
    with tempfile.TemporaryDirectory() as folder:
        probe = [*compiler, "-static", "-x", "c", "-", "-o", f"{folder}/probe", "-lm"]
        source = b"#include <stdio.h>\nint main(void) { return 0; }\n"
        return subprocess.run(probe, input=source, capture_output=True, check=False).returncode == 0


class BuildWithPrograms(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return  # a checkout builds them with make
        if not can_link_statically():
            print("vmtune: no C compiler, make or static libc, so bench and compare are left out", file=sys.stderr)
            return
        # make cannot name paths with spaces, which the checkout's may have.
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree("benches", f"{folder}/benches", ignore=shutil.ignore_patterns("build"))
            subprocess.run(["make", f"-j{os.cpu_count() or 1}", "OUT=../bin"], cwd=f"{folder}/benches", check=True)
            target = Path(self.build_lib, "vmtune", "bin")
            target.mkdir(exist_ok=True)
            for name in ("vmtune-bench", "vmtune-agent"):
                shutil.copy(Path(folder, "bin", name), target)


class PlatformWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """The programs tie the wheel to an architecture, but to no Python version."""
        return "py3", "none", super().get_tag()[2]


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    packages=[*find_packages(include=["vmtune", "vmtune.*"]), "vmtune.templates", "vmtune.profiles"],
    distclass=BinaryDistribution,
    cmdclass={"build_py": BuildWithPrograms, "bdist_wheel": PlatformWheel},
)
