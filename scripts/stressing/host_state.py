"""The machine's own settings, for the few trials that change them."""

import fcntl
import mmap
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stressing.family import kill
from stressing.leftovers import stray_processes
from stressing.sites import Site
from tests.support.commands import VMTUNE

PAGE_MIB = 2
POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")
_MAP_HUGE_2MB = 0x40000 | 21 << 26
_SETTINGS = (
    "sys/devices/system/node/node*/hugepages/*/nr_hugepages",
    "sys/kernel/mm/hugepages/*/resv_hugepages",
    "sys/kernel/mm/transparent_hugepage/enabled",
    "sys/kernel/mm/ksm/run",
    "sys/devices/system/cpu/cpu*/cpufreq/scaling_governor",
    "proc/sys/kernel/numa_balancing",
    "proc/irq/*/smp_affinity_list",
)


def settings() -> dict[str, str]:
    values = {str(path): path.read_text() for pattern in _SETTINGS for path in Path("/").glob(pattern)}
    return values | _mounts() | {str(path): "a mount point" for path in Path("/dev").glob("hugepages*")}


def _mounts() -> dict[str, str]:
    lines = Path("/proc/self/mounts").read_text().splitlines()
    return {f"the mount {line}": str(count) for line, count in Counter(lines).items()}


@contextmanager
def borrowed_host(site: Site) -> Iterator[None]:
    """One lane at a time. However the block ends, the journal is reverted and the pool has its old size."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        pages = (POOL / "nr_hugepages").read_text()
        try:
            yield
        finally:
            for process in stray_processes():
                kill(process.pid)
            if (site.folder / "state/vmtune/journal.json").exists():
                subprocess.run([*VMTUNE, "audit", "--revert"], env=site.environment, process_group=0, check=False)
            (POOL / "nr_hugepages").write_text(pages)


def add_pages(count: int) -> None:
    (POOL / "nr_hugepages").write_text(str(int((POOL / "nr_hugepages").read_text()) + count))


def take_pages(stack: ExitStack, count: int) -> bool:
    """Whether that many were free. They are held until `stack` closes."""
    with suppress(OSError):
        stack.enter_context(mmap.mmap(-1, count * PAGE_MIB * 2**20, mmap.MAP_PRIVATE | _MAP_HUGE_2MB))
        return True
    return False
