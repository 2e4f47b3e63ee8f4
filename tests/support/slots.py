"""At most two emulators at once, however many test processes run: more can bring a small machine down."""

import fcntl
import os
import time
from contextlib import ExitStack, contextmanager, suppress

SLOTS = 2


def _lock_file(name):
    return open(f"/tmp/vmtune-tests-{os.geteuid()}-{name}.lock", "w")


@contextmanager
def emulator_slots(count):
    with ExitStack() as stack:
        if count:
            _take([stack.enter_context(_lock_file(f"emulator-{slot}")) for slot in range(SLOTS)], count)
        yield


def _take(free, count):
    # One taker at a time, so that two tests that each want both slots cannot hold one each.
    with _lock_file("queue") as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)
        while True:
            for slot in list(free):
                with suppress(BlockingIOError):
                    fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    free.remove(slot)
                if SLOTS - len(free) == count:
                    return
            time.sleep(0.1)
