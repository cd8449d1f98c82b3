"""A chunk's cells as the fields of questions and labels, for each form of table."""

import ast
import re
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.events.base import LARGEST
from hedgerow.events.decoding import DECLINED
from hedgerow.events.rounds import numbers_by_name
from hedgerow.jit import Words
from hedgerow.replay.roles import ROLES, Roles, option_name
from hedgerow.tables import Chunk
from hedgerow.tables.numbers import is_missing

LONGEST_LITERAL = 2**18  # characters; Python's parser takes far more memory than JSON's
_MAYBE_CLASSES = ("none", "na", "null")
_STRUCTURED = re.compile(r"""\{.*:|\{\s*\}|\[\s*(['"\]]|[-0-9.]+[\s,]+[-0-9.]|np\.)""", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"\bnp\.(?:(?:float|u?int)[0-9]+|str_)\(([^()]*)\)|\bnp\.(True|False)_")

Fields = dict[str, Any]


def read_cells(chunk: Chunk, roles: Roles) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_], Words]:
    """By row: the question, the label, whether there is a label, and the weight. See ``Rows``."""
    copied = {role: place for role, place in roles.places.items() if ROLES[role].event}
    weights = np.ones(len(chunk))
    if roles.form == "numbers" and copied.keys() <= {"weight"} and not roles.context:
        advice, values = _advice(chunk, roles), _label_numbers(chunk, roles)
        if copied:
            given = chunk.numbers([copied["weight"]])[:, 0]
            for line in chunk.lines[np.isnan(given)][:1].tolist():
                chunk.note(copied["weight"], "empty", f"an empty weight counts as 1, first on line {line}")
            weights = np.nan_to_num(given, nan=1.0)
            for line in chunk.lines[(weights < 0) | (weights > LARGEST)].tolist():
                chunk.fault(line, f"{chunk.title(copied['weight'])}: a weight must be from 0 to {LARGEST:g}")
        return advice, values, ~np.isnan(values), weights
    questions, labels = _questions(chunk, roles), _labels(chunk, roles)
    labelled = np.array(list(map(bool, labels)), bool)
    if roles.context:
        questions = [
            question | {"features": row} for question, row in zip(questions, _context(chunk, roles), strict=True)
        ]
    for role, place in copied.items():
        events = questions if ROLES[role].event == "question" else labels
        for row, fields in enumerate(_numbers(chunk, {role: place})):
            events[row] = events[row] | {name: int(it) if it.is_integer() else it for name, it in fields.items()}
    return np.array(questions, object), np.array(labels, object), labelled, weights


def _advice(chunk: Chunk, roles: Roles) -> Words:
    places = list(roles.inputs.values())
    advice = chunk.numbers(places)
    if np.isnan(advice[:, 0]).any():
        for line in chunk.lines[np.isnan(advice).all(axis=1)].tolist():
            chunk.fault(line, "no expert gives advice")
    if (infinite := np.isinf(advice)).any():
        for at in np.flatnonzero(infinite.any(axis=0)).tolist():
            line = chunk.lines[infinite[:, at].argmax()]
            chunk.note(places[at], "infinite", f"the expert sleeps where it is infinite, first on line {line}")
    return advice


def _questions(chunk: Chunk, roles: Roles) -> list[Fields]:
    form, names = roles.form, list(roles.inputs)
    if form == "numbers":
        return [{"advice": numbers_by_name(names, row)} for row in _advice(chunk, roles).tolist()]
    if form == "losses":
        return [{"advice": dict.fromkeys(row, 0)} for row in _numbers(chunk, roles.inputs)]
    if form == "features":
        return [{"features": row} for row in _numbers(chunk, roles.inputs)]
    if form == "instance":
        return [{"instance": text} for text in chunk.texts(roles.places["instance"])]
    if not names:  # Choice, where the experts are the actions.
        return [{"advice": dict.fromkeys(roles.arms, 0)} if roles.arms else {}] * len(chunk)
    rows = zip(*(_answers(chunk, place, form == "ranking") for place in roles.inputs.values()), strict=True)
    return [{"advice": dict(zip(names, row, strict=True))} for row in rows]


def _context(chunk: Chunk, roles: Roles) -> list[Fields]:
    """An empty cell is an absent feature."""
    numeric = {name: place for name, place in roles.context.items() if place not in roles.texts}
    rows = _numbers(chunk, numeric) if numeric else [{} for _ in range(len(chunk))]
    for name, place in roles.context.items():
        if place in roles.texts:
            texts, codes = chunk.codes(place)
            for row, code in zip(rows, codes.tolist(), strict=True):
                row |= {name: texts[code]} if texts[code] else {}
    return rows


def _labels(chunk: Chunk, roles: Roles) -> list[Fields]:
    if losses := (roles.inputs if roles.form == "losses" else roles.losses):
        return [{"losses": row} if row else {} for row in _numbers(chunk, losses)]
    if chosen := {role: place for role, place in roles.places.items() if role in ("loss", "reward")}:
        labels = _numbers(chunk, chosen)
        if "action" in roles.places:
            texts, codes = _options(chunk, roles.places["action"])
            for label, code in zip(labels, codes.tolist(), strict=True):
                label |= {"action": option_name(texts[code])} if label and texts[code] else {}
        return labels
    if "label" not in roles.places:
        return [{}] * len(chunk)
    if roles.form not in ("classes", "ranking"):
        return _numbers(chunk, {"label": roles.places["label"]})
    texts, codes = _options(chunk, roles.places["label"])
    return [{"label": option_name(texts[code])} if texts[code] else {} for code in codes.tolist()]


def _label_numbers(chunk: Chunk, roles: Roles) -> Words:
    place = roles.places.get("label")
    return np.full(len(chunk), np.nan) if place is None else chunk.numbers([place])[:, 0].copy()


def _numbers(chunk: Chunk, places: dict[str, int]) -> list[dict[str, Any]]:
    names = list(places)
    return [numbers_by_name(names, row) for row in chunk.numbers(list(places.values())).tolist()]


def _options(chunk: Chunk, place: int) -> tuple[list[str], Any]:
    """``Chunk.codes``, with an empty text for a missing value."""
    texts, codes = chunk.codes(place)
    for text in (text for text in texts if text.lower() in _MAYBE_CLASSES):
        chunk.note(place, "missing", f"{text!r} is read as a name; if it means that there is none, leave it empty")
    return ["" if is_missing(text) and text.lower() not in _MAYBE_CLASSES else text for text in texts], codes


def _answers(chunk: Chunk, place: int, ranking: bool) -> list[Any]:
    if (column := chunk.column(place)).type.num_fields:  # Parquet's lists, structs and maps
        return [_as_json(answer) for answer in column.to_pylist(maps_as_pydicts="lossy")]
    texts, codes = _options(chunk, place)
    answers: list[Any] = [None] * len(texts)
    for code, text in enumerate(texts):
        try:
            answers[code] = _answer(text, ranking) if text else None
        except (SyntaxError, ValueError, TypeError, MemoryError, *DECLINED):
            fault = f'{text[:60]!r} is neither JSON, such as {{"cat": 0.9}} or ["a", "b"], nor a dict or list of Python'
            for line in chunk.lines[codes == code].tolist():
                chunk.fault(line, f"{chunk.title(place)}: {fault}")
    return [answers[code] for code in codes.tolist()]


def _answer(text: str, ranking: bool) -> Any:
    """pandas saves a dict or a list as Python writes it.

    >>> _answer("b > a", True), _answer('{"cat": 1}', False), _answer("2.0", False), _answer("[none]", False)
    (['b', 'a'], {'cat': 1}, '2', '[none]')
    >>> _answer("{True: np.float64(0.75), 'b': 0.25}", False), _answer("['b', 'a']", True)
    ({'true': 0.75, 'b': 0.25}, ['b', 'a'])
    """
    if text[0] in "[{":
        try:
            return msgspec.json.decode(text)
        except DECLINED:
            if _STRUCTURED.match(text):
                if len(text) > LONGEST_LITERAL or re.search(r"""['"]\s+['"]""", text):  # NumPy leaves out commas.
                    raise
                return _as_json(ast.literal_eval(_NUMPY_SCALAR.sub(r"\1\2", text)))
    return [option_name(item.strip()) for item in re.split("[>|,;]", text)] if ranking else option_name(text)


def _as_json(answer: Any) -> Any:
    """JSON's keys are text. A struct has a field for every class of the column, which is null where it is not given."""
    if isinstance(answer, dict):
        answer = {
            key if isinstance(key, str) else option_name(str(key).lower()): value
            for key, value in answer.items()
            if value is not None
        }
    return msgspec.json.decode(msgspec.json.encode(answer))
