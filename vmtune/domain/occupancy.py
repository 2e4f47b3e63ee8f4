"""What guests that already exist hold of a host, so that a plan can go around them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from vmtune.domain.view import Domain
from vmtune.host.model import Host
from vmtune.plan.model import Occupancy, PageNeed

_USUAL_PAGE_KIB = 2048


def occupancy_of(domains: Sequence[Domain], host: Host) -> Occupancy:
    memory: Counter[int | None] = Counter()
    paged: Counter[tuple[int | None, int]] = Counter()
    for domain in domains:
        for node, kib, page_kib in _memory_shares(domain, host):
            memory[node] += kib
            if page_kib:
                paged[node, page_kib] += kib
    return Occupancy(
        cpus=frozenset().union(*(held_cpus(domain, host) for domain in domains)),
        helper_cpus=frozenset().union(*(_helper_cpus(domain, host) for domain in domains)),
        memory_kib=dict(memory),
        pages=tuple(PageNeed(node, size, -(-kib // size)) for (node, size), kib in paged.items()),
        names=frozenset(domain.name for domain in domains),
    )


def held_cpus(domain: Domain, host: Host) -> frozenset[int]:
    """The CPUs under a guest's vCPUs, leaving out wide sets that it merely floats over."""
    affinities = {domain.vcpu_affinity(vcpu) for vcpu in range(domain.vcpus)}
    narrow = (cpus for cpus in affinities if cpus and _is_narrow(cpus, host))
    return domain.dedicated_cpus.union(*narrow) & host.online


def _helper_cpus(domain: Domain, host: Host) -> frozenset[int]:
    pins = filter(None, [domain.emulator_pin, *domain.iothread_pins])
    return frozenset().union(*(pin.cpus for pin in pins if _is_narrow(pin.cpus, host))) & host.online


def _is_narrow(cpus: frozenset[int], host: Host) -> bool:
    """A set with more than half of a node is an affinity for that node, not a claim on it."""
    on_node = Counter(host.cpu_by_id[cpu].node for cpu in cpus & host.online)
    return len(cpus) == 1 or all(2 * count <= len(host.node_cpus[node]) for node, count in on_node.items())


def _memory_shares(domain: Domain, host: Host) -> Iterator[tuple[int | None, int, int | None]]:
    """Node, KiB and huge page size of each stretch of RAM. One bound to several nodes is split evenly."""
    for region in domain.regions:
        plugged = (device for device in domain.memory_devices if device.is_ram)
        kib = region.memory_kib + sum(device.kib for device in plugged if (device.cell or 0) == (region.cell or 0))
        page_kib = (region.page.kib or host.default_hugepage_kib or _USUAL_PAGE_KIB) if region.page else None
        nodes = sorted((region.binding and region.binding.nodes) or ())
        for node in nodes:
            yield node, kib // len(nodes), page_kib
        if not nodes:
            yield None, kib, page_kib
