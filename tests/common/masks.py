"""CPU masks, which vmtune reads and never writes."""

from collections.abc import Iterable


def format_mask(ids: Iterable[int]) -> str:
    """Write the kernel's mask form, `1,00000003`."""
    bits = sum(1 << number for number in set(ids))
    shifts = reversed(range(0, bits.bit_length() or 1, 32))
    return ",".join(f"{bits >> shift & 0xFFFFFFFF:08x}" for shift in shifts).lstrip("0") or "0"
