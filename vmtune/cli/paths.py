"""What the paths on a command line imply: a format, the files in a folder, or an input about to be lost."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from vmtune.errors import InputError

_FORMATS_BY_SUFFIX = {
    ".csv": "csv",
    ".html": "html",
    ".json": "json",
    ".md": "markdown",
    ".sarif": "sarif",
    ".xml": "junit",
}


def is_folder(output: str | None) -> bool:
    return output is not None and (output.endswith("/") or os.path.isdir(output))


def implied_format(output: str | None, formats: Collection[str]) -> str | None:
    """The one of `formats` that the name of the -o file asks for."""
    implied = _FORMATS_BY_SUFFIX.get(Path(output).suffix.lower()) if output and not is_folder(output) else None
    return implied if implied in formats else None


def files_in(folder: str, suffix: str, hint: str) -> list[str]:
    found = sorted(map(str, Path(folder).glob(f"*{suffix}")))
    if not found:
        raise InputError(f"the folder {folder} holds no {suffix} files", hint)
    return found


def with_folders_opened(domains: Iterable[str]) -> tuple[str, ...]:
    """A folder stands for its XML files. It needs a slash, since a guest often has a folder of its own name."""
    hint = "vmtune gen -o DIR/ writes them, and so does virsh dumpxml."
    return tuple(
        path
        for word in domains
        for path in (files_in(word, ".xml", hint) if "/" in word and os.path.isdir(word) else [word])
    )


def refuse_overwriting(output: str | None, inputs: Iterable[str | None]) -> None:
    """For a command whose product is of another kind than these inputs."""
    if output is None or output == "-" or not os.path.isfile(output):
        return
    for path in inputs:
        if path and os.path.isfile(path) and os.path.samefile(path, output):
            raise InputError(f"-o would overwrite {path}, which this command reads", "Give the output another name.")
