"""A table's rows, each a question and its label, and batches of their events."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec.json import encode
from numpy.typing import NDArray

from hedgerow.events.batches import Inputs, Origin
from hedgerow.events.inputs import Kind
from hedgerow.events.rounds import Rounds
from hedgerow.jit import Ints, Words


class Rows(NamedTuple):
    """Parallel arrays. ``questions`` and ``labels`` hold numbers, or else the fields of each event in a dict."""

    numbers: Ints  # from 0, in the order of the questions
    lines: Ints
    tenant: Ints  # a place in ``Names.tenants``
    ids: NDArray[Any]  # texts, or numbers that follow ``Names.id_prefix``
    questions: NDArray[Any]
    labels: NDArray[Any]
    labelled: NDArray[np.bool_]
    weights: Words  # of rows of numbers; the others have theirs in ``questions``
    times: Words  # in microseconds
    label_times: Words

    @property
    def size(self) -> int:
        return len(self.lines)

    def take(self, chosen: Any) -> "Rows":
        return Rows(*(column[chosen] for column in self))


def join_rows(parts: Sequence[Rows]) -> Rows:
    return parts[0] if len(parts) == 1 else Rows(*map(np.concatenate, zip(*parts, strict=True)))


class Names(NamedTuple):
    """What all the rows of a table share."""

    file: str
    tenants: list[str]
    experts: Sequence[str]
    id_prefix: str


@dataclass
class RowBatch:
    names: Names
    rows: Rows
    kinds: Ints
    row: Ints  # by event
    times: Ints

    @property
    def lines(self) -> Ints:
        return self.rows.lines[self.row]

    @cached_property
    def tenants(self) -> list[str]:
        return list(map(self.names.tenants.__getitem__, self.rows.tenant[self.row].tolist()))

    @cached_property
    def rounds(self) -> Rounds | None:
        rows, names = self.rows, self.names
        if rows.questions.dtype == object:
            return None
        present, tenant = np.unique(rows.tenant, return_inverse=True) if len(names.tenants) > 1 else ([0], rows.tenant)
        tenants = [names.tenants[code] for code in present]
        events = self.kinds, self.row, self.times
        weights = None if (rows.weights == 1).all() else rows.weights
        cells = rows.questions, rows.labels
        return Rounds(tenants, names.experts, tenant, self.ids(), *cells, *events, self._origin, weights)

    def inputs(self) -> Inputs:
        if self.rounds:
            return self.rounds.inputs()
        ids, rows, kinds = self.ids(), self.rows, self.kinds.tolist()
        values = [
            encode({"tenant": tenant, "id": ids[row]} | (rows.questions if kind == Kind.QUESTION else rows.labels)[row])
            for kind, row, tenant in zip(kinds, self.row.tolist(), self.tenants, strict=True)
        ]
        return Inputs(kinds, values, self.times.tolist(), self._origin)

    def cut(self, start: int, stop: int) -> "RowBatch":
        used, row = np.unique(self.row[start:stop], return_inverse=True)
        return RowBatch(self.names, self.rows.take(used), self.kinds[start:stop], row, self.times[start:stop])

    def ids(self) -> list[str]:
        ids, prefix = self.rows.ids, self.names.id_prefix
        return ids.tolist() if ids.dtype == object else [f"{prefix}{number}" for number in ids.tolist()]

    @property
    def _origin(self) -> Any:
        """It must not refer to the batch, which would then wait for the garbage collector."""
        file, lines, row = self.names.file, self.rows.lines, self.row

        def origin(position: int) -> Origin:
            return file, 0, int(lines[row[position]])

        return origin
