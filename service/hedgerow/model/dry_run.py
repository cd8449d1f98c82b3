"""A few rounds on a copy of a model. They find damage in words whose meaning only the learner knows."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Label, Question
from hedgerow.jit.direct import Doubles
from hedgerow.model.calls import KEY_WORDS, Calls
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label, read_answer

ROUNDS, MOST_COLUMNS = 4, 4096
_KEY = bytes(8 * KEY_WORDS)


def stays_finite(original: Model, tickets: Iterable[Doubles], limits: Limits) -> bool:
    """Whether predictions and weights are finite after these tickets have been told, and some made-up rounds."""
    model = original.copy()
    calls, task = Calls(model, 0), model.plan.task
    labels = [_KEY + _outcome(task, value) for value in (0, 1)]
    for ticket in tickets:
        _tell(calls, ticket, labels[0])
    names = [name for name in model.names[:MOST_COLUMNS] if name not in model.plan.shadow]
    for turn in range(ROUNDS if names and not model.plan.hypotheses else 0):
        values = {name: _advice(task, (column + turn) % 2) for column, name in enumerate(names)}
        if model.plan.quantile_advice:
            values = {name: {"0.000001": value - 1, "0.999999": value + 1} for name, value in values.items()}
        given: dict[str, Any] = {"features" if model.by_features else "advice": values}
        ticket = calls.ask(model.pack(Question(tenant="-", id="-", **given), limits), 1.0, _KEY)
        if task == "number" and not math.isfinite(ticket[0] + read_answer(np.frombuffer(ticket)).get("probability", 0)):
            return False
        if model.plan.learner.labelled:
            _tell(calls, ticket, labels[turn % 2])
    record = model.report()
    return math.isfinite(record["loss"] + sum(record["weights"].values()))


def _tell(calls: Calls, ticket: Doubles, label: bytes) -> None:
    with suppress(InputError):  # A made-up label need not suit the question.
        calls.tell(ticket, label)


def _advice(task: str, value: int) -> Any:
    return float(value) if task == "number" else [str(value)] if task == "ranking" else str(value)


def _outcome(task: str, value: int) -> bytes:
    given: dict[str, Any] = {"losses": {"0": value, "1": 1 - value}} if task == "choice" else {"label": value}
    return pack_label(Label(tenant="-", id="-", **given))
