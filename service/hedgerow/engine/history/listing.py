"""The index in memory, with the tenants' names: it filters, searches and sorts them."""

from collections.abc import Mapping
from heapq import nlargest, nsmallest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import health
from hedgerow.engine.history.index import BITS, DELETED, ROW, TASKS, UNKNOWN, Rows, blank_row
from hedgerow.events.listing import Rank, Selection
from hedgerow.learners.draws import tenant_code

LAST = 1e300  # the value of a tenant that has none to be sorted by

Mask = NDArray[np.bool_]


class Listing:
    """A tenant's *place* is where its name and its row are. That of a deleted tenant stays empty."""

    def __init__(self, names: list[str], rows: Rows) -> None:
        """``rows`` are in order of code. A name that has none gets an UNKNOWN one."""
        codes = np.fromiter(map(tenant_code, names), np.int64, len(names))
        self._names, self._folded = names, list(map(_fold, names))
        self.places = dict(zip(codes.tolist(), range(len(names)), strict=True))
        padded = np.concatenate([rows, np.frombuffer(blank_row(-1, UNKNOWN), ROW)])
        found = rows["code"].searchsorted(codes)
        self._rows = padded[np.where(padded["code"][found] == codes, found, len(rows))]
        self._rows["code"] = codes

    def __len__(self) -> int:
        return len(self._names)

    def add(self, code: int, name: str) -> None:
        """Give a place to a new tenant. Its row is UNKNOWN."""
        self.places[code] = place = len(self._names)
        if place == len(self._rows):
            self._rows = np.concatenate([self._rows, np.frombuffer(blank_row(-1, UNKNOWN) * (place // 4 + 64), ROW)])
        self._rows["code"][place] = code
        self._names.append(name)
        self._folded.append(_fold(name))

    def remove(self, code: int) -> None:
        if code in self.places:
            self._rows["task"][self.places.pop(code)] = DELETED

    def update(self, rows: Mapping[int, bytes]) -> None:
        """Rows by code. Those of tenants that have no place are left out."""
        places = np.fromiter((self.places.get(code, -1) for code in rows), np.int64, len(rows))
        self._rows[places[places >= 0]] = np.frombuffer(b"".join(rows.values()), ROW)[places >= 0]

    def unknown(self) -> list[int]:
        """The codes of the tenants that lack a row."""
        rows = self._rows[: len(self._names)]
        return rows["code"][rows["task"] == UNKNOWN].tolist()

    def name_of(self, code: int) -> str:
        return self._names[self.places[code]]

    def select(self, selection: Selection, scope: tuple[str, ...], most: int, now: int) -> dict[str, Any]:
        """The first ``ranks`` after the selection's cursor, and the counts of ``events.replies.TenantList``."""
        rows = self._rows[: len(self._names)]
        chosen, bits = (rows["task"] != DELETED) & self._named(selection.search, scope), _health(rows, now)
        unknown = rows["task"] == UNKNOWN
        unindexed = int((chosen & unknown).sum())
        if selection.task:
            chosen &= rows["task"] == TASKS[selection.task]
        ailing = bits[chosen & (bits > 0)]
        counts = {code: count for code, bit in BITS.items() if (count := int(np.count_nonzero(ailing & bit)))}
        counts |= {"all": int(chosen.sum()), "attention": len(ailing)}
        if selection.health == "ok":
            chosen &= (bits == 0) & ~unknown
        elif selection.health:
            chosen &= (bits if selection.health == "any" else bits & BITS[selection.health]) > 0
        values, total = _values(rows, bits, selection), int(chosen.sum())
        if selection.after:
            chosen &= self._following(values, chosen, selection.after, selection.reverses_names)
        ranks = self._first(values, np.flatnonzero(chosen), most, selection.reverses_names)
        offset = total - int(chosen.sum())
        return {"ranks": ranks, "total": total, "offset": offset, "counts": counts, "unindexed": unindexed}

    def _named(self, search: str, scope: tuple[str, ...]) -> Mask:
        named, text = np.ones(len(self._names), bool), search.casefold()
        if text:
            named &= np.array([text in name for name in self._folded], bool)
        if "*" not in scope:
            stems, whole = tuple(it[:-1] for it in scope if it.endswith("*")), set(scope)
            named &= np.array([name.startswith(stems) or name in whole for name in self._names], bool)
        return named

    def _following(self, values: NDArray[np.float64], chosen: Mask, after: Rank, reverse: bool) -> Mask:
        (value, last), names = after, self._names
        following, tied = values > value, np.flatnonzero(chosen & (values == value))
        following[tied] = [names[at] < last if reverse else names[at] > last for at in tied.tolist()]
        return following

    def _first(self, values: NDArray[np.float64], places: NDArray[np.intp], most: int, reverse: bool) -> list[Rank]:
        """In no particular order."""
        if not len(places):
            return []
        values, last = values[places], min(most, len(places)) - 1
        edge = np.partition(values, last).item(last)
        ahead = zip(values[values < edge].tolist(), places[values < edge].tolist(), strict=True)
        ranks = [(value, self._names[place]) for value, place in ahead]
        tied = map(self._names.__getitem__, places[values == edge].tolist()[:: -1 if reverse else 1])
        return ranks + [(edge, name) for name in (nlargest if reverse else nsmallest)(most - len(ranks), tied)]


def _fold(name: str) -> str:
    """The same object if it can be, to save memory."""
    return name if (folded := name.casefold()) == name else folded


def _health(rows: Rows, now: int) -> NDArray[Any]:
    bits = rows["health"].astype(np.int64)
    timing = health.Timing(*(rows[name] for name in health.Timing._fields))
    for code, holds in timing.holds_at(np.maximum(now, rows["last_event"])).items():
        bits |= BITS[code] * holds
    return bits


def _values(rows: Rows, bits: NDArray[Any], selection: Selection) -> NDArray[np.float64]:
    match selection.sort:
        case "name":
            return np.zeros(len(rows))
        case "attention":
            values = bits.astype(float)
        case "last_event":
            values = np.where(rows["last_event"] != 0, rows["last_event"], np.nan)
        case "last_label":
            values = np.where(rows["label_age"] >= 0, rows["last_event"] - rows["label_age"], np.nan)
        case field:
            values = rows[field].astype(float)
    return np.where(
        np.isnan(values) | (rows["task"] == UNKNOWN), LAST, 0.0 - values if selection.descending else values
    )
