"""The JSON that users keep: snapshots, results and journals, each with a format number."""

from typing import TypeVar

import msgspec

from vmtune.common.text import blank_prompts
from vmtune.errors import InputError

FORMAT = 1

T = TypeVar("T")


class _Header(msgspec.Struct):
    format: object = None


def check_format(number: object, name: str) -> None:
    if type(number) is not int or number < 1:
        raise InputError(f"{name} has no valid format number", f"Files that vmtune reads carry format {FORMAT}.")
    if number > FORMAT:
        raise InputError(
            f"{name} has format {number}, and this vmtune reads up to format {FORMAT}", "Upgrade vmtune to open it."
        )


def decode_stored(text: str, kind: type[T], name: str, description: str) -> T:
    """Read `text` as `kind`. The description names it in errors: "a host snapshot"."""
    body = blank_prompts(text)
    try:
        check_format(msgspec.json.decode(body, type=_Header).format, name)
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{name} cannot be read as {description}: {error}", "Check that it is the right file, and whole."
        ) from None


def to_json(value: object) -> str:
    """Indented JSON with a final newline. Sets and dictionary keys come out sorted."""
    plain = msgspec.to_builtins(value, order="deterministic")
    return msgspec.json.format(msgspec.json.encode(plain), indent=2).decode() + "\n"
