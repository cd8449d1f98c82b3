"""Errors whose message is written for the user."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Future


class HedgerowError(Exception):
    """Something the user can fix. The command line prints the message without a traceback."""


class InputError(HedgerowError, ValueError):
    """A bad event, setting or file. ``reason`` is a stable code for programs."""

    def __init__(self, detail: str, reason: str = "invalid") -> None:
        super().__init__(detail)
        self.reason = reason


class CompilingError(HedgerowError):
    """A tenant's learner is being compiled in the background. Try again when ``job`` is done."""

    def __init__(self, detail: str, job: "Future[Any]") -> None:
        super().__init__(detail)
        self.job = job


class StateError(HedgerowError):
    """Stored state that this release cannot use."""


class DamagedStateError(StateError):
    """Stored state that is unreadable. Where a changelog holds another copy, it can be restored from there."""
