"""Files of records: JSON Lines, or a table if the name ends with .csv or .tsv."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import msgspec

from hedgerow.errors import InputError
from hedgerow.events.settings import TenantSettings
from hedgerow.model.plan import plan_for
from hedgerow.tables.numbers import is_number

_DIALECTS = {".csv": "excel", ".tsv": "excel-tab"}
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


class Writer(Protocol):
    def __call__(self, records: list[bytes], /) -> None: ...


@contextmanager
def records_to(path: Path, columns: Iterable[str]) -> Iterator[Writer]:
    """A function that writes JSON objects. A table has these ``columns``."""
    if path.suffix.lower() in (".parquet", ".xlsx", ".gz"):
        raise InputError(f"{path}: records are written as .jsonl, .csv or .tsv")
    dialect, names = _DIALECTS.get(path.suffix.lower()), list(columns)
    if dialect is None:
        with path.open("wb") as lines:
            yield lambda records: lines.write(b"\n".join([*records, b""]))  # type: ignore[misc]
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        table, decode = csv.writer(file, dialect), msgspec.json.Decoder().decode_lines
        table.writerow(names)

        def write(records: list[bytes]) -> None:
            rows = list(map(flattened, decode(b"\n".join(records))))
            table.writerows(zip(*(_cells([row.get(name) for row in rows]) for name in names), strict=True))

        yield write


def prediction_columns(settings: Iterable[TenantSettings], several: bool, echoed: Iterable[str] = ()) -> list[str]:
    return ["tenant", "id", *echoed, *["learner"] * several, *answer_columns(settings)]


def answer_columns(settings: Iterable[TenantSettings]) -> list[str]:
    columns = ["prediction", "rounds"]
    for plan in (plan_for(each) for each in settings if each.task != "paging"):
        numeric = plan.task == "number"
        columns += ["probability"] * (numeric and plan.loss == "zero-one") + ["probabilities"] * (not numeric)
        columns += plan.learner.extras
        columns += [f"q{level!r}" for level in plan.settings.quantiles or ()]
    return list(dict.fromkeys(columns))


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """
    >>> flattened({"quantiles": {"0.05": 80}})["q0.05"]
    80
    """
    levels = record.get("quantiles")
    return record | {f"q{float(level)!r}": value for level, value in levels.items()} if levels else record


def _cells(values: list[Any]) -> list[Any]:
    kinds = set(map(type, values))
    if kinds <= {int, float} or (kinds == {str} and all(text[:1].isalnum() for text in values)):
        return values
    return list(map(cell, values))


def cell(value: Any) -> Any:
    """A value that a spreadsheet will not run.

    >>> cell("=1+1"), cell("-2"), cell(-2.5), cell(["a", "b"])
    ("'=1+1", '-2', -2.5, '["a","b"]')
    """
    if type(value) is str:
        return (
            f"'{value}"
            if value.lstrip(" ").startswith(_FORMULA) and not (value[-1].isdigit() and is_number(value))
            else value
        )
    return msgspec.json.encode(value).decode() if isinstance(value, list | dict) else value
