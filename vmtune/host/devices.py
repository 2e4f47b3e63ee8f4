"""Find a PCI function by any name that an operator would use for it."""

import os
import re

from vmtune.common.text import excerpt
from vmtune.errors import InputError
from vmtune.host.model import Device, Host

PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
BRIDGE_CLASS = "06"
_TYPED_ADDRESS = re.compile(r"(?:pci[_@])?(?:([0-9a-f]{1,8})[:_])?([0-9a-f]{1,2})[:_]([0-9a-f]{1,2})[._]([0-7])")
_PART_OF = re.compile(r"(.*\d)p\d+|((?:[shv]|xv)d[a-z]+)\d+|(.+)\.\d+")  # a partition or a VLAN


def pci_address(text: str) -> str | None:
    """`0000:3b:00.0` for that, `3b:00.0` or `pci_0000_3b_00_0`; None for anything else."""
    match = _TYPED_ADDRESS.fullmatch(text.strip().lower())
    if not match:
        return None
    domain, bus, slot, function = (int(part or "0", 16) for part in match.groups())
    return f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"


def find_device(host: Host, wanted: str) -> Device:
    """The function with this PCI address, or under this interface, disk, partition or /dev path."""
    if host.devices is None:
        raise InputError(
            f"the host's description lists no PCI devices, so {excerpt(wanted)} cannot be located",
            "Describe the host with `vmtune host --format json` or `lstopo --of xml`.",
        )
    found = matching_devices(host, wanted)
    if not found:
        named = [f"a GPU ({device.address})" for device in host.devices if device.is_gpu]
        named += [f"{name} ({device.address})" for device in host.devices for name in device.names[:1]]
        known = f"It has {', '.join(named[:12])}. " if named else ""
        raise InputError(f"the host has no device {excerpt(wanted)}", f"{known}`vmtune host` lists the devices.")
    if len({device.node for device in found}) > 1:
        places = ", ".join(f"{device.address} on node {device.node}" for device in found)
        raise InputError(f"{wanted} spans devices on several nodes: {places}", "Name one of them by its address.")
    return found[0]


def matching_devices(host: Host, wanted: str) -> list[Device]:
    """Every function that `wanted` may mean: a bond or an array has several."""
    devices = host.devices or ()
    if address := pci_address(wanted):
        return [device for device in devices if device.address == address]
    if wanted.startswith("/dev/") and "\0" not in wanted and host.name == os.uname().nodename:
        wanted = os.path.realpath(wanted)  # /dev/disk/by-id means something on its own machine only
    name = wanted.removeprefix("/dev/").removeprefix("mapper/")
    whole = _PART_OF.fullmatch(name)
    for candidate in (name, *filter(None, whole.groups() if whole else ())):
        if found := [device for device in devices if candidate in device.names]:
            return found
    return []
