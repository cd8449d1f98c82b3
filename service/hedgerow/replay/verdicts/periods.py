"""The losses of a learner and of its rivals, summed over a bounded number of periods.

A period holds the rounds that agree in the leading bits of their time and, while there is room, of their number too.
When there are too many periods, one bit fewer must agree. So rounds of one time are joined before any two times are,
a file with no times is cut by the order of its rounds, and the periods do not depend on how rounds were batched.
"""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from hedgerow.jit import Ints, Words, compiled
from hedgerow.learners.losses import as_advice, loss_of
from hedgerow.model import scoring as s

MOST_PERIODS = 128
MOST_EXPERTS = 8192
ORDER_BITS, TIME_OFFSET = 40, 2**52  # The offset makes the times before 1970 positive.

# The columns: the learner itself, the plain mean, the policy that wrote a log, and then each expert.
OWN, MEAN, LOGGER, EXPERTS = range(4)
# What is summed for a column. The first four are the learner's and its own loss and weight, on the rounds that it had.
OWN_LOSS, OWN_WEIGHT, LOSS, WEIGHT, SQUARED_WEIGHT, ROUNDS, MISTAKES = range(SUMS := 7)
# A period's key: the leading bits of its time and of its rounds' numbers, and then its first and last time.
TIME_KEY, ORDER_KEY, FIRST_TIME, LAST_TIME = range(KEYS := 4)


class Periods:
    __slots__ = ("_keys", "_level", "_places", "_shown", "_sums", "_used", "experts", "limit", "traced")

    def __init__(self, experts: Sequence[str]) -> None:
        self.experts, self.limit, self.traced = experts[:MOST_EXPERTS], MOST_PERIODS, 0
        self._keys, self._sums = np.empty((0, KEYS), np.int64), np.empty((0, EXPERTS + len(self.experts), SUMS))
        self._used = self._level = 0
        self._shown, self._places = self.experts, _IN_ORDER

    @property
    def sums(self) -> Words:
        """By period, column, and what is summed."""
        return self._sums[: self._used]

    @property
    def times(self) -> Ints:
        """By period: its first and its last time, in milliseconds."""
        return self._keys[: self._used, FIRST_TIME:]

    @property
    def most_bytes(self) -> int:
        return 8 * MOST_PERIODS * (KEYS + SUMS * self._sums.shape[1])

    def add(self, experts: Sequence[str], rounds: Words, loss: int, quantile: float) -> None:
        """``rounds`` are laid out as ``model.scoring`` says, and ``loss`` is that by which advice is scored."""
        if experts is not self._shown and experts != self._shown:
            self._meet(experts)
        most = max(self.limit, self._used) + 1  # The kernel adds a period first, and then joins some.
        if len(self._keys) < min(self._used + len(rounds), most):
            self._resize(min(max(self._used + len(rounds), 3 * self._used), most))
        self._used, self._level = _add(
            self._keys, self._sums, self._used, self._level, self.limit, rounds, self._places, loss, quantile
        )
        self.traced += len(rounds)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._keys, twin._sums = self._keys.copy(), self._sums.copy()
        return twin

    def matches(self, other: "Periods") -> bool:
        """Whether both hold the same rounds, as far as their times and counts show."""
        rounds = self.sums[:, OWN, ROUNDS], other.sums[:, OWN, ROUNDS]
        return np.array_equal(self.times, other.times) and np.array_equal(*rounds)

    def _meet(self, experts: Sequence[str]) -> None:
        self.experts = tuple(dict.fromkeys([*self.experts, *experts]))[:MOST_EXPERTS]
        places = {name: place for place, name in enumerate(self.experts, EXPERTS)}
        self._shown, self._places = experts, np.array([places.get(name, -1) for name in experts], np.int64)
        if self._sums.shape[1] < EXPERTS + len(self.experts):
            self._resize(len(self._keys))

    def _resize(self, room: int) -> None:
        keys, sums = np.empty((room, KEYS), np.int64), np.zeros((room, EXPERTS + len(self.experts), SUMS))
        keys[: self._used], sums[: self._used, : self._sums.shape[1]] = self._keys[: self._used], self.sums
        self._keys, self._sums = keys, sums


_IN_ORDER = np.arange(EXPERTS, EXPERTS + MOST_EXPERTS)


@compiled()
def _add(
    keys: Ints, sums: Words, used: int, level: int, limit: int, rounds: Words, places: Ints, loss: int, quantile: float
) -> tuple[int, int]:
    at = 0
    for r in range(len(rounds)):
        if not rounds[r, s.WEIGHT] > 0 or rounds[r, s.FORM] == s.UNKNOWN:
            continue
        time = int(rounds[r, s.TIME])
        time_key = (time + TIME_OFFSET) >> max(level - ORDER_BITS, 0)
        order_key = int(rounds[r, s.ORDER]) >> min(level, ORDER_BITS)
        if at >= used or keys[at, TIME_KEY] != time_key or keys[at, ORDER_KEY] != order_key:
            at, end = 0, used
            while at < end:
                middle = (at + end) // 2
                is_earlier = (keys[middle, TIME_KEY], keys[middle, ORDER_KEY]) < (time_key, order_key)
                at, end = (middle + 1, end) if is_earlier else (at, middle)
            if at == used or keys[at, TIME_KEY] != time_key or keys[at, ORDER_KEY] != order_key:
                for later in range(used, at, -1):
                    _move(keys, sums, later - 1, later)
                keys[at, TIME_KEY], keys[at, ORDER_KEY], keys[at, FIRST_TIME] = time_key, order_key, time
                keys[at, LAST_TIME], used = time, used + 1
        keys[at, FIRST_TIME], keys[at, LAST_TIME] = min(keys[at, FIRST_TIME], time), max(keys[at, LAST_TIME], time)
        _count_round(sums, at, rounds, r, places, loss, quantile)
        while used > limit:
            used, level = _join(keys, sums, used, level), level + 1
    return used, level


@compiled(inline="always")
def _count_round(sums: Words, at: int, rounds: Words, r: int, places: Ints, loss: int, quantile: float) -> None:
    form, weight, label = rounds[r, s.FORM], rounds[r, s.WEIGHT], rounds[r, s.LABEL]
    own_loss = own_weight = 0.0
    for k in range(EXPERTS + min(rounds.shape[1] - s.VALUES, len(places))):
        if k >= EXPERTS:
            column, value = places[k - EXPERTS], rounds[r, s.VALUES + k - EXPERTS]
        elif k == LOGGER:
            column, value = k, 1.0 if form == s.RATIOS else math.nan
        else:
            column, value = k, rounds[r, s.OWN if k == OWN else s.MEAN]
        if column < 0 or math.isnan(value):
            continue
        share = weight
        if form == s.ADVICE and k >= EXPERTS:
            value = loss_of(loss, quantile, as_advice(loss, value), label)
        elif form == s.RATIOS:
            share, value = weight * value, label
        elif form == s.SIGNED_LOSSES:
            sums[at, column, MISTAKES] += weight * (math.copysign(1.0, value) < 0)
            value = abs(value)
        if k == OWN:
            own_loss, own_weight = share * value, share
        sums[at, column, OWN_LOSS] += own_loss
        sums[at, column, OWN_WEIGHT] += own_weight
        sums[at, column, LOSS] += share * value
        sums[at, column, WEIGHT] += share
        sums[at, column, SQUARED_WEIGHT] += share * share
        sums[at, column, ROUNDS] += 1


@compiled()
def _move(keys: Ints, sums: Words, source: int, target: int) -> None:
    """Give one period's key to another place, add its sums to those there, and clear them."""
    for part in range(KEYS):
        keys[target, part] = keys[source, part]
    for column in range(sums.shape[1]):
        for part in range(SUMS):
            sums[target, column, part] += sums[source, column, part]
            sums[source, column, part] = 0.0


@compiled()
def _join(keys: Ints, sums: Words, used: int, level: int) -> int:
    """Drop a bit of each key, and join the periods that then have the same. Returns how many are left."""
    last = 0
    for at in range(used):
        keys[at, ORDER_KEY if level < ORDER_BITS else TIME_KEY] >>= 1
        if at and keys[at, TIME_KEY] == keys[last, TIME_KEY] and keys[at, ORDER_KEY] == keys[last, ORDER_KEY]:
            keys[at, FIRST_TIME] = keys[last, FIRST_TIME]
        elif at:
            last += 1
        if at != last:
            _move(keys, sums, at, last)
    return last + 1
