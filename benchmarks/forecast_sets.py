"""Reads the panels that ``forecasts.py`` is run on, and asks their questions in time order."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from hedgerow import Predictor


class Row(NamedTuple):
    asked: Any
    known: Any  # The truth may be used for questions that are asked at this time or later.
    series: str
    horizon: int
    advice: dict[str, Any]
    truth: float


def read_hub(path: Path) -> list[Row]:
    """A long table of teams' quantiles, with the truth in NAME.truth.csv beside it."""
    text = csv.ConvertOptions(column_types={"location": pa.string()})
    truths = csv.read_csv(path.with_suffix(".truth.csv"), convert_options=text).to_pylist()
    truth = {(row["location"], row["target_date"]): row["observation"] for row in truths}
    keys = ["origin_date", "target_date", "location", "horizon", "model"]
    table = (
        parquet.read_table(path).group_by(keys, use_threads=False).aggregate([("quantile", "list"), ("value", "list")])
    )
    advice: dict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
    columns = (table[name].to_pylist() for name in (*keys, "quantile_list", "value_list"))
    names: dict[float, str] = {}
    for *key, team, levels, values in zip(*columns, strict=True):
        named = (names.get(level) or names.setdefault(level, str(level)) for level in levels)
        advice[tuple(key)][team] = dict(zip(named, values, strict=True))
    return [Row(*key, advice[key], truth[key[2], key[1]]) for key in sorted(advice)]


def read_prices(path: Path) -> list[Row]:
    """Hourly prices. A day's 24 hours are asked together."""
    rows = csv.read_csv(path).drop_columns("time").to_pylist()
    return [Row(i // 24, i // 24 + 1, path.name, i % 24 + 1, row, row.pop("y")) for i, row in enumerate(rows)]


def read_m3(path: Path) -> list[Row]:
    """One origin for each series. The series come in a seeded random order."""
    rows = csv.read_csv(path).drop_columns(["period", "category"]).to_pylist()
    names = sorted({row["series"] for row in rows})
    turn = dict(zip(names, np.random.default_rng(0).permutation(len(names)).tolist(), strict=True))
    return [
        Row(turn[name], turn[name] + 1, name, row.pop("horizon"), row, row.pop("y"))
        for row in rows
        for name in [row.pop("series")]
    ]


def answers(predictor: Predictor, rows: list[Row]) -> list[dict[str, Any]]:
    events = [(row.known, False, i) for i, row in enumerate(rows)] + [
        (row.asked, True, i) for i, row in enumerate(rows)
    ]
    given = {}
    for _, is_question, i in sorted(events):
        if is_question:
            given[i] = predictor.answer(i, rows[i].advice, series=rows[i].series, horizon=rows[i].horizon)
        else:
            predictor.learn(i, rows[i].truth)
    return [given[i] for i in range(len(rows))]
