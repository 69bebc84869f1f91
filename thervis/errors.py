"""The one exception that users are meant to see."""

from collections.abc import Sequence


class ThervisError(Exception):
    """A problem with a file, name or setting. The message names it and says what to do."""


def listed(names: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
