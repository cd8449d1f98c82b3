"""A model's state taken apart, for the changes that Python makes between rounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Words, record
from hedgerow.learners.interface import ACCOUNT, Layout, Memory, Sizes
from hedgerow.model.forecasts.tail import Tail
from hedgerow.model.layout import ACCOUNT_WORDS, GENERATIONS, LEDGER, LEDGER_WORDS, PROFILE, PROFILE_WORDS
from hedgerow.model.plan import Plan

UNNAMED = ""  # the one field of a part that its learner gives as a plain count of words
_COLUMNS, _ROUNDS, _UNSEEN = (dict(LEDGER.fields or ())[name][1] // 8 for name in ("columns", "rounds", "unseen"))


def as_record(layout: Layout) -> np.dtype[Any]:
    if isinstance(layout, np.dtype):
        return layout
    return np.dtype({"names": [UNNAMED], "formats": [(float, (layout,))]}) if layout else record()


def blank(plan: Plan, part: str, count: int) -> NDArray[Any]:
    """Records of the learner's ``state``, ``expert`` or ``memo``, at their starting values."""
    records = np.zeros(count, as_record(getattr(plan.layouts, part)))
    for key, value in plan.learner.initial.items():
        if key.startswith(f"{part}."):
            records[key.removeprefix(f"{part}.")] = value
    return records


def as_words(records: NDArray[Any]) -> Words:
    return np.frombuffer(bytearray(records.tobytes()))


def row_start(sizes: Sizes, column: int) -> int:
    """Where a column's words begin, among the learner's words for all columns."""
    return sizes.expert * column + sizes.pair * (column * (column + 1) // 2)


def blank_rows(plan: Plan, first: int, end: int) -> Words:
    """The learner's words for the new columns from ``first`` to before ``end``."""
    if plan.shape.pair or not plan.learner.initial:
        return np.zeros(row_start(plan.shape, end) - row_start(plan.shape, first))
    return as_words(blank(plan, "expert", end - first))


def memory_of(plan: Plan, names: Sequence[str], state: Words, by_features: bool) -> Memory:
    """What ``Parts.memory`` gives, without the time that the other views take."""
    counts, at = state.view(np.int64), plan.accounts_at
    met, rounds = counts.item(_COLUMNS), counts.item(_ROUNDS) - counts.item(_UNSEEN)
    rows = at if by_features else at + len(names) * (ACCOUNT_WORDS + PROFILE_WORDS)
    accounts = np.frombuffer(state, ACCOUNT, 0 if by_features else met, 8 * at)
    return Memory(
        names[:met], state[LEDGER_WORDS:at], state[rows : rows + row_start(plan.shape, met)], accounts, rounds
    )


@dataclass
class Parts:
    """Each array is a view of the state that it was read from, until a change replaces it."""

    plan: Plan
    names: Sequence[str]
    ledgers: NDArray[Any]  # one LEDGER
    state: Words
    accounts: NDArray[Any]
    profiles: NDArray[Any]
    rows: Words  # the learner's words for the columns
    tail: Tail | None = None  # for a panel or quantiles

    @classmethod
    def of(cls, plan: Plan, names: Sequence[str], state: Words) -> Self:
        ledgers, accounts = state[:LEDGER_WORDS].view(LEDGER), plan.accounts_at
        experts = 0 if ledgers["by_features"][0] else len(names)
        profiles = accounts + experts * ACCOUNT_WORDS
        rows = profiles + experts * PROFILE_WORDS
        end = plan.state_words(len(names), False) if plan.forecasts else len(state)
        views = state[accounts:profiles].view(ACCOUNT), state[profiles:rows].view(PROFILE), state[rows:end]
        tail = Tail.of(state[end:], names) if end < len(state) else None
        return cls(plan, names, ledgers, state[LEDGER_WORDS:accounts], *views, tail)

    def join(self, more_series: int = 0) -> Words:
        """A new state, in which the ledger and the index of ids are up to date."""
        ledger, ids = self.ledger, self.profiles["id"]
        ledger["capacity"], ledger["widest"] = len(self.names), max(ledger["widest"], len(ids))
        ledger["renumbered"] = ledger["next_id"] != len(ids) or (ids != np.arange(len(ids))).any()
        self.profiles["by_id"] = ids.argsort()
        parts = [self.ledgers, self.state, self.accounts, self.profiles, self.rows]
        if self.plan.forecasts:
            weighed = self.names if self.plan.learner.forecasts else ()
            parts += (self.tail or Tail.new()).join(weighed, self.plan.inherit, more_series)
        return np.concatenate([part.view(np.float64) for part in parts])

    def fit_series(self, most_bytes: int) -> bool:
        """Each expert widens every series' row. Give up the newest rows that do not fit, and say if there were any."""
        if self.tail is None:
            return False
        room = most_bytes // 8 - self.plan.state_words(len(self.names), False)
        return self.tail.cut_to(room, len(self.names) if self.plan.learner.forecasts else 0)

    @property
    def ledger(self) -> Any:
        return self.ledgers[0]

    @property
    def met(self) -> int:
        """How many of the columns the learner has met."""
        return int(self.ledger["columns"])

    def memory(self) -> Memory:
        met, rounds = self.met, int(self.ledger["rounds"] - self.ledger["unseen"])
        rows = self.rows[: row_start(self.plan.shape, met)]
        return Memory(self.names[:met], self.state, rows, self.accounts[:met], rounds)

    def append(self, names: Sequence[str]) -> None:
        """Add columns, which the learner has yet to meet."""
        plan, ledger, known = self.plan, self.ledger, len(self.names)
        self.names = (*self.names, *names)
        self.rows = np.concatenate([self.rows, blank_rows(plan, known, len(self.names))])
        if ledger["by_features"]:
            return
        accounts, profiles = np.zeros(len(names), ACCOUNT), np.zeros(len(names), PROFILE)
        accounts["prior"] = [plan.prior_of(name) for name in names]
        profiles["shadow"] = [name in plan.shadow for name in names]
        profiles["id"], profiles["advised_at"] = ledger["next_id"] + np.arange(len(names)), ledger["questions"]
        ledger["next_id"] += len(names)
        self.accounts = np.concatenate([self.accounts, accounts])
        self.profiles = np.concatenate([self.profiles, profiles])

    def put_shadows_last(self) -> None:
        """The learner meets columns in order, so this keeps it from counting experts that it has never heard."""
        met = self.met
        if self.profiles["shadow"][met:].any():
            order = np.r_[:met, met + self.profiles["shadow"][met:].argsort(kind="stable")]
            self.names = tuple(self.names[column] for column in order.tolist())
            self.accounts, self.profiles = self.accounts[order], self.profiles[order]

    def remove(self, column: int) -> None:
        """Take out an expert, with its row and column of the learner's triangle."""
        ledger, sizes, count = self.ledger, self.plan.shape, len(self.names)
        if column < self.met:
            self.add_to_bound(self.plan.learner.drop(self.plan.setup, self.memory(), column))
            ledger["columns"] -= 1
            ledger["dropped"] += 1
            ledger["dropped_prior"] += self.accounts["prior"][column]
            if sizes.memo_per_expert:
                self.forget_memos()
        kept = np.ones(len(self.rows), bool)
        kept[row_start(sizes, column) : row_start(sizes, column + 1)] = False
        for later in range(column + 1, count if sizes.pair else 0):
            start = row_start(sizes, later) + sizes.expert + column * sizes.pair
            kept[start : start + sizes.pair] = False
        self.names, self.rows = (*self.names[:column], *self.names[column + 1 :]), self.rows[kept]
        self.accounts, self.profiles = _without(self.accounts, column), _without(self.profiles, column)

    def add_to_bound(self, cost: float) -> None:
        """NaN gives the bound up."""
        self.ledger["allowance"] += cost if math.isfinite(cost) else 0.0
        self.ledger["unbounded"] |= not math.isfinite(cost)

    def forget_memos(self) -> None:
        """Mark the memos of the tickets that wait now as another learner's."""
        self.ledger["generation"] = self.ledger["generation"] % GENERATIONS + 1


def _without(records: NDArray[Any], place: int) -> NDArray[Any]:
    """NumPy copies words many times quicker than records."""
    return np.delete(records.view(np.float64).reshape(len(records), -1), place, axis=0).ravel().view(records.dtype)
