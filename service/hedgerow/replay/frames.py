"""``hedgerow.backtest``: a replay of a data frame."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import Kind
from hedgerow.replay.backtest import Backtest
from hedgerow.replay.batches import Batch, Reading, Source
from hedgerow.replay.exports import answer_columns, flattened
from hedgerow.replay.outcomes import main_verdict
from hedgerow.replay.panels.source import PanelSource, table_source
from hedgerow.replay.rejections import Rejections
from hedgerow.replay.report import REPORTED, report_of
from hedgerow.replay.rows import RowBatch
from hedgerow.replay.setup import set_up
from hedgerow.replay.states import write_states
from hedgerow.reports import write_html
from hedgerow.tables.derived import MemoryTable

log = logging.getLogger("hedgerow")
Names = str | Sequence[str]


def backtest(
    frame: Any,
    labels: Any = None,
    *,
    label: str | None = None,
    columns: Mapping[str, Names] | None = None,
    use: Names = (),
    ignore: Names = (),
    delay: int | None = None,
    tenant: str | None = None,
    features: bool = False,
    sort: bool = False,
    day_first: bool | None = None,
    settle: bool | None = None,
    strict: bool = False,
    export: str | PathLike[str] | None = None,
    report: str | PathLike[str] | None = None,
    return_verdict: bool = False,
    **settings: Any,
) -> Any:
    """Replay a pandas, polars or Arrow table, and return its questions with their predictions, as the same kind.

    ``labels`` is a second table, with the truths. ``columns`` maps roles to names, as ``--column`` does. The other
    named arguments are the options of ``hedgerow replay``, and the rest are tenant settings, such as ``learner``.
    Notes and rejected rows are logged as warnings. With ``return_verdict`` it returns the verdict on the whole table,
    as ``replay --json`` gives one, and then the table.
    """
    if delay is not None and not (isinstance(delay, int | np.integer) and delay >= 0):
        raise InputError("delay: it must be a whole number of rows, from 0")
    given, roles = _eager(frame, "frame"), {role: _listed(names) for role, names in (columns or {}).items()}
    context = roles.pop("feature", [])
    reading = Reading(
        tenant=tenant,
        delay=delay,
        labels=None if labels is None else _table(_eager(labels, "labels"), "the labels"),
        columns={role: ",".join(names) for role, names in roles.items()} | ({"label": label} if label else {}),
        context=context,
        use=_listed(use),
        ignore=_listed(ignore),
        features=features,
        sort=sort,
        day_first=day_first,
    )
    table = _table(given, "the frame")
    source, field, used = set_up(lambda *how: table_source(table, *how), reading, EngineConfig(), {}, settings, {})
    answers = _Answers()
    wanted = (0, None) if report is None else (REPORTED, ())
    with Backtest(source, field, Rejections(source.path, log.warning, None, strict), {}, *wanted) as run:
        run.run(answers.add, lambda _: None, settle, answers.asked)
        for note in (notes := run.notes()):
            log.warning("Note: %s", note)
        if export is not None:
            write_states(Path(export), run.states(), len(run.tenants()) > 1 or Path(export).suffix.lower() == ".jsonl")
        if report is not None:
            write_html(Path(report), "Backtest", report_of(run, run.tenants(), notes))
        verdict = main_verdict(run) if return_verdict else None
    table = _with_answers(given, source, answers.by_line, answer_columns(used)).to_native()
    return (verdict, table) if return_verdict else table


class _Answers:
    """The predictions, by the line of their question. Rows that share an id share its prediction."""

    def __init__(self) -> None:
        self._questions: dict[int, tuple[str, str]] = {}
        self._answers: dict[tuple[str, str], dict[str, Any]] = {}

    def asked(self, batch: Batch) -> None:
        assert isinstance(batch, RowBatch)
        ids, events = batch.ids(), np.flatnonzero(batch.kinds == Kind.QUESTION)
        for at, row, line in zip(
            events.tolist(), batch.row[events].tolist(), batch.lines[events].tolist(), strict=True
        ):
            self._questions[line] = batch.tenants[at], ids[row]

    def add(self, records: list[bytes], /) -> None:
        for record in map(msgspec.json.decode, records):
            self._answers.setdefault((record["tenant"], record["id"]), flattened(record))

    @property
    def by_line(self) -> dict[int, dict[str, Any]]:
        return {line: self._answers.get(question, {}) for line, question in self._questions.items()}


def _with_answers(frame: Any, source: Source, answers: dict[int, dict[str, Any]], names: list[str]) -> Any:
    """A wide table keeps all its rows. A long one keeps a row for each question, and none of the experts' columns."""
    lines, added = np.arange(len(frame)) + 1, dict[str, Any]()
    if isinstance(source, PanelSource):
        if source.columns.is_long:
            lines = source.lines
            frame = frame[lines - 1, [at for at in source.columns.of_questions if at < len(frame.columns)]]
        if source.labels is not None:
            at = source.lines.searchsorted(lines).clip(0, len(source.lines) - 1)
            added[source.label_name] = source.labels.take(pa.array(at, mask=source.lines[at] != lines))
    rows = [answers.get(line, {}) for line in lines.tolist()]
    for name in names:
        values = [row.get(name) for row in rows]
        added[name] = pa.array(values, pa.float64() if all(value is None for value in values) else None)
    taken = set(map(str, frame.columns))
    new = nw.from_arrow(pa.table({_unused(name, taken): added[name] for name in added}), backend=frame.implementation)
    return frame.with_columns(*new.iter_columns())


def _unused(name: str, taken: set[str]) -> str:
    """One of the user's columns may be called ``prediction`` too."""
    return _unused(f"hedgerow_{name}", taken) if name in taken else name


def _eager(frame: Any, argument: str) -> Any:
    try:
        given = nw.from_native(frame)
    except TypeError:
        raise InputError(f"{argument}: give a pandas, polars or Arrow table, not a {type(frame).__name__}") from None
    except nw.exceptions.DuplicateError:
        raise InputError(f"{argument}: two columns have one name; rename one") from None
    return given.collect() if isinstance(given, nw.LazyFrame) else given


def _table(frame: Any, name: str) -> MemoryTable:
    try:
        return MemoryTable(name, frame.to_arrow())
    except pa.ArrowException as error:
        raise InputError(f"{name} has a column of mixed types: {str(error)[:300]}") from None


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))
