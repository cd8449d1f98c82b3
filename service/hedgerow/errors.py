"""Errors whose message is written for the user."""


class HedgerowError(Exception):
    """Something the user can fix. The command line prints the message without a traceback."""


class InputError(HedgerowError, ValueError):
    """A bad event, setting or file. ``reason`` is a stable code for programs."""

    def __init__(self, detail: str, reason: str = "invalid") -> None:
        super().__init__(detail)
        self.reason = reason


class StateError(HedgerowError):
    """Stored state that this release cannot use."""


class DamagedStateError(StateError):
    """Stored state that is unreadable. Where a changelog holds another copy, it can be restored from there."""
