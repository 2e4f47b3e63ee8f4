"""A table that a suite asks to have drawn from its results."""

import msgspec


class SuiteTable(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    title: str
    bench: str
