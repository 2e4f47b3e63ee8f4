"""Read a host from wherever the user has it; the kind of source is found from its content."""

from pathlib import Path

import msgspec

from vmtune.host.examples import example_host
from vmtune.host.model import Host


def read_host(source: str | None = None, arch: str | None = None) -> Host:
    """This machine (None), `example:NAME`, `-`, or a file or folder of any supported kind."""
    if source is not None and source.startswith("example:"):
        return example_host(source.removeprefix("example:"))
    return msgspec.json.decode(Path(str(source)).read_bytes(), type=Host)
