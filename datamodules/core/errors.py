"""The one exception for mistakes that the user can mend."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Its message is one line that names the file, column or key, and the fix."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known name, or else the choices."""
    choices = list(known)
    if close := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices[:25])}{', ...' if len(choices) > 25 else '.'}"
