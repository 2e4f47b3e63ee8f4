"""The built-in machines behind `example:NAME`, so that a laptop can try a big server."""

from importlib.resources import files

import msgspec

from vmtune.errors import InputError
from vmtune.host.model import Host
from vmtune.host.synthetic import Shape, build_host


def example_shapes() -> dict[str, Shape]:
    """Every built-in machine, by name."""
    entries = sorted((files("vmtune.profiles") / "hosts").iterdir(), key=lambda entry: entry.name)
    return {
        entry.name.removesuffix(".toml"): msgspec.toml.decode(entry.read_bytes(), type=Shape)
        for entry in entries
        if entry.name.endswith(".toml")
    }


def example_host(name: str) -> Host:
    shapes = example_shapes()
    if name not in shapes:
        known = ", ".join(f"example:{known}" for known in shapes)
        raise InputError(f"there is no example host named {name!r}", f"Choose from {known}.")
    return build_host(shapes[name], f"example:{name}")
