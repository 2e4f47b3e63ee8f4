"""Help with a mistyped name."""

from collections.abc import Iterable


def nearest_name(word: str, choices: Iterable[str], cutoff: float = 0.5) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower()[:100], list(choices), 1, cutoff)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    """An error's hint: the nearest right name, or else all of them."""
    names = sorted(choices)
    nearest = nearest_name(word, names)
    return f"Did you mean {nearest}?" if nearest else f"Choose from: {', '.join(names)}."
