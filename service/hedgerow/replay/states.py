"""Files of learned state: one snapshot, or an import event on each line."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import msgspec

from hedgerow.errors import InputError
from hedgerow.events.base import explained
from hedgerow.events.inputs import Control
from hedgerow.events.settings import Snapshot

ANY_TENANT = ""


def import_event(tenant: str, snapshot: Snapshot) -> bytes:
    return msgspec.json.encode({"tenant": tenant, "action": "import", "snapshot": _plain(snapshot)})


def write_states(path: Path, states: Iterable[tuple[str, Snapshot]], as_events: bool) -> bool:
    """Returns False, and leaves the file as it was, if there are none."""
    states = iter(states)
    if (first := next(states, None)) is None:
        return False
    with path.open("wb") as file:
        for tenant, snapshot in chain([first], states):
            file.write((import_event(tenant, snapshot) if as_events else msgspec.json.encode(_plain(snapshot))) + b"\n")
    return True


def read_states(path: Path) -> dict[str, Snapshot]:
    """By tenant. A bare snapshot is for ``ANY_TENANT``."""
    try:
        values = msgspec.json.Decoder().decode_lines(path.read_text("utf-8-sig"))
        with explained():
            if len(values) == 1 and "action" not in values[0]:
                return {ANY_TENANT: Snapshot.model_validate(values[0])}
            events = [Control.model_validate(value) for value in values]
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not an exported state: {error}") from None
    if not events or not all(event.snapshot for event in events):
        raise InputError(f"{path} is not an exported state: each line must be an import event")
    return {event.tenant: event.snapshot for event in events if event.snapshot}


def _plain(snapshot: Snapshot) -> object:
    return snapshot.model_dump(mode="json", exclude_none=True)
