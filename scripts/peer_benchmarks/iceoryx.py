"""Message rate against iceoryx, between two processes, with the blocking policy that makes it lossless."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from peer_benchmarks.contest import Contest
from peer_benchmarks.message_peers import MILLIONS, PAUSES, build, name_of, our_best, rate
from peer_benchmarks.workbench import Workbench
from vmtune.errors import EnvironmentFailure

SIZE = 64
LIBRARIES = ("-liceoryx_posh", "-liceoryx_hoofs", "-liceoryx_platform")
ONE_POOL = "[general]\nversion = 1\n[[segment]]\n[[segment.mempool]]\nsize = 256\ncount = 1024\n"


def contests(workbench: Workbench) -> Iterator[Contest]:
    case = our_best(workbench, SIZE)
    headers = [f"-I{folder}" for folder in sorted(Path("/usr/include/iceoryx").glob("v2*"))]
    run = partial(rate, workbench, build(workbench, "iceoryx", SIZE, *headers, *LIBRARIES), case.cpus)
    with _daemon(workbench.folder):
        yield Contest(
            name=f"{name_of(case)}, between processes",
            unit="M/s",
            ours=partial(workbench.figure, case, "rate", MILLIONS),
            rivals={f"iceoryx, pauses={pauses}": partial(run, pauses) for pauses in PAUSES},
            target=10.0,
        )


@contextmanager
def _daemon(folder: Path) -> Iterator[None]:
    """Our own RouDi. It does not start beside another, so the peer never joins someone else's."""
    config = folder / "roudi.toml"
    config.write_text(ONE_POOL)
    argv = ["iox-roudi", "--config-file", str(config), "--log-level", "error", "--kill-delay", "1"]
    try:
        daemon = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except FileNotFoundError:
        raise EnvironmentFailure("iox-roudi is not installed", "Install iceoryx, or name other peers.") from None
    with daemon:
        try:
            if not any("RouDi is ready" in line for line in daemon.stdout or ()):
                raise EnvironmentFailure("iox-roudi did not start", "If another is running, stop it first.")
            yield
        finally:
            daemon.terminate()
