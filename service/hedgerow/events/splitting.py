"""Some of a decoded batch's events, so that a batch is decoded once however many engines share it."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from hedgerow.events.batches import Inputs
from hedgerow.events.columns import Events

T = TypeVar("T")


def select(events: Events, positions: NDArray[np.int64], inputs: Inputs) -> Events:
    """The events at these positions, in that order. `inputs` are their records."""
    group, is_used = events.group[positions], np.zeros(len(events.groups), bool)
    is_used[group] = True
    used, renumbered = is_used.nonzero()[0], np.empty(len(is_used), np.int64)
    renumbered[used] = np.arange(len(used))
    return events._replace(
        inputs=inputs,
        groups=pick(events.groups, used),
        group=renumbered[group],
        kinds=events.kinds[positions],
        times=events.times[positions],
        ids=pick(events.ids, positions),
        starts=events.starts[positions],
        optional={name: column[positions] for name, column in events.optional.items()},
        objects=pick_sparse(events.objects, positions),
        echoes=pick_sparse(events.echoes, positions),
    )


def pick(values: Sequence[T], positions: NDArray[np.int64]) -> Sequence[T]:
    chosen = positions.tolist()
    return itemgetter(*chosen)(values) if len(chosen) > 1 else [values[position] for position in chosen]


def pick_sparse(by_position: Mapping[int, T], positions: NDArray[np.int64]) -> dict[int, T]:
    """
    >>> pick_sparse({0: "a", 3: "b"}, np.array([3, 2]))
    {0: 'b'}
    """
    if not by_position:
        return {}
    return {new: by_position[old] for new, old in enumerate(positions.tolist()) if old in by_position}
