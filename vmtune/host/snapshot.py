"""A host as the JSON that `--host` reads back."""

import logging
from typing import Any

import msgspec

from vmtune.common.spelling import suggest
from vmtune.common.stored import decode_stored
from vmtune.common.text import blank_prompts, excerpt
from vmtune.host.identity import canonical_arch, canonical_vendor
from vmtune.host.model import Cpu, Device, Host, Node

log = logging.getLogger(__name__)

_MOST_WARNINGS = 5


def snapshot_json(host: Host) -> str:
    """One line for each CPU, node and device, so that two snapshots can be compared with diff."""

    def line(value: object) -> str:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()

    def field(name: str, value: object) -> str:
        if name in ("cpus", "nodes", "devices") and isinstance(value, tuple) and value:
            return f'  "{name}": [\n' + ",\n".join(f"    {line(item)}" for item in value) + "\n  ]"
        return f'  "{name}": {line(value)}'

    return "{\n" + ",\n".join(field(*item) for item in msgspec.structs.asdict(host).items()) + "\n}\n"


def parse_snapshot(text: str, origin: str) -> Host:
    """People edit snapshots to try another machine, so the names that rules branch on may be in any spelling."""
    host = decode_stored(text, Host, origin, "a host snapshot")
    _warn_of_unknown_keys(msgspec.json.decode(blank_prompts(text)), origin)
    return msgspec.structs.replace(host, arch=canonical_arch(host.arch), vendor=canonical_vendor(host.vendor))


def _warn_of_unknown_keys(document: dict[str, Any], origin: str) -> None:
    """A mistyped key would otherwise leave its fact unknown without a word. A later release may have added it."""
    lists = (document.get(key) for key in ("cpus", "nodes", "devices"))
    kinds: tuple[type[msgspec.Struct], ...] = (Host, Cpu, Node, Device)
    for kind, entries in zip(kinds, ([document], *lists), strict=True):
        known = kind.__struct_fields__
        for key in sorted({key for entry in entries or () for key in entry}.difference(known))[:_MOST_WARNINGS]:
            log.warning("%s: the unknown key %s is ignored. %s", origin, excerpt(key), suggest(key, known))
