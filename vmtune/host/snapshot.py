"""A host as the JSON that `--host` reads back."""

import msgspec

from vmtune.common.stored import decode_stored
from vmtune.host.identity import canonical_arch, canonical_vendor
from vmtune.host.model import Host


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
    return msgspec.structs.replace(host, arch=canonical_arch(host.arch), vendor=canonical_vendor(host.vendor))
