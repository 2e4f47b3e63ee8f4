"""Run vmtune's command line, in this process for speed or in its own for signals and limits."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from vmtune.cli.main import run

PROJECT = Path(__file__).parents[2]
VMTUNE = [str(Path(sys.executable).with_name("vmtune"))]


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    def expecting(self, status):
        assert status is None or self.status == status, f"exit status {self.status}\n{self.stdout}\n{self.stderr}"
        return self


def run_in_process(*arguments, status=0, stdin=None):
    """status=None accepts any exit status."""
    with CliRunner().isolation(input=stdin) as (stdout, stderr, _):
        exit_status = run([str(argument) for argument in arguments])
        sys.stdout.flush()
        sys.stderr.flush()
        return Outcome(exit_status, stdout.getvalue().decode(), stderr.getvalue().decode()).expecting(status)


def run_as_process(*arguments, status=0, timeout=300, **options):
    done = subprocess.run([*VMTUNE, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options)
    return Outcome(done.returncode, done.stdout, done.stderr).expecting(status)


def corpus_files(pattern):
    """For parametrizing: the corpus's files that match, or none where VMTUNE_CORPUS is not set."""
    root = os.environ.get("VMTUNE_CORPUS")
    return sorted(Path(root).resolve().glob(pattern)) if root else []
