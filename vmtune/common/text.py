"""Text as people save it: any common encoding or line ending, pasted from a terminal or not."""

import codecs
import re
from collections.abc import Sequence

from vmtune.errors import InputError

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_EDGE_LINES = 1000  # prompts are looked for in this many, so that a large file is not split
_DECLARED = re.compile(rb"""<\?xml [^>]*encoding=["']((?:iso-?8859|windows|koi8|euc|shift|gb|big5)[\w-]*)""", re.I)
_UTF8_LETTER = re.compile(rb"[\xc2-\xd1][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")  # shows damaged UTF-8 for what it is
_TERMINAL_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\][^\x07\n]{0,256}\x07)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_PROMPT = re.compile(
    r"""[ \t]*(?:\([\w.-]+\)\ )?            # a virtual environment
    (?: \[?[\w.-]+@[\w.-]+[^\n$#%>="]{0,200}[$#%>]   # user@host:~$, [root@host ~]#
      | [\w.-]+:[~/][^\n$#]{0,200}[$#]      # host:~ #
      | (?:ba|z|k)?sh-[0-9.]+[$#]
      | (?:PS\ )?[A-Z]:\\[^\n>]{0,200}> | PS\ /[^\n>]{0,200}>
      | \u250c\u2500[^\n]{0,200} | \u2514\u2500+[$#]  # the two lines of Kali's
      | \[sudo\]\ [^\n=\#:]{1,100}:            # what sudo and ssh print between a prompt and the output
      | Warning:\ Permanently\ added | (?:Shared\ c|C)onnection\ to\ \S{1,255}\ closed\.
      | virsh\ \# | [$%>\u276f\u279c] | ```\w*
    )(?:\s|$)""",
    re.VERBOSE,
)


def encoding_of(data: bytes) -> str:
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return encoding
    if len(data) >= 4 and not any(data[1:64:2]) and all(data[0:64:2]):
        return "utf-16-le"
    if len(data) >= 4 and not any(data[0:64:2]) and all(data[1:64:2]):
        return "utf-16-be"
    try:
        data.decode()
    except UnicodeDecodeError:
        return _declared(data) or ("utf-8" if _UTF8_LETTER.search(data) else "cp1252")
    return "utf-8"


def _declared(data: bytes) -> str | None:
    """The encoding in an XML declaration, if it names a regional one."""
    match = _DECLARED.search(data[:4096])
    try:
        return codecs.lookup(match[1].decode()).name if match else None
    except LookupError:
        return None


def decode_text(data: bytes, name: str) -> str:
    """The text with `\\n` line ends, and without a byte order mark or terminal colours."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{name} is not text, mixes encodings or is cut short ({error.reason} at byte {error.start})",
            "Save it again as UTF-8.",
        ) from None
    if "\0" in text:
        raise InputError(f"{name} is not a text file", "Check the path, and unpack the file if it is compressed.")
    return _TERMINAL_ESCAPE.sub("", re.sub(r"\r+\n?", "\n", text))


def is_prompt(line: str) -> bool:
    return _PROMPT.match(line) is not None


def blank_prompts(text: str) -> str:
    """Empty the shell prompts above and below pasted output. Line numbers stay as they were."""
    text = "\n".join(_blanked(text.split("\n", _EDGE_LINES)))
    return "\n".join(reversed(_blanked(text.rsplit("\n", _EDGE_LINES)[::-1])))


def _blanked(lines: list[str]) -> list[str]:
    for index, line in enumerate(lines[:_EDGE_LINES]):
        if line.strip() and not is_prompt(line):
            lines[index] = line.removeprefix("\ufeff")  # the byte order mark of a file printed below a prompt
            break
        lines[index] = ""
    return lines


def printable(text: str) -> str:
    """Untrusted text made safe for a terminal or an XML document."""
    return _CONTROL.sub("?", _TERMINAL_ESCAPE.sub("", text))


def excerpt(text: str, length: int = 60) -> str:
    """A user's value, quoted and short enough for a message."""
    return repr(text if len(text) <= length else text[:length] + "...")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def some(phrases: Sequence[str], most: int = 3) -> str:
    """`db, web, cache and 4 more`."""
    return ", ".join(phrases[:most]) + (f" and {len(phrases) - most} more" if len(phrases) > most else "")
