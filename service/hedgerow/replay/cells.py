"""A chunk's cells as the fields of questions and labels, for each form of table."""

import re
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.columns import numbers_by_name, spelt
from hedgerow.events.decoding import DECLINED
from hedgerow.replay.roles import Roles
from hedgerow.tables import Chunk
from hedgerow.tables.numbers import is_missing

_WHOLE = re.compile(r"(-?[0-9]+)\.0+")


def read_cells(chunk: Chunk, roles: Roles) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
    """By row: the question, the label, and whether there is a label. See ``Rows``."""
    form, names, places = roles.form, list(roles.inputs), list(roles.inputs.values())
    if form == "numbers":
        advice = chunk.numbers(places)
        if np.isnan(advice[:, 0]).any():
            for line in chunk.lines[np.isnan(advice).all(axis=1)].tolist():
                chunk.fault(line, "no expert gives advice")
        values = np.full(len(chunk), np.nan) if roles.label is None else chunk.numbers([roles.label])[:, 0].copy()
        return advice, values, ~np.isnan(values)
    questions: list[dict[str, Any]]
    if form == "losses":
        losses = _numbers(chunk, roles.inputs)
        questions = [{"advice": dict.fromkeys(row, 0)} for row in losses]
        return _packed(questions, [{"losses": row} if row else {} for row in losses])
    if form == "features":
        questions = [{"features": row} for row in _numbers(chunk, roles.inputs)]
    elif form == "instance":
        questions = [{"instance": text} for text in chunk.texts(roles.instance or 0)]
    elif not places:  # Choice, where the experts are the actions.
        questions = [{"advice": dict.fromkeys(roles.losses, 0)}] * len(chunk)
    else:
        rows = zip(*(_answers(chunk, place, form == "ranking") for place in places), strict=True)
        questions = [{"advice": dict(zip(names, row, strict=True))} for row in rows]
    return _packed(questions, _labels(chunk, roles))


def _labels(chunk: Chunk, roles: Roles) -> list[dict[str, Any]]:
    if roles.losses:
        return [{"losses": row} if row else {} for row in _numbers(chunk, roles.losses)]
    if roles.loss is not None:
        return _numbers(chunk, {"loss": roles.loss})
    if roles.label is None:
        return [{}] * len(chunk)
    if roles.form in ("classes", "ranking"):
        return [{"label": _option(text)} if text else {} for text in chunk.texts(roles.label)]
    return [{} if value != value else {"label": spelt(value)} for value in chunk.numbers([roles.label])[:, 0].tolist()]


def _numbers(chunk: Chunk, places: dict[str, int]) -> list[dict[str, Any]]:
    names = list(places)
    return [numbers_by_name(names, row) for row in chunk.numbers(list(places.values())).tolist()]


def _answers(chunk: Chunk, place: int, ranking: bool) -> list[Any]:
    if chunk.column(place).type.num_fields:  # Parquet's lists and structs
        return chunk.column(place).to_pylist()
    texts, codes = chunk.codes(place)
    answers = [_answer(text, ranking) for text in texts]
    return [answers[code] for code in codes.tolist()]


def _answer(text: str, ranking: bool) -> Any:
    """
    >>> _answer("b > a", True), _answer('{"cat": 1}', False), _answer("2.0", False), _answer("", False)
    (['b', 'a'], {'cat': 1}, '2', None)
    """
    if is_missing(text) and text.lower() not in ("none", "na", "null"):  # Those three may be classes.
        return None
    if text[0] in "[{":
        try:
            return msgspec.json.decode(text)
        except DECLINED:
            pass
    return [_option(item.strip()) for item in re.split("[>|,;]", text)] if ranking else _option(text)


def _option(text: str) -> str:
    """A column of whole numbers with gaps is often saved as 1.0, 2.0."""
    return match[1] if (match := _WHOLE.fullmatch(text)) else text


def _packed(questions: list[dict[str, Any]], labels: list[dict[str, Any]]) -> Any:
    return np.array(questions, object), np.array(labels, object), np.array(list(map(bool, labels)), bool)
