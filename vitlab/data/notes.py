"""Phrases shared by the notes and errors about data."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def listed(names: Iterable[object], limit: int = 5) -> str:
    """Return the first few names as text, so that a message about a thousand classes stays one line."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest
