"""The index of a partition's tenants: a short row for each, with all that the overview sorts and filters by.

A row is made whenever a tenant's regret record is published. Rows are stored together, in compressed *segments* that
are only ever added, so a later row overrides an earlier one. When most stored rows are overridden, all are merged.
Until ``FEWEST`` rows wait, only notes are stored, which name the tenants whose stored row is out of date.

The index is derived from the tenants. Any row that is missing is made again from its tenant.

====================================  ================================================
``is``, a number and a count of rows  a segment
``in`` and a number                   a note
====================================  ================================================
"""

import math
import struct
from collections import Counter
from collections.abc import Mapping
from typing import Any, get_args

import cramjam
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_digest

from hedgerow.display.comparisons import gap
from hedgerow.engine import health
from hedgerow.engine.history.values import read
from hedgerow.engine.storage.store import StateStore
from hedgerow.engine.tenant import Tenant
from hedgerow.events.outputs import HealthCode
from hedgerow.events.settings import TaskName

FEWEST, MOST = 64, 1500  # rows in a segment. Even if they do not compress, the store does not split so many.
OVERRIDDEN = 4  # Segments are merged when they hold so many rows for each tenant.

_GRAVE = ("unknown_fields", "rejections", "bad_advice", "one_sided_labels", "unmatched_labels", "labels_stalled")
CODES = (*(code for code in get_args(HealthCode) if code not in (*_GRAVE, "quarantined")), *_GRAVE, "quarantined")
BITS = {code: 1 << place for place, code in enumerate(CODES)}
"""The graver a finding, the higher its bit, so a tenant's bits say how much it needs attention."""
TASKS = {task: place for place, task in enumerate(get_args(TaskName))}
UNKNOWN, DELETED = 254, 255  # in place of a task

_FIELDS = {
    **dict.fromkeys(("code", "last_event", "label_age", "rounds", "pending"), "q"),
    **dict.fromkeys(health.Timing._fields, "q"),
    "gap": "f",
    "health": "H",  # the findings that hold until the tenant next changes
    "task": "B",
}
ROW = np.dtype([(name, f"<{kind}") for name, kind in _FIELDS.items()])
_pack = struct.Struct("<" + "".join(_FIELDS.values())).pack
_LAYOUT = xxh32_digest(repr((_FIELDS, CODES, TASKS)).encode())  # Segments of any other are ignored.
_SEGMENT_KEY = struct.Struct(">2sQH")
_LARGEST_GAP = 1e38

Rows = NDArray[Any]


def row_of(tenant: Tenant, record: Mapping[str, Any]) -> bytes:
    """``label_age`` is how long before the last event the last label came, or -1 if none has."""
    label, timing, bits = record["last_label_time"], health.timing(tenant), 0
    event = max(record["last_question_time"] or 0, label or 0) or (record["time"] if tenant.feed else 0)
    if record["health"]:
        codes = Counter(finding["code"] for finding in record["health"])
        bits = sum(BITS[code] for code in codes - Counter(timing.holds_at(record["time"])))
    share = gap(_with_rivals_only(record) if "expert_rounds" in record or "mistakes" in record else record)
    share = math.nan if share is None else math.copysign(_LARGEST_GAP, share) if abs(share) > _LARGEST_GAP else share
    age, waiting = event - label if label else -1, record["pending"] - record["held"]
    return _pack(tenant.code, event, age, int(record["rounds"]), waiting, *timing, share, bits, TASKS[record["task"]])


def _with_rivals_only(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Comparing takes time. If the best expert has missed no round, only one that has can be a closer rival."""
    best, missed, losses = record["best_expert"], record.get("expert_rounds", ()), record["expert_losses"]
    if best not in losses or best in missed:
        return record
    return {**record, "expert_losses": {name: losses[name] for name in (best, *missed)}}


def blank_row(code: int, state: int) -> bytes:
    """The row of a tenant that is UNKNOWN or DELETED."""
    return _pack(code, 0, -1, 0, 0, *health.NO_TIMING, math.nan, 0, state)


def latest_rows(rows: Rows) -> Rows:
    """Each tenant's last, in order of code."""
    _, places = np.unique(rows["code"][::-1], return_index=True)
    return rows[len(rows) - 1 - places]


class StoredRows:
    def __init__(self, store: StateStore) -> None:
        self._store, self.unsaved = store, dict[int, bytes]()
        self._segments, self._notes = list(store.keys(b"is")), list(store.keys(b"in"))
        self.count = sum(_SEGMENT_KEY.unpack(key)[2] for key in self._segments)
        self._number = max((int.from_bytes(key[2:10]) for key in (*self._segments, *self._notes)), default=0)
        notes = (read(store, key) or b"" for key in self._notes)
        self.outdated = {code for note in notes for code in np.frombuffer(note, np.int64).tolist()}
        """Tenants whose stored row is out of date, and whose present row is not among the ``unsaved`` either."""
        self._noted = set(self.outdated)

    def rows(self) -> Rows:
        """The latest of each tenant."""
        stored = (read(self._store, key) for key in self._segments)
        tables = [_decompress(value[4:]) for value in stored if value and value[:4] == _LAYOUT]
        tables.append(np.frombuffer(b"".join(self.unsaved.values()), np.uint8).reshape(-1, ROW.itemsize))
        rows = latest_rows(np.concatenate(tables).view(ROW)[:, 0])
        return rows[rows["task"] != DELETED]

    def save(self, tenants: int) -> None:
        """``tenants`` is how many the partition has."""
        if self.outdated:
            self.outdated -= self.unsaved.keys()
        if not tenants:
            self.unsaved, self.outdated = {}, set()
            self._replace(np.empty(0, ROW), merged=True)
        elif len(self.unsaved) < FEWEST:
            self._note(self.unsaved.keys() - self._noted)
        elif self.count > OVERRIDDEN * tenants + MOST:
            self._replace(self.rows(), merged=True)
        else:
            self._replace(np.frombuffer(b"".join(self.unsaved.values()), ROW), merged=False)

    def _replace(self, rows: Rows, merged: bool) -> None:
        """Store rows in place of the notes, and if they are ``merged`` in place of all segments."""
        for key in (*self._notes, *(self._segments if merged else ())):
            self._store.delete(key)
        if merged:
            self._segments, self.count = [], 0
        for start in range(0, len(rows), MOST):
            self._number, segment = self._number + 1, rows[start : start + MOST]
            self._segments.append(key := _SEGMENT_KEY.pack(b"is", self._number, len(segment)))
            self._store.put(key, _LAYOUT + _compress(segment))
        self.count, self.unsaved, self._notes, self._noted = self.count + len(rows), {}, [], set()
        self._note(self.outdated)

    def _note(self, codes: set[int]) -> None:
        if codes and self._segments:
            self._number += 1
            self._notes.append(key := b"in" + self._number.to_bytes(8))
            self._store.put(key, np.fromiter(codes, np.int64).data)
            self._noted |= codes


def _compress(rows: Rows) -> bytes:
    """Byte by byte across the rows, which puts like with like."""
    return bytes(cramjam.zstd.compress(rows.view(np.uint8).reshape(-1, ROW.itemsize).T.tobytes(), 1))


def _decompress(value: memoryview) -> NDArray[np.uint8]:
    columns = np.frombuffer(bytes(cramjam.zstd.decompress(bytes(value))), np.uint8).reshape(ROW.itemsize, -1)
    return np.ascontiguousarray(columns.T)
