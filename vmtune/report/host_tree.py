"""A host drawn as a tree of sockets, nodes, L3s and cores."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from vmtune.common.grouping import grouped
from vmtune.common.idsets import format_ids
from vmtune.common.text import plural, printable
from vmtune.common.units import format_size
from vmtune.host.model import Core, Device, Host, Node, PagePool

_DEVICE_KINDS = {"0108": "NVMe", "01": "storage", "02": "network", "03": "GPU", "0c06": "network", "12": "accelerator"}


@dataclass
class _Branch:
    label: str
    children: list["_Branch"] = field(default_factory=list)


def render_host(host: Host, width: int = 80) -> str:
    """Plain ASCII, so that it survives any locale and any ticket system."""
    lines = [line for text in _summary(host) for line in _wrapped(text, "", "  ", width)]
    lines.append("")
    for branch in _branches(host):
        lines += _drawn(branch, "", "", width)
    return printable("\n".join(lines)) + "\n"


def _wrapped(text: str, first: str, rest: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _drawn(branch: _Branch, first: str, rest: str, width: int) -> Iterator[str]:
    yield from _wrapped(branch.label, first, rest + ("| " if branch.children else "  "), width)
    for child in branch.children:
        joint, stem = ("`- ", "   ") if child is branch.children[-1] else ("|- ", "|  ")
        yield from _drawn(child, rest + joint, rest + stem, width)


def _summary(host: Host) -> Iterator[str]:
    processor = host.model or host.vendor or "unknown processor"
    yield f"{host.name + ': ' if host.name else ''}{processor} ({host.arch})"
    counts = {
        "socket": len(host.socket_cpus.keys() - {None}),
        "node": len(host.nodes),
        "L3": len(host.l3s),
        "core": len(host.cores),
        "CPU": len(host.cpus),
    }
    memory = format_size(host.memory_kib) if host.memory_kib else "memory unknown"
    yield ", ".join([*(plural(count, noun) for noun, count in counts.items() if count), memory])
    if host.hugepage_sizes_kib:
        yield "Huge page sizes: " + ", ".join(_page_size(host, size) for size in host.hugepage_sizes_kib)
    if not host.nodes:
        yield from _pools(host.hugepages)
    for label, ids in (
        ("Offline CPUs", host.offline),
        ("CPUs that guests may use", host.allowed),
        ("Nodes that guests may use", host.allowed_nodes),
        ("Isolated CPUs", host.isolated),
    ):
        if ids:
            yield f"{label}: {format_ids(ids)}"
    if host.kvm is False:
        yield "KVM is not available"


def _page_size(host: Host, size: int) -> str:
    unmounted = host.hugetlbfs_kib is not None and size not in host.hugetlbfs_kib
    return format_size(size) + (" (not mounted)" if unmounted else "")


def _pools(pools: Iterable[PagePool] | None) -> Iterator[str]:
    for pool in pools or ():
        if pool.total:
            free = "" if pool.free is None else f", {pool.free} free"
            yield f"huge pages: {pool.total} x {format_size(pool.size_kib)}{free}"


def _split(cores: Sequence[Core], key: Callable[[Core], int | None]) -> dict[int | None, list[Core]]:
    return dict(sorted(grouped(cores, key).items(), key=lambda item: (item[0] is None, item[0])))


def _branches(host: Host) -> Iterator[_Branch]:
    drawn: set[int | None] = set()
    for socket, cores in _split(host.cores, lambda core: core.socket).items():
        nodes = []
        for node, members in _split(cores, lambda core: core.node).items():
            if node is None:
                nodes += [_Branch("on no node", _caches(host, members))] if host.nodes else _caches(host, members)
            elif node in drawn:
                nodes.append(_Branch(f"node {node}, continued", _caches(host, members)))
            else:
                nodes.append(_node(host, host.node_by_id[node], members))
            drawn.add(node)
        yield _Branch("socket unknown" if socket is None else f"socket {socket}", nodes)
    if cpuless := [_node(host, node, []) for node in host.nodes if node.id not in drawn]:
        yield _Branch("nodes without CPUs", cpuless)
    if unplaced := list(_devices(host, None)):
        yield _Branch("devices on no particular node", unplaced)


def _node(host: Host, node: Node, cores: Sequence[Core]) -> _Branch:
    label = f"node {node.id}"
    if node.memory_kib is not None:
        label += f": {format_size(node.memory_kib) if node.memory_kib else 'no memory'}"
    if node.distances and len(node.distances) > 1:
        label += f", distances {' '.join(str(distance) for _, distance in sorted(node.distances.items()))}"
    return _Branch(label, [*map(_Branch, _pools(node.hugepages)), *_caches(host, cores), *_devices(host, node.id)])


def _caches(host: Host, cores: Sequence[Core]) -> list[_Branch]:
    branches: list[_Branch] = []
    for l3, members in _split(cores, lambda core: core.l3).items():
        lists = [_core_list(group) for group in grouped(members, lambda core: core.kind).values()]
        if l3 is None:
            branches += map(_Branch, lists)
            continue
        cache = host.l3s[l3]
        label = f"L3 {format_size(cache.size_kib)}" if cache.size_kib else "L3"
        if len(cache.cpus) > sum(len(core.cpus) for core in members):
            label += " (shared with other nodes)"
        branches.append(_Branch(f"{label}: {lists[0]}") if len(lists) == 1 else _Branch(label, [*map(_Branch, lists)]))
    return branches


def _core_list(cores: Sequence[Core]) -> str:
    """Each core's threads are joined by +."""
    count = plural(len(cores), f"{cores[0].kind} core" if cores[0].kind else "core")
    if all(len(core.cpus) == 1 for core in cores):
        return f"{count}, CPUs {format_ids(core.id for core in cores)}"
    return f"{count}, CPUs {' '.join('+'.join(map(str, core.cpus)) for core in cores)}"


def _devices(host: Host, node: int | None) -> Iterator[_Branch]:
    """Only what a guest might be placed beside; the snapshot has the rest."""
    for device in host.devices or ():
        if device.node == node and (_kind(device) or device.names):
            parts = (device.address, _kind(device), device.pci_id and f"[{device.pci_id}]", *device.names)
            yield _Branch(" ".join(filter(None, parts)))


def _kind(device: Device) -> str | None:
    return next((kind for prefix, kind in _DEVICE_KINDS.items() if (device.pci_class or "").startswith(prefix)), None)
