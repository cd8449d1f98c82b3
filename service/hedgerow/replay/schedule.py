"""When each row's label arrives.

Every event has a turn: a row's number, or a time. Events go in the order of their turns, and a question goes before
a label of the same turn, as it does in the service. So no prediction sees a label that came at its own instant.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from hedgerow.events.inputs import Kind
from hedgerow.jit import Words
from hedgerow.replay.rows import Names, RowBatch, Rows, join_rows

BATCH = 2**15  # labels that land after the last question


def in_arrival_order(chunks: Iterable[Rows], names: Names, delay: int | None) -> Iterator[RowBatch]:
    """Row t's label lands just after question t + ``delay``. With None it lands at its time, and rows are sorted."""
    waiting: list[tuple[Words, Rows]] = []  # runs of labels by rising turn
    clock = -math.inf
    for rows in chunks:
        if not rows.size:
            continue
        asked = np.fmax.accumulate(np.fmax(rows.times, clock))
        asked[np.isinf(asked)], clock = 0, asked[-1]
        turns = asked if delay is None else rows.numbers.astype(np.float64)
        due = np.maximum(rows.label_times, turns) if delay is None else turns + delay
        horizon = turns[-1] + (delay is not None)  # The next question's turn is at least this.

        cuts = [int(run.searchsorted(horizon)) for run, _ in waiting]
        landing = [(run[:cut], old.take(slice(cut))) for (run, old), cut in zip(waiting, cuts, strict=True) if cut]
        waiting = [
            (run[cut:], old.take(slice(cut, None)))
            for (run, old), cut in zip(waiting, cuts, strict=True)
            if cut < len(run)
        ]
        soon, later = (np.flatnonzero(rows.labelled & side) for side in (due < horizon, due >= horizon))
        if len(later):
            later = later[due[later].argsort(kind="stable")]
            waiting.append((due[later], rows.take(later)))

        joined = join_rows([rows, *(old for _, old in landing)])
        every = np.concatenate([turns, *(run for run, _ in landing), due[soon]])
        order = every.argsort(kind="stable")
        kinds = np.where(order < rows.size, Kind.QUESTION, Kind.LABEL)
        times = every[order] if delay is None else asked[np.maximum((kinds == Kind.QUESTION).cumsum() - 1, 0)]
        yield RowBatch(
            names, joined, kinds, np.concatenate([np.arange(joined.size), soon])[order], _milliseconds(times)
        )
    if waiting:
        yield from _the_rest(waiting, names, 0 if math.isinf(clock) else clock, delay is None)


def _the_rest(waiting: list[tuple[Words, Rows]], names: Names, clock: float, timed: bool) -> Iterator[RowBatch]:
    turns, rows = np.concatenate([run for run, _ in waiting]), join_rows([old for _, old in waiting])
    order = turns.argsort(kind="stable")
    times = turns[order] if timed else np.full(len(order), clock)
    times[np.isinf(times)] = times[np.isfinite(times)].max(initial=clock)
    for start in range(0, len(order), BATCH):
        some, part = rows.take(order[start : start + BATCH]), times[start : start + BATCH]
        yield RowBatch(names, some, np.full(some.size, Kind.LABEL), np.arange(some.size), _milliseconds(part))


def _milliseconds(times: Words) -> np.ndarray:
    return (times / 1000).astype(np.int64)
