"""Devices that need shared memory, and those that are passed through."""

from collections.abc import Iterator

from vmtune.checks.finding import Fault, rule
from vmtune.checks.lint.guest import Guest, known
from vmtune.checks.lint.wording import RETUNE, named, some
from vmtune.domain.parts import HostDevice


def _placed(guest: Guest) -> Iterator[tuple[HostDevice, int]]:
    """Each passed-through function with its host node, on a host where that matters."""
    if guest.domain.host_devices and len(guest.host.node_cpus) > 1:
        by_address = {device.address: device for device in known(guest.host.devices, "its PCI devices")}
        devices = [
            (device, by_address[device.address].node)
            for device in guest.domain.host_devices
            if device.address in by_address
        ]
        yield from ((device, node) for device, node in devices if node is not None)
        for device, node in devices:
            known(node, f"the node of {device.address}")


@rule("shared-memory-missing", "error", "devices")
def shared_memory_missing(guest: Guest) -> Iterator[Fault]:
    """vhost-user and virtiofs are served by another process, which must be able to map all of the guest's RAM."""
    domain = guest.domain
    needy = [device for device in domain.devices if device.needs_shared_memory]
    stated = {access or domain.backing.access for access in [cell.access for cell in domain.cells] or [None]} == {
        "shared"
    }
    # memfd is shared by default, which is enough for an interface. For the others libvirt wants it said.
    if needy := [device for device in needy if not (domain.shared_memory if device.kind == "interface" else stated)]:
        what = some([f"the {device.driver.get('type', 'vhost-user')} {device.kind}" for device in needy])
        private = [cell.id for cell in guest.domain.cells if cell.access == "private"]
        fix = "Add to <memoryBacking>:\n<source type='memfd'/>\n<access mode='shared'/>"
        if private:
            fix = f"Set memAccess='shared' on {named('cell', private)}."
        yield guest.fault(needy[0].line, f"{what} needs shared memory, and the guest's is not marked so", fix)


@rule("device-missing", "error", "devices")
def device_missing(guest: Guest) -> Iterator[Fault]:
    """A function is passed through by its address, which changes when cards move, and only behind an IOMMU."""
    passed = guest.domain.host_devices
    if not passed:
        return
    if guest.host.iommu is False and guest.host.arch != "s390x":
        fix = "Turn on VT-d or AMD-Vi in the firmware, and on Intel boot with intel_iommu=on."
        yield guest.fault(passed[0].line, f"the host has no active IOMMU to pass {passed[0].address} through", fix)
    addresses = {device.address for device in known(guest.host.devices, "its PCI devices")}
    for device in passed:
        if device.address not in addresses:
            fix = "Look up its address with `vmtune host` or lspci. Hexadecimal numbers need their 0x."
            yield guest.fault(device.line, f"the host has no PCI function {device.address}", fix)


@rule("device-remote", "warning", "devices")
def device_remote(guest: Guest) -> Iterator[Fault]:
    """The device's DMA and interrupts cross the interconnect on their way to the guest."""
    host = guest.host
    running = {host.cpu_by_id[cpu].node for cpu in guest.domain.vcpu_cpus & host.online}
    for device, node in _placed(guest):
        if node not in host.node_cpus or guest.domain.auto_placement:
            continue
        fix = f"Move the guest to {named('CPU', host.node_cpus[node])}. {RETUNE}"
        if not running:
            yield guest.fault(device.line, f"{device.address} is on node {node}, and the vCPUs run anywhere", fix)
        elif node not in running:
            others = named("node", (other for other in running if other is not None))
            yield guest.fault(device.line, f"{device.address} is on node {node}, and the vCPUs run on {others}", fix)


@rule("device-wrong-cell", "warning", "devices")
def device_wrong_cell(guest: Guest) -> Iterator[Fault]:
    """The guest learns a device's cell only from an expander bus, and otherwise puts its queues anywhere."""
    domain = guest.domain
    if len(domain.cells) < 2 or not guest.x86 or not domain.host_devices:
        return
    fix = "Put it under a pcie-expander-bus whose <target><node> is the cell beside it. " + RETUNE
    nodes = {device.address: device.node for device in guest.host.devices or ()}
    for device in domain.host_devices:
        node = nodes.get(device.address)
        beside = [cell.id for cell in domain.cells if guest.nodes_under(cell.vcpus) == {node}]
        if device.cell is None and (beside or device.address not in nodes):
            yield guest.fault(
                device.line, f"{device.address} is under the root bus of a guest with {len(domain.cells)} cells", fix
            )
        elif beside and device.cell not in beside:
            message = (
                f"{device.address} appears on cell {device.cell}, but its node {node} holds {named('cell', beside)}"
            )
            yield guest.fault(device.line, message, fix)
    for device in domain.host_devices:
        if device.address in nodes:
            known(nodes[device.address], f"the node of {device.address}")


@rule("iommu-setup", "error", "devices")
def iommu_setup(guest: Guest) -> Iterator[Fault]:
    """libvirt or QEMU refuses a guest's Intel IOMMU without the settings that go with it."""
    domain, iommu = guest.domain, guest.domain.iommu
    if iommu is None or iommu.model != "intel":
        return
    remaps = iommu.driver.get("intremap") == "on"
    if not domain.q35:
        yield guest.fault(iommu.line, "the IOMMU is on a machine that is not q35", "Use machine='q35'.")
    if remaps and domain.features.get("ioapic") != "qemu":
        yield guest.fault(
            iommu.line, "intremap is on without QEMU's I/O APIC", "Add <ioapic driver='qemu'/> to <features>."
        )
    if iommu.driver.get("eim") == "on" and not remaps:
        yield guest.fault(iommu.line, "eim is on without intremap", "Add intremap='on' to the IOMMU's <driver>.")
    if domain.host_devices and iommu.driver.get("caching_mode") != "on":
        message = f"{domain.host_devices[0].address} is passed through, and the IOMMU has no caching mode"
        yield guest.fault(iommu.line, message, "Add caching_mode='on' to the IOMMU's <driver>.")
