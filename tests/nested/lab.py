"""Drives scripts/nested-lab: a two-node host with real KVM, which tests may change as they like."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.commands import PROJECT, Outcome
from tests.support.slots import emulator_slots


class Lab:
    def __init__(self, process):
        self.process = process

    def shell(self, script, status=0):
        return self._ask({"shell": script}).expecting(status)

    def vmtune(self, *arguments, status=0, before=""):
        """`before` is Python to run first in the same process."""
        return self._ask({"vmtune": list(map(str, arguments)), "before": before}).expecting(status)

    def _ask(self, request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer.startswith("{"), f"the lab stopped: {answer}"
        return Outcome(**json.loads(answer))


@contextmanager
def nested_lab(seconds):
    command = [PROJECT / "scripts/nested-lab", sys.executable, Path(__file__).with_name("inside.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"NESTED_LAB_SECONDS": str(seconds)}
    with emulator_slots(1), subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            said = []
            while (line := process.stdout.readline()) != "ready\n":
                assert line, f"the lab did not start: {said}"
                said.append(line)
            yield Lab(process)
            print("end", file=process.stdin, flush=True)
            assert process.wait(60) == 0
        finally:
            process.terminate()
