"""Ways to damage an input. Most keep its syntax, since only then does it get past the first parser."""

import copy
import json
import re
from collections.abc import Iterator
from random import Random
from typing import Any

from lxml import etree

MARKUP = "<blink onload='x'>"
"""Must never reach an HTML or Markdown page unescaped."""
SUBSTITUTION = "$(exit 9)"
"""Must never reach a script unquoted."""
NEW_LINE = "\nstray=1"
"""Must never start a line of a configuration."""

NUMBERS = (
    *(0, 0, 1, 1, 2, 3, 5, 7, 8, 16, 63, 64, 255, 256, 1023, 2048, 4096, 16383, 65535, 65536, -1, -2),
    *(2**20, 2**31, 2**32, 2**42, 2**53, 2**63 - 1, 2**64, 10**19, 10**400),
)
FRACTIONS = (0.0, -1.5, 0.5, 5e-324, 1e-300, 1e-30, 1e30, 1e300, 1.7e308)
TEXTS = (
    *("", " ", "-", "=1+1", "-x", "@a", SUBSTITUTION, "`x`", "'", '"', "\\", "%s", "{0}", "{name}", "$\\x^{$", "[/]"),
    *(MARKUP, "]]>", "--", "&", NEW_LINE, "a\rb", "\t", "\x1b[2J", "\x00", "\x85", "\u2028", "\uffff", "\udc80"),
    *("²", "٣", "1e999", "nan", "inf", "0x10", "1.5", "1,5", "1_0", "9" * 5000, "0-4000000000", "0-16383", "3-1", "^0"),
    *("auto", "all", "true", "..", "/", ":", ",", "1K", "4095T", "100%", "é" * 300),
)
_TOKEN = re.compile(r"[0-9]+|[^\W\d][\w-]*")
_QUOTED = re.compile(r'(?<=")[^"\n]*(?=")')


def mutate_bytes(rng: Random, data: bytes, other: bytes) -> bytes:
    start = rng.randrange(len(data) + 1)
    end = start + rng.choice((0, 1, 1, 2, 4, 64))
    donor = rng.randrange(len(other) + 1)
    patch = rng.choice((rng.randbytes(end - start), b"\xff" * (end - start), bytes(end - start), other[donor:][:40]))
    return data[:start] if rng.random() < 0.1 else data[:start] + patch + data[end:]


def mutate_text(rng: Random, data: bytes, other: bytes) -> bytes:
    if rng.random() < 0.1:
        return mutate_bytes(rng, data, other)
    return encode(_damaged_text(rng, decode(data), decode(other)))


def mutate_xml(rng: Random, data: bytes, other: bytes) -> bytes:
    try:
        root, donor = etree.fromstring(data), etree.fromstring(other)
        if rng.random() < 0.95:
            _damage_tree(rng, root, donor)
            return etree.tostring(root)
    except (etree.XMLSyntaxError, ValueError):  # it is no longer XML, or XML cannot hold the new text
        pass
    return mutate_text(rng, data, other)


def mutate_json(rng: Random, data: bytes, other: bytes) -> bytes:
    try:
        holder, donor = [json.loads(data)], [json.loads(other)]
    except ValueError:
        return mutate_text(rng, data, other)
    if rng.random() < 0.05:
        return mutate_text(rng, data, other)
    # By name first, or the entries of long lists would crowd out the fields that occur once.
    by_name: dict[str, list[tuple[Any, Any]]] = {}
    for name, container, key in _slots(holder):
        by_name.setdefault(name, []).append((container, key))
    name = rng.choice(list(by_name))
    donated = [container[key] for other_name, container, key in _slots(donor) if other_name == name]
    slots = by_name[name]
    for container, key in slots[::-1] if rng.random() < 0.2 else [rng.choice(slots)]:
        _damage_slot(rng, container, key, donated)
    return json.dumps(holder[0] if holder else None).encode()


def mutate_any(rng: Random, data: bytes, other: bytes) -> bytes:
    return {b"<": mutate_xml, b"{": mutate_json}.get(data[:1], mutate_text)(rng, data, other)


def mutate_lines(rng: Random, data: bytes, other: bytes) -> bytes:
    """For text in which some lines end in JSON."""
    lines = data.split(b"\n")
    index = rng.randrange(len(lines))
    head, brace, rest = lines[index].partition(b"{")
    if not brace or rng.random() < 0.3:
        return mutate_text(rng, data, other)
    lines[index] = head + mutate_json(rng, brace + rest, brace + rest)
    return b"\n".join(lines)


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _damaged_text(rng: Random, text: str, other: str) -> str:
    tokens = list((_QUOTED if rng.random() < 0.2 else _TOKEN).finditer(text))
    if tokens and rng.random() < 0.6:
        token = rng.choice(tokens)
        new = _damaged_value(rng, token[0], _TOKEN.findall(other))
        if token.re is _QUOTED:
            new = json.dumps(new)[1:-1]
        return text[: token.start()] + new + text[token.end() :]
    lines = text.split("\n")
    index = rng.randrange(len(lines))
    donated = rng.choice(other.split("\n"))
    lines[index : index + 1] = rng.choice(([], [lines[index]] * 2, [donated], [donated, lines[index]]))
    return "\n".join(lines)


def _damaged_value(rng: Random, value: str, donated: list[str]) -> str:
    if rng.random() < 0.3 and donated:
        return rng.choice(donated)
    if rng.random() < 0.7 and (numbers := list(re.finditer("[0-9]+", value))):
        number = rng.choice(numbers)
        return f"{value[: number.start()]}{rng.choice(NUMBERS)}{value[number.end() :]}"
    return rng.choice(("", value)) + rng.choice(TEXTS if rng.random() < 0.8 else (MARKUP, SUBSTITUTION, NEW_LINE))


def _damage_tree(rng: Random, root: etree._Element, donor: etree._Element) -> None:
    tag = rng.choice(sorted({str(each.tag) for each in root.iter("*")}))
    element = rng.choice(list(root.iter(tag)))
    cousins, parent = list(donor.iter(tag)), element.getparent()
    action = rng.choice(("value", "value", "value", "graft", "graft", "adopt", "forget", "remove", "repeat"))
    if action == "graft" and (children := [child for cousin in cousins for child in cousin]):
        child = copy.deepcopy(rng.choice(children))
        if isinstance(child.tag, str) and (old := element.find(child.tag)) is not None and rng.random() < 0.7:
            element.remove(old)
        element.append(child)
    elif action == "adopt" and cousins:
        element.attrib.update(rng.choice(cousins).attrib)
    elif action == "forget" and element.attrib:
        del element.attrib[rng.choice(element.keys())]
    elif action == "remove" and parent is not None:
        parent.remove(element)
    elif action == "repeat" and parent is not None:
        element.addnext(copy.deepcopy(element))
    elif name := rng.choice([*element.keys(), *[""] * (not element.attrib or bool((element.text or "").strip()))]):
        element.set(name, _damaged_value(rng, element.get(name, ""), [each.get(name, "") for each in cousins]))
    else:
        element.text = _damaged_value(rng, element.text or "", [each.text or "" for each in cousins])


def _slots(container: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        inner = re.sub("[0-9]+", "", key) if isinstance(key, str) else f"{name}[]"
        yield inner, container, key
        if isinstance(container[key], dict | list):
            yield from _slots(container[key], inner)


def _damage_slot(rng: Random, container: Any, key: Any, donated: list[Any]) -> None:
    value, luck = container[key], rng.random()
    if luck < 0.15:
        del container[key]
    elif luck < 0.25 and isinstance(container, dict):
        container[_damaged_value(rng, key, list(container))] = container.pop(key)
    elif luck < 0.25:
        container.insert(key, copy.deepcopy(value))
    elif luck < 0.4 and donated:
        container[key] = copy.deepcopy(rng.choice(donated))
    elif luck < 0.45 or value is None:
        container[key] = rng.choice((None, True, [], {}, "", 0, [0], [65535]))
    elif isinstance(value, str):
        several = len(_TOKEN.findall(value)) > 3
        container[key] = _damaged_text(rng, value, value) if several else _damaged_value(rng, value, [])
    elif isinstance(value, bool):
        container[key] = not value
    elif isinstance(value, int | float):
        container[key] = rng.choice(NUMBERS if isinstance(value, int) else FRACTIONS)
    else:
        container[key] = value[: rng.randrange(3)] if isinstance(value, list) else {}
