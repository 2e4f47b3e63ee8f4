"""Running vmtune's commands in this process, and checking that what they print is well formed."""

import csv
import io
import json
import re
import subprocess
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

import click
import yaml
from click.testing import CliRunner
from lxml import etree

from fuzzing.mutations import MARKUP, NEW_LINE, SUBSTITUTION
from vmtune.cli.main import cli
from vmtune.cli.output import say
from vmtune.errors import VmtuneError

PROJECT = Path(__file__).parents[2]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_FORMULA = re.compile(r"\s*(?:[=+@]|-(?![0-9]|inf))")
_FENCED = re.compile(r"^(```+).*?^\1$", re.MULTILINE | re.DOTALL)
_QUOTED = re.compile(r"""^ *#.*|"'"|'[^']*'""", re.MULTILINE)
_CONFIGURATIONS = ("nova", "kubevirt", "proxmox", "xl", "tuned", "systemd", "cmdline")

T = TypeVar("T")


def vmtune(*arguments: str, form: str = "text") -> str:
    """The command's stdout, which must be a sound `form`. Its errors are raised."""
    with CliRunner().isolation() as (stdout, _, _):
        try:
            with suppress(click.exceptions.Exit):
                cli.main(arguments, "vmtune", standalone_mode=False)
        except VmtuneError as error:
            say("error", str(error))
            raise
        output = stdout.getvalue().decode()
    check_form(output, form)
    return output


def formatted(form: str, *arguments: str) -> str:
    return vmtune(*arguments, "--format", form, form=form)


def pick(data: bytes, choices: Sequence[T], purpose: str = "") -> T:
    """A choice that the input alone decides, so that a saved input fails the same way again."""
    return choices[zlib.crc32(purpose.encode() + data) // 7 % len(choices)]


def saved(data: bytes, name: str = "input") -> str:
    Path(name).write_bytes(data)
    return name


def contents(paths: Iterable[Path], most_bytes: int = 64 * 1024) -> list[bytes]:
    """Large files would cost time and add nothing."""
    return [path.read_bytes() for path in sorted(paths) if path.stat().st_size <= most_bytes]


def check_form(output: str, form: str) -> None:
    if form in ("hook", "virt-install"):
        _check_script(output)
        return
    assert not _CONTROL.search(output), f"a control character in {form}"
    if form in ("json", "sarif"):
        json.loads(output, parse_constant=_not_json)
    elif form in ("xml", "junit") and output:
        etree.fromstring(output.encode())
    elif form in ("html", "markdown"):
        assert MARKUP not in _FENCED.sub("", output), f"unescaped text in {form}"
    elif form == "csv":
        cells = (cell for row in csv.reader(io.StringIO(output)) for cell in row)
        assert not any(map(_FORMULA.match, cells)), "a formula in CSV"
    elif form == "kubevirt":
        list(yaml.safe_load_all(output))
    if form in _CONFIGURATIONS:
        assert NEW_LINE not in output, f"a stray line in {form}"
        assert form == "xl" or SUBSTITUTION not in _QUOTED.sub("", output), f"unquoted text in {form}"


def _check_script(script: str) -> None:
    syntax = subprocess.run(["bash", "-n"], input=script, capture_output=True, text=True, check=False)
    assert syntax.returncode == 0, syntax.stderr
    bare = _QUOTED.sub("", script)
    assert SUBSTITUTION not in bare and NEW_LINE not in bare, "unquoted text in a script"


def _not_json(constant: str) -> NoReturn:
    raise AssertionError(f"{constant} in JSON")
