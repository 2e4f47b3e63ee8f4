"""What a set of guests asks of its host. The advice follows from this, and never from a profile's name."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from vmtune.common.units import MIB
from vmtune.domain.view import Domain
from vmtune.host.model import Host
from vmtune.plan.model import PageNeed


@dataclass(frozen=True)
class Demands:
    host: Host
    domains: tuple[Domain, ...]

    @cached_property
    def dedicated(self) -> list[Domain]:
        return [domain for domain in self.domains if domain.dedicated_cpus]

    @cached_property
    def realtime(self) -> list[Domain]:
        return [domain for domain in self.domains if domain.realtime_vcpus]

    @cached_property
    def latency_critical(self) -> list[Domain]:
        """Dedicated guests that are real-time, or that lock their memory for another reason than encryption."""
        return [
            domain
            for domain in self.dedicated
            if domain.realtime_vcpus or (domain.backing.locked and not domain.launch_security)
        ]

    @cached_property
    def on_plain_memory(self) -> list[Domain]:
        return [domain for domain in self.domains if any(region.page is None for region in domain.regions)]

    @cached_property
    def dedicated_cpus(self) -> frozenset[int]:
        return self.cores_of(self.dedicated)

    @cached_property
    def latency_cpus(self) -> frozenset[int]:
        return self.cores_of(self.latency_critical)

    @cached_property
    def housekeeping_cpus(self) -> frozenset[int]:
        """The CPUs left for the host's own work: those that are not isolated, where there are some."""
        rest = self.host.online - self.dedicated_cpus
        return rest.difference(self.host.isolated or ()) or rest

    @cached_property
    def memory_kib(self) -> int:
        return sum(domain.memory_kib for domain in self.domains)

    @cached_property
    def oversubscribed(self) -> bool:
        """Whether guests that share the host ask for more memory or vCPUs than it has."""
        if len(self.dedicated) == len(self.domains):
            return False
        vcpus = sum(domain.vcpus for domain in self.domains)
        return vcpus > len(self.host.usable) or self.memory_kib > (self.host.memory_kib or self.memory_kib)

    def cores_of(self, domains: Iterable[Domain]) -> frozenset[int]:
        """Their CPUs with the siblings, since work on a sibling slows the vCPU as well."""
        pinned = self.host.online & frozenset().union(*(domain.dedicated_cpus for domain in domains))
        return frozenset(sibling for cpu in pinned for sibling in self.host.core_of[cpu].cpus)

    def pages(self, domains: Iterable[Domain]) -> list[PageNeed]:
        """Huge pages by node and size. Memory that may lie on several nodes is dealt over them evenly."""
        counts: Counter[tuple[int, int]] = Counter()
        for region in (region for domain in domains for region in domain.regions):
            if region.page is None:
                continue
            size = region.page.kib or self.host.default_hugepage_kib or 2 * MIB
            bound = region.binding.nodes if region.binding else None
            nodes = sorted(bound or self.host.memory_nodes)
            total = -(-region.memory_kib // size)
            for position, node in enumerate(nodes):
                counts[size, node] += len(range(position, total, len(nodes)))
        return [PageNeed(node, size, count) for (size, node), count in sorted(counts.items()) if count]


def names(domains: Iterable[Domain], most: int = 3) -> str:
    """`db, web, cache and 4 more`."""
    every = [domain.name for domain in domains]
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")
