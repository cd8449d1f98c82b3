"""A whole table of advice and labels, predicted and learned in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.config import Limits
from hedgerow.jit import Ints, Words
from hedgerow.learners.draws import question_keys
from hedgerow.model import calls
from hedgerow.model.layout import FAULTS, scratch_room, ticket_room
from hedgerow.model.model import Model
from hedgerow.model.plain import read_advice_table, read_numbers


def run_table(
    model: Model,
    tenant: int,
    limits: Limits,
    advice: Any,
    labels: Any,
    experts: Sequence[str] | None,
    delay: int,
    weights: Any,
) -> Words:
    """See ``Predictor.run``. If a row is refused, nothing has changed."""
    plan = model.plan
    if not plan.plain or model.by_features:
        raise InputError("run takes numeric advice; use predict and learn for other tasks and inputs")
    (table, names), truth = read_advice_table(advice, experts), read_numbers(labels, "labels")
    if table.shape != (truth.size, len(set(names))) or truth.ndim != 1 or table.shape[1] != len(names) or delay < 0:
        raise InputError("run takes a row of advice for each label, distinct experts, and a delay of 0 or more")
    scales = np.empty(0) if weights is None else read_numbers(weights, "weights")
    if weights is not None and scales.shape != truth.shape:
        raise InputError("weights: run takes one for each label")
    if plan.settings.default_label is not None:
        truth = np.where(np.isnan(truth), plan.settings.default_label, truth)
    heard = np.array([i for i, name in enumerate(names) if name not in plan.shadow], np.int64)
    row, fault = calls.screen_table(plan.words, table, heard, truth, scales)
    if fault:
        raise InputError(f"row {row}: {FAULTS[fault]}")
    model.meet(names, (), limits)
    columns = np.array([model.index[name] for name in names], np.int64)
    model.ledger["columns"] = columns[heard].max(initial=model.ledger["columns"] - 1) + 1
    words, state, keys = plan.words, model.state, _keys(model, tenant, len(truth))
    tickets = np.empty((min(delay, len(truth)) + 1, ticket_room(words, state, 2 * len(names) + 1)))
    scratch, predictions = np.empty(scratch_room(words, state)), np.empty(len(truth))
    calls.run_table(words, state, table, columns, truth, scales, keys, tickets, scratch, tenant, predictions)
    return predictions


def _keys(model: Model, tenant: int, count: int) -> Ints:
    """Those of ids that count up from the rounds so far. Hashing costs as much as learning, so it is done only if a
    draw may follow: Hedgerow's own learners of advice make none but for the zero-one loss."""
    learner = model.plan.learner
    if (
        learner.predict.__module__.startswith("hedgerow.")
        and learner.takes == ("advice",)
        and model.plan.loss != "zero-one"
    ):
        return np.zeros(count, np.int64)
    first = int(model.ledger["rounds"])
    return np.frombuffer(question_keys([tenant] * count, map(str, range(first, first + count))), np.int64)[::2].copy()
