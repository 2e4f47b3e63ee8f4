"""A full disk is named as the cause, or does no harm."""

import os
import subprocess
import tempfile

from tests.experiment.helpers import EMULATED, SHARED, SMALL_GUEST, TINY
from tests.support.commands import VMTUNE
from vmtune.measure.storage import load_results


def test_a_log_on_a_full_disk_does_not_end_the_run(tmp_path):
    command = [*VMTUNE, "bench", "--cmd", "true", "--rounds", "2", *SHARED, "-o", tmp_path / "r.json"]
    with open("/dev/full", "w") as full:
        assert subprocess.run(command, stdout=subprocess.DEVNULL, stderr=full, timeout=300).returncode == 0
    assert load_results(tmp_path / "r.json").rounds_done == 2


def test_a_full_temporary_folder_is_not_taken_for_a_missing_driver():
    private = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    on_one_page = ["sh", "-ec", 'mount -t tmpfs -o size=4k tmpfs "$TMPDIR"; exec "$@"', "sh"]
    command = [*private, *on_one_page, *VMTUNE, "compare", "--bench", TINY, *EMULATED, *SMALL_GUEST]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        done = subprocess.run(command, env=os.environ | {"TMPDIR": folder}, capture_output=True, text=True, timeout=300)
    assert done.returncode == 3, done.stderr
    assert f"hint: No space left in {folder}. Free some space" in done.stderr
