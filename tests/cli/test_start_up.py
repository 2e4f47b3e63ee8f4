"""Ctrl-C is quiet before the command line can handle it, too."""

import configparser
import signal
import subprocess
import sys

import pytest

from tests.support.commands import PROJECT

# The installed script, with a signal that lands while the command line is still being imported.
SCRIPT = """
import os, sys
sys.addaudithook(lambda event, about: event == "import" and about[0] == "click" and os.kill(os.getpid(), {number}))
from {module} import {function}
{function}()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_start_up_prints_no_traceback(number):
    setup = configparser.ConfigParser()
    setup.read(PROJECT / "setup.cfg")
    module, function = setup["options.entry_points"]["console_scripts"].split()[-1].split(":")
    script = SCRIPT.format(number=int(number), module=module, function=function)
    done = subprocess.run([sys.executable, "-c", script, "host"], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (-number, "", "")
