"""State and tickets by name: the JSON that describes them, and the loading of what another release stored.

A schema lists the fields of each part of the state. While it equals today's, loading is a copy. Otherwise each part is
read as it was stored, goes through its learner's upgrades, and is matched with today's fields by name.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import StateError
from hedgerow.events.settings import STATE_FORMAT
from hedgerow.jit import Words
from hedgerow.learners.forecasts.state import SERIES
from hedgerow.learners.interface import ACCOUNT, Layout
from hedgerow.model import format_1
from hedgerow.model.columns import Columns, shared_columns
from hedgerow.model.forecasts.layout import SUMMARY
from hedgerow.model.forecasts.tail import Tail
from hedgerow.model.layout import DRAWN, LEDGER, NUMBER, PROFILE, TICKET, TICKET_WORDS
from hedgerow.model.parts import UNNAMED, Parts, as_record, as_words, blank, row_start
from hedgerow.model.plan import Plan

if TYPE_CHECKING:
    from hedgerow.model.model import Model

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**28)]
_Type = Literal["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1"]
Field = tuple[str, _Type, tuple[_Count, ...]]  # its name, its NumPy type, and its shape
Arrays = dict[str, NDArray[Any]]


class Fields(msgspec.Struct, frozen=True, omit_defaults=True):
    """The fields of each part of a state, in order. See ``layout`` for the order of the parts."""

    format: int
    version: _Count  # how many of its learner's upgrades it has been through
    ledger: tuple[Field, ...]
    state: tuple[Field, ...]
    account: tuple[Field, ...]
    profile: tuple[Field, ...]
    expert: tuple[Field, ...]
    pair: _Count
    memo: tuple[Field, ...]
    memo_per_expert: _Count
    summary: tuple[Field, ...] = ()  # These two are for a panel or quantiles; see ``forecasts.layout``.
    series: tuple[Field, ...] = ()


class Schema(msgspec.Struct, frozen=True):
    fields: Fields
    by_features: bool
    columns: tuple[str, ...]  # last, so that a growing vocabulary only appends


class _TicketSchema(msgspec.Struct):
    format: int
    head: tuple[Field, ...]


def list_fields(layout: Layout) -> tuple[Field, ...]:
    """
    >>> list_fields(ACCOUNT)[-2:]
    (('delay_cost', 'f8', ()), ('marks', 'f8', (2,)))
    """
    record = as_record(layout)
    listed: Any = tuple((name, record[name].base.str[1:], record[name].shape) for name in record.names or ())
    if all(kind in get_args(_Type) for _, kind, _ in listed) and _record(listed) == record:
        return listed
    return list_fields(record.itemsize // 8)  # A record of records, say, is stored as plain words.


def _record(listed: Sequence[Field]) -> np.dtype[Any]:
    formats = [np.dtype((kind, shape)) for _, kind, shape in listed]
    return np.dtype({"names": [name for name, _, _ in listed], "formats": formats}, align=True)


@lru_cache(maxsize=256)
def fields_of(plan: Plan) -> Fields:
    """Those that this release stores."""
    own = plan.layouts
    ledger, state, account, profile, expert, memo = map(
        list_fields, (LEDGER, own.state, ACCOUNT, PROFILE, own.expert, own.memo)
    )
    version = len(plan.learner.upgrades)
    parts = ledger, state, account, profile, expert, own.pair, memo, own.memo_per_expert
    return Fields(STATE_FORMAT, version, *parts, *map(list_fields, (SUMMARY, SERIES) if plan.forecasts else ()))


@lru_cache(maxsize=256)
def fields_text(plan: Plan) -> bytes:
    return msgspec.json.encode(fields_of(plan))


def describe(plan: Plan, columns: Columns, by_features: bool) -> bytes:
    key = fields_text(plan), by_features
    if key not in columns.schemas:
        columns.schemas[key] = msgspec.json.encode(Schema(fields_of(plan), by_features, tuple(columns.names)))
    return columns.schemas[key]


def format_1_schema(plan: Plan, names: Sequence[str], by_features: bool) -> bytes:
    """The schema of a state in format 1, which did not describe itself."""
    return msgspec.json.encode({"fields": _format_1_fields(plan), "by_features": by_features, "columns": names})


def _format_1_fields(plan: Plan) -> dict[str, Any]:
    own, today = plan.shape, {part: list_fields(getattr(plan.shape, part)) for part in ("state", "expert", "memo")}
    sizes = {"pair": own.pair, "memo_per_expert": own.memo_per_expert}
    return {"format": 1, "version": 0, **format_1.SHARED, **today, **sizes, **format_1.learner_fields(plan)}


def load(plan: Plan, schema: bytes, stored: Words) -> tuple[Columns, Words, bool]:
    """The columns, a copy of the state as this release lays it out, and whether the columns are features."""
    columns, by_features, fields = (_read_small if len(schema) < 2**16 else _read)(plan, schema)
    if fields is None and not plan.forecasts:
        if len(stored) != plan.state_words(len(columns.names), by_features):
            raise _misfit("its length is not that of its fields")
        return columns, stored.copy(), by_features
    try:
        return columns, _convert(plan, fields or fields_of(plan), columns.names, by_features, stored), by_features
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise _misfit(str(error)) from None


def _read(plan: Plan, schema: bytes) -> tuple[Columns, bool, Fields | None]:
    """The fields are None if they are today's."""
    try:
        found = msgspec.json.decode(schema, type=Schema)
    except msgspec.DecodeError as error:
        raise _misfit(f"its description cannot be read: {error}") from None
    if found.fields.format > STATE_FORMAT or found.fields.version > len(plan.learner.upgrades):
        raise _misfit("a later release wrote it")
    return shared_columns(found.columns), found.by_features, None if found.fields == fields_of(plan) else found.fields


_read_small = lru_cache(maxsize=512)(_read)


def _misfit(why: str) -> StateError:
    return StateError(f"the stored state does not fit its learner: {why}")


def _convert(plan: Plan, fields: Fields, names: Sequence[str], by_features: bool, stored: Words) -> Words:
    d, experts = len(names), 0 if by_features else len(names)
    stored, tail = _split_tail(fields, names, stored) if fields.series else (stored, None)
    arrays = _split(fields, {"ledger": 1, "state": 1, "account": experts, "profile": experts, "expert": d}, stored)
    rounds = arrays["ledger.rounds"] - arrays.get("ledger.unseen", 0)
    arrays["rounds"] = np.asarray(rounds)
    for upgrade in plan.learner.upgrades[fields.version :]:
        upgrade(arrays)
    if plan.shape.pair:
        rows = arrays.get("expert", np.zeros(0))
    else:
        rows = as_words(fill(blank(plan, "expert", d), "expert", arrays))
    ledgers, state = fill(np.zeros(1, LEDGER), "ledger", arrays), fill(blank(plan, "state", 1), "state", arrays)
    accounts = fill(np.zeros(experts, ACCOUNT), "account", arrays)
    profiles = fill(np.zeros(experts, PROFILE), "profile", arrays)
    parts = Parts(plan, names, ledgers, as_words(state), accounts, profiles, rows, tail)
    if (parts.ledger["capacity"], bool(parts.ledger["by_features"])) != (d, by_features):
        raise ValueError("its columns are not those that it names")
    if fields.format == 1:
        format_1.complete(parts)
    elif (fields.memo, fields.memo_per_expert) != (fields_of(plan).memo, plan.shape.memo_per_expert):
        parts.forget_memos()
    state = parts.join()
    if len(rows) != row_start(plan.shape, d):
        raise ValueError("its learner's rows have another length")
    return state


def _split_tail(fields: Fields, names: Sequence[str], stored: Words) -> tuple[Words, Tail]:
    """What comes before the summary and the series, and those with today's fields."""
    size, summary, series = stored[-1:].view(np.int64).item(), _record(fields.summary), _record(fields.series)
    start, cut = len(stored) - size, series.itemsize // 8
    if start < 0 or size <= summary.itemsize // 8:
        raise ValueError("its series do not fill it")
    head, rows = np.split(stored[start:-1], [summary.itemsize // 8])
    summaries = fill(np.zeros(1, SUMMARY), "summary", _named("summary", head.view(summary)))
    if (width := summaries["width"].item()) not in (cut, cut + len(names)):
        raise ValueError("its series do not fit its experts")
    rows = rows.reshape(-1, width)
    if series != SERIES:
        named = _named("series", rows[:, :cut].copy().view(series).ravel())
        own = as_words(fill(np.zeros(len(rows), SERIES), "series", named))
        rows = np.hstack([own.reshape(len(rows), -1), rows[:, cut:]])
    return stored[:start], Tail(summaries, rows, names[: width - cut])


def _split(fields: Fields, counts: dict[str, int], stored: Words) -> Arrays:
    """Each stored field under the key that ``Upgrade`` describes."""
    arrays, data = {}, bytearray(stored.data)
    at, d = 0, counts["expert"]
    for part, count in counts.items():
        record = _record(getattr(fields, part))
        if part == "expert" and fields.pair:
            size = record.itemsize * d + 8 * fields.pair * math.comb(d + 1, 2)
            arrays[part], at = np.frombuffer(data, np.float64, size // 8, at), at + size
        elif record.itemsize:
            records, at = np.frombuffer(data, record, count, at), at + count * record.itemsize
            for name in record.names or ():
                values = records[name][0, ...] if part in ("ledger", "state") else records[name]
                arrays[part if name == UNNAMED else f"{part}.{name}"] = values
    if at != len(data):
        raise ValueError("its length is not that of its fields")
    return arrays


def fill(records: NDArray[Any], part: str, arrays: Arrays) -> NDArray[Any]:
    """Give records the stored values of their fields. Words that were stored unnamed go to their start."""
    if part in arrays and records.nbytes:
        words = records.view(np.float64).reshape(len(records), -1)
        unnamed = np.reshape(arrays[part], (len(records), -1))
        if unnamed.shape[1] > words.shape[1] or (records.dtype.names == (UNNAMED,) and unnamed.shape != words.shape):
            raise ValueError(f"its {part} has another length, and no names to match by")
        words[:, : unnamed.shape[1]] = unnamed
    for name in records.dtype.names or ():
        if (values := arrays.get(f"{part}.{name}")) is not None:
            if np.ndim(values) and np.shape(values) not in (records[name].shape, records.dtype[name].shape):
                raise ValueError(f"the field {part}.{name} has another length")
            with np.errstate(invalid="ignore", over="ignore"):
                records[name] = values
    return records


@lru_cache(maxsize=1)
def ticket_schema() -> bytes:
    """JSON that describes the tickets of this release."""
    return msgspec.json.encode(_TicketSchema(STATE_FORMAT, list_fields(TICKET)))


FORMAT_1_TICKET = msgspec.json.encode({"format": 1, "head": format_1.TICKET})


def upgrade_ticket(words: Words, stored_schema: bytes, model: "Model | None", answer_only: bool) -> Words:
    """A ticket, or just its answer, as this release has it. ``model`` is its tenant's, however it has changed since."""
    if stored_schema == ticket_schema():
        return words
    format, record = _read_ticket_schema(stored_schema)
    cut = record.itemsize // 8
    head = fill(np.zeros(1, TICKET), "head", _named("head", words[:cut].view(record)))
    answer, inputs, memo = (int(head[part][0]) for part in ("answer", "inputs", "memo"))
    values, given, noted, rest = np.split(words[cut:], np.cumsum([answer - cut, inputs, memo]))
    if format == 1:
        plan, form = model.plan if model else None, int(head["form"][0])
        values = format_1.upgrade_answer(form, values, plan)
        if model and not answer_only:
            given, noted = format_1.upgrade_inputs(form, given, noted, model.plan.plain and not model.by_features)
            if form in (NUMBER, DRAWN) and not model.ledger["generation"]:
                noted = _upgrade_memo(model.plan, noted)
    head["answer"], head["inputs"], head["memo"] = TICKET_WORDS + len(values), len(given), len(noted)
    return np.concatenate([head.view(np.float64), values, *(() if answer_only else (given, noted, rest))])


def _upgrade_memo(plan: Plan, memo: Words) -> Words:
    record = _record(_format_1_fields(plan)["memo"])
    cut = record.itemsize // 8
    arrays = _named("memo", memo[:cut].view(record)) if 0 < cut <= len(memo) else {}
    return np.concatenate([as_words(fill(blank(plan, "memo", 1), "memo", arrays)), memo[cut:]])


def _named(part: str, records: NDArray[Any]) -> Arrays:
    return {part if name == UNNAMED else f"{part}.{name}": records[name] for name in records.dtype.names or ()}


@lru_cache(maxsize=16)
def _read_ticket_schema(schema: bytes) -> tuple[int, np.dtype[Any]]:
    try:
        found = msgspec.json.decode(schema, type=_TicketSchema)
        if found.format <= STATE_FORMAT:
            return found.format, _record(found.head)
    except (ValueError, TypeError) as error:
        raise StateError(f"the description of the stored questions cannot be read: {error}") from None
    raise StateError("a later release wrote the stored questions")
