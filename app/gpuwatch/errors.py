"""The error that users are meant to read."""

from __future__ import annotations

from collections.abc import Iterable


class UsageError(ValueError):
    """Bad usage or input. The message gives the cause and the remedy."""


def nearest(name: str, known: Iterable[str], noun: str) -> str:
    """A sentence that offers the closest of the known names, or else lists them."""
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if close := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    if not by_lower_case:
        return f"There are no {noun}."
    return f"The {noun} are: {', '.join(by_lower_case.values())}."
