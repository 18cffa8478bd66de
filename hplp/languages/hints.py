"""Hints for names that nothing defines."""

from collections.abc import Iterable


def suggestion(name: str, known: Iterable[str]) -> str:
    """A hint that names what was probably meant, or nothing."""
    from difflib import get_close_matches

    spellings = {other.lower(): other for other in known}
    close = get_close_matches(name.lower(), spellings, 1)
    return f"did you mean {spellings[close[0]]}?" if close else ""
