"""Who claims each core, pool and device. An index, so that checking guests against each other stays linear."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vmtune.checks.lint.guest import Guest


class Claims:
    """Each list is in the order in which the guests were given."""

    def __init__(self) -> None:
        self.cores: dict[int, list[Guest]] = defaultdict(list)  # those that pin vCPUs there
        self.devices: dict[str, list[Guest]] = defaultdict(list)
        self.memory: dict[Hashable, list[Guest]] = defaultdict(list)  # by the keys of `Guest.firm_memory`
        self.memory_kib: Counter[Hashable] = Counter()
        self.last_pinned: Guest | None = None

    def add(self, guest: "Guest") -> None:
        for core in guest.own_cores:
            self.cores[core].append(guest)
            self.last_pinned = guest
        for device in guest.domain.host_devices:
            self.devices[device.address].append(guest)
        for pool, kib in guest.firm_memory.items():
            self.memory[pool].append(guest)
            self.memory_kib[pool] += kib
