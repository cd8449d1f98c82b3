"""What recent records have been like. It only decides which decoders the codec tries first, and never a result."""

from collections import deque
from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise

from hedgerow.events.columns import EXPERTS, Experts
from hedgerow.events.decoding import plain_decoder
from hedgerow.events.inputs import Kind

STREAK, MOST_NAMED = 32, 1024  # So many questions in a row, from one pool of up to so many experts, get a decoder.
BYTES_AN_EXPERT = 4  # With less JSON than this for each expert of the pool, too many are absent for it to pay.


class Habits:
    def __init__(self) -> None:
        self.experts: Experts | None = None  # the pool
        self.ignored: dict[int, tuple[str, ...]] = {Kind.QUESTION: (), Kind.LABEL: ()}
        self.recent_experts = deque[Experts](maxlen=STREAK)
        self._last_ignored = dict(self.ignored)

    def note_ignored(self, kind: int, ignored: tuple[str, ...]) -> None:
        if ignored == self._last_ignored[kind] != self.ignored[kind]:
            self.ignored[kind] = plain_decoder(kind, ignored, None)[1]
        self._last_ignored[kind] = ignored

    def review(self, questions: int, misses: int, size: int) -> None:
        """After some questions of ``size`` bytes in all. A decoder that keeps failing costs more than it saves."""
        widest = min(size // questions // BYTES_AN_EXPERT, MOST_NAMED)
        if self.experts:
            if 8 * misses > questions or len(self.experts.names) > widest:
                self.experts = None
            self.recent_experts.clear()
        elif len(recent := list(self.recent_experts)) == STREAK:
            self.recent_experts.clear()
            earlier, later = ({it.names for it in half} for half in (recent[: STREAK // 2], recent[STREAK // 2 :]))
            if len(pool := set(chain(*earlier))) <= widest and all(map(pool.issuperset, later)):
                self.experts = EXPERTS[_in_order([it.names for it in dict.fromkeys(recent)])]


def _in_order(lists: Collection[tuple[str, ...]]) -> tuple[str, ...]:
    """All the names, in an order that each list keeps to if there is one. msgspec finds fields fastest in order.

    >>> _in_order([("a", "c"), ("b", "c"), ("a", "b")]), _in_order([("a", "b"), ("b", "a")])
    (('a', 'b', 'c'), ('a', 'b'))
    """
    names = tuple(dict.fromkeys(chain(*lists)))
    sorter = TopologicalSorter[str](dict.fromkeys(names, ()))
    for before, after in chain(*map(pairwise, lists)):
        sorter.add(after, before)
    try:
        return tuple(sorter.static_order())
    except CycleError:
        return names
