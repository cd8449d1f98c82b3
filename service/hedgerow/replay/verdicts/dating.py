"""The file's own times for the rounds of a table whose times go backwards, as when it is sorted by tenant.

The engine's clock never goes back, so it stamps such rows with the latest time that it has seen.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hedgerow.events.batches import Learned
from hedgerow.events.inputs import Kind
from hedgerow.model.scoring import TIME
from hedgerow.replay.batches import Batch
from hedgerow.replay.rows import RowBatch


def goes_back(batch: Batch) -> bool:
    if not isinstance(batch, RowBatch):
        return False
    return bool(((batch.times > batch.rows.times[batch.row] / 1000 + 1) & (batch.kinds == Kind.QUESTION)).any())


def redate(batch: Batch, learned: Sequence[Learned]) -> None:
    """``learned`` is what the batch's labels taught. Where some were rejected, the others' times are nearly right."""
    assert isinstance(batch, RowBatch)
    times = batch.rows.times[batch.row] / 1000
    labels, pieces = np.flatnonzero(batch.kinds == Kind.LABEL), defaultdict(list)
    for it in learned:
        pieces[it.tenant].append(it.rounds)
    owners = batch.rows.tenant[batch.row[labels]]
    order = owners.argsort(kind="stable")
    for own in np.split(labels[order], np.flatnonzero(np.diff(owners[order])) + 1) if len(labels) else ():
        sizes = [len(rounds) for rounds in pieces[batch.tenants[own[0]]]]
        dates = times[own[np.linspace(0, len(own) - 1, sum(sizes)).round().astype(int)]]
        for rounds, part in zip(pieces[batch.tenants[own[0]]], np.split(dates, np.cumsum(sizes)), strict=False):
            rounds[:, TIME] = np.where(np.isnan(part), rounds[:, TIME], part)
