"""Telling forecasts from the other columns of numbers that a table may hold, such as a season or an amount."""

import re

import numpy as np

from hedgerow.jit import Words
from hedgerow.tables import Table
from hedgerow.tables.layout import plain_name
from hedgerow.tables.numbers import to_numbers

ENOUGH_ROWS = 20  # to judge a column by its values alone
FAR = 3  # times the labels' spread plus the other columns' usual error
_DESCRIPTIVE_NAME = re.compile(
    r"season|amount|amt|price|quantity|qty|count|age|fold|split|horizon|lead|lag|location|region|store|sku|item|zip"
    r"|postcode|fips|lat|lon|latitude|longitude|mcc|version|dow|day_?of_?(week|month|year)|.*_(id|code|amount)|is_.*"
)


def follows(table: Table, place: int, label: int) -> bool:
    """Whether a column stays so close to the label that it must be a forecast, whatever else it looks like."""
    values, _ = to_numbers([table.sample.column(place), table.sample.column(label)], table.sample.marks)
    column, labels = values[np.isfinite(values).all(axis=1)].T
    return len(labels) > 1 and bool(np.abs(column - labels).mean() < labels.std() / 2)


def not_forecasts(table: Table, places: list[int], label: int) -> dict[int, str]:
    """By place: why a column is no forecast of the label.

    An expert may be useless at first and the best later, so what the first rows suggest is checked on the whole table.
    """
    names = [plain_name(table.names[place]) for place in places]
    for sample in (lambda: table.sample, table.spread_sample):
        rows = sample()
        values = to_numbers([rows.column(place) for place in (label, *places)], rows.marks)[0]
        values[~(np.abs(values) < 1e100)] = np.nan
        if not (found := _judge(names, values[:, 1:], values[:, 0])):
            break
    return {places[at]: why for at, why in found.items()} if len(found) < len(places) else {}


def _judge(names: list[str], columns: Words, labels: Words) -> dict[int, str]:
    errors, known = np.abs(columns - labels[:, None]), labels[~np.isnan(labels)]
    mean_errors = np.array([_mean(column) for column in errors.T])
    in_unit = np.array([_mean(np.where(np.isnan(it), np.nan, (it >= 0) & (it <= 1))) for it in columns.T])
    probabilities = np.isin(known, (0, 1)).all() and (in_unit == 1).any()
    scored = np.sort(mean_errors[~np.isnan(mean_errors)])
    usual = scored[(len(scored) - 1) // 2] if len(scored) else np.nan  # the lower median
    found = {}
    for at, name in enumerate(names):
        both, descriptive = ~np.isnan(errors[:, at]), _DESCRIPTIVE_NAME.fullmatch(name)
        if probabilities and in_unit[at] < 0.5 and (descriptive or _varies(columns[:, at])):
            if descriptive or _mean(np.abs(columns[:, at] - 0.5)) > 1.5:  # A linear model may stray a little.
                found[at] = "holds no probabilities"
        elif descriptive and both.any() and mean_errors[at] > 2 * scored[0]:
            found[at] = "seems to describe the row, and not to forecast its label"
        elif _varies(columns[both, at]) and not (in_unit[at] == 1 and known.min() >= 0 and known.max() <= 1):
            far = (errors[both, at] > FAR * (known.std() + usual)).mean() > 0.99
            if far and not _related(columns[both, at], labels[both]):
                found[at] = "neither comes near the label nor moves with it"
    return found


def _mean(values: Words) -> float:
    values = values[~np.isnan(values)]
    return float(values.mean()) if len(values) else np.nan


def _varies(values: Words) -> bool:
    """A constant may be a baseline."""
    values = values[~np.isnan(values)]
    return len(values) >= ENOUGH_ROWS and bool(values.min() < values.max())


def _related(column: Words, labels: Words) -> bool:
    """A forecast in the wrong unit, or with an offset, is still a forecast."""
    together = np.mean((column - column.mean()) * (labels - labels.mean()))
    return bool(abs(together) >= 0.5 * column.std() * labels.std())
