"""What a file is turned into: batches of events in their order of arrival."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from hedgerow.events.batches import Inputs
from hedgerow.events.rounds import Rounds
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Ints
from hedgerow.tables import Table
from hedgerow.tables.notes import Notes

DEFAULT_TENANT = "default"
TICK = 2  # milliseconds from one row to the next, in a table that is paced


class Reading(NamedTuple):
    """How the user wants a file read."""

    tenant: str | None = None  # for events that name none
    delay: int | None = None
    labels: Path | Table | None = None  # the truths, if they are in a table of their own
    id_prefix: str = ""  # for the rows of a table that has no ids
    columns: Mapping[str, str] = {}  # by role: the name of the column that has it
    use: Sequence[str] = ()  # the only columns to use
    ignore: Sequence[str] = ()
    features: bool = False
    context: Sequence[str] = ()  # the columns that are features beside the advice
    sort: bool = False
    day_first: bool | None = None
    pace: bool = False  # whether a table with no times is given some; see ``clock``


SettingsFor = Callable[[str], Sequence[TenantSettings]]
"""The settings under which a tenant is to be run, one for each learner."""


class Batch(Protocol):
    @property
    def kinds(self) -> Ints: ...

    @property
    def times(self) -> Ints: ...

    @property
    def tenants(self) -> Sequence[str]:
        """By event. Empty for one that names none."""

    @property
    def lines(self) -> Ints:
        """By event: where it is in the file."""

    @property
    def rounds(self) -> Rounds | None:
        """The events as columns, if they are all numbers."""

    def inputs(self) -> Inputs:
        """The events as JSON. The offset of each is its line."""

    def cut(self, start: int, stop: int) -> "Batch": ...


@dataclass
class Source:
    """A file of events. Reading it adds to ``notes`` and ``faults``, which the reader takes away."""

    path: Path
    notes: Notes = field(default_factory=Notes)
    faults: list[tuple[int, str]] = field(default_factory=list)  # lines that could not become events, and why
    distinct: bool = False  # whether its ids are sure to differ
    one_tenant: bool = False  # whether it is sure to have no more
    delay: int | None = None  # the questions by which the user has each label held back
    paced_delay: int | None = None  # for a table that is paced: the rows after which a label lands
    longest_delay: float = 0.0  # of a label so far, in seconds
    echoed: Sequence[str] = ()  # which of series, target_time and horizon a table gives its questions
    levels: Sequence[float] = ()  # of the quantiles that a table holds

    def batches(self, advance: Callable[[float], None]) -> Iterator[Batch]:
        """``advance`` is told of the bytes read."""
        raise NotImplementedError
