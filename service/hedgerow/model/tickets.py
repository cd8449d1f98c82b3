"""Tickets as Python reads them: to tell a repeated question from another, and to check one that came from outside."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.events.base import LARGEST
from hedgerow.jit import Words
from hedgerow.learners.interface import FEATURE
from hedgerow.model.advice import SPARSE
from hedgerow.model.context import pack_context
from hedgerow.model.forecasts.layout import FORECAST
from hedgerow.model.forecasts.tickets import is_same_place, medians_of, note_fits
from hedgerow.model.layout import DRAWN, NUMBER, TICKET, TICKET_WORDS
from hedgerow.model.model import Model
from hedgerow.model.options import ADVISER, ADVISER_WORDS, HEADING, HEADING_WORDS, SCORE, SCORE_WORDS
from hedgerow.model.packing import Scores, code_of, read_answer, score_options
from hedgerow.model.parts import Parts
from hedgerow.model.plan import TASKS

LARGEST_MEMO = 1e110  # above the square of any advice


class _OptionScores(NamedTuple):
    heading: Words
    options: NDArray[Any]
    advisers: NDArray[Any]
    scores: NDArray[Any]
    context: Words


def _split(ticket: Words) -> tuple[Any, Words, Words, Words, Words]:
    """Its head, the answer's values, the inputs, the memo, and the weight if it has one."""
    head = ticket[:TICKET_WORDS].view(TICKET)[0]
    ends = np.cumsum([TICKET_WORDS, head["answer"] - TICKET_WORDS, head["inputs"], head["memo"]])
    _, values, inputs, memo, weight = np.split(ticket, ends)
    return head, values, inputs, memo, weight


def _read_numbers(inputs: Words) -> list[tuple[int, float]]:
    return (
        inputs[1:].view(FEATURE).tolist()
        if inputs[0] == SPARSE
        else list(enumerate(inputs[1:].tolist(), int(inputs[0])))
    )


def _read_option_scores(inputs: Words) -> _OptionScores:
    advisers, options, text, scores = inputs[:HEADING_WORDS].view(HEADING).item()
    sizes = [HEADING_WORDS + text, options, advisers * ADVISER_WORDS, scores * SCORE_WORDS]
    if min(advisers, options, scores, text) < 1 or sum(sizes) > len(inputs):
        raise ValueError("its options do not fill it")
    heading, codes, experts, cells, context = np.split(inputs, np.cumsum(sizes))
    return _OptionScores(heading, codes.view(np.int64), experts.view(ADVISER), cells.view(SCORE), context)


def repeats(model: Model, ticket: Words, question: Any, in_part: bool) -> bool:
    """Whether a question says what the ticket's did or, if ``in_part``, what some of its experts did."""
    plan, (head, values, inputs, memo, _) = model.plan, _split(ticket)
    if head["form"] == FORECAST and not is_same_place(values, question):
        return False
    if plan.hypotheses:
        return (
            np.array(plan.hypotheses.encode(question.instance, question.features), float).tobytes() == inputs.tobytes()
        )
    if model.by_features:
        kept = {model.names[column]: value for column, value in inputs.view(FEATURE).tolist()}
        return kept == {name: value for name, value in (question.features or {}).items() if value}
    if plan.learner.contextual and (context := _context_of(model, ticket)) is not None:
        before, now = (set(np.frombuffer(it, FEATURE).tolist()) for it in (context, pack_context(question.features)))
        if not (now <= before if in_part else now == before):
            return False
    first: dict[int, Any]  # by id
    again: Mapping[str, Any]  # by name
    if plan.task == "number":
        first = {id: value for id, value in _read_numbers(inputs) if not math.isnan(value)}
        advice = question.advice or {}
        given = (medians_of(values, memo, advice) if plan.quantile_advice else advice).items()
        again = {
            name: value if isinstance(value, float | int) else math.inf for name, value in given if value is not None
        }
    else:
        scored = _read_option_scores(inputs)
        ids, codes = scored.advisers["expert"].tolist(), scored.options.tolist()
        first = {id: {} for id in ids}
        for option, adviser, value in scored.scores.tolist():
            first[ids[adviser]][codes[option]] = value
        scores, unusable = score_options(plan.task, question.advice or {})
        again = {name: _by_code(scores.get(name, {})) for name in (*scores, *unusable)}
    names = dict(zip(Parts.of(plan, model.names, model.state).profiles["id"].tolist(), model.names, strict=True))
    named = {names[id]: value for id, value in first.items() if id in names}
    retired = [value for id, value in first.items() if id not in names]  # Their names are gone.
    same = all(named[name] == value if name in named else value in retired for name, value in again.items())
    return same and (in_part or len(again) == len(first))


def _context_of(model: Model, ticket: Words) -> Words | None:
    """None if it lies after the memo of another learner."""
    head, _, inputs, memo, _ = _split(ticket)
    if model.plan.task != "number":
        return _read_option_scores(inputs).context
    is_kept = model.plan.learner.contextual and head["generation"] == model.ledger["generation"]
    return memo[model.plan.shape.memo :] if is_kept else None


def _by_code(scores: Scores) -> dict[int, float]:
    merged: dict[int, float] = {}
    for name, score in scores.items():
        if score:
            merged[code_of(name)] = merged.get(code_of(name), 0.0) + score
    return merged


def check_ticket(model: Model, ticket: Words) -> None:
    """Raises ``ValueError`` unless the kernels can read a ticket without leaving it, and all in it is possible."""
    if len(ticket) < TICKET_WORDS:
        raise ValueError("it is cut short")
    head, values, inputs, memo, weight = _split(ticket)
    lengths = TICKET_WORDS + len(values), len(inputs), len(memo), len(weight)
    if lengths != (head["answer"], head["inputs"], head["memo"], head["weighted"]) or len(weight) > 1:
        raise ValueError("its parts do not fill it")
    check = _number_fits if model.plan.task == "number" else _options_fit
    if not (_within([head["mean"], head["prediction"]], -LARGEST, LARGEST) and _within(weight, 0, LARGEST)):
        raise ValueError("its prediction or its weight is impossible")
    if (context := _context_of(model, ticket)) is not None:
        if not _within(context.view(FEATURE)["value"], -LARGEST, LARGEST):
            raise ValueError("its features are impossible")
        memo = memo[: len(memo) - len(context)] if model.plan.task == "number" else memo
    if not check(model, head, values, inputs, memo):
        raise ValueError("it does not fit the learner")
    read_answer(ticket)


def _within(values: Any, low: float, high: float) -> bool:
    return bool(((np.asarray(values) >= low) & (np.asarray(values) <= high)).all())


def _are_ids(model: Model, ids: list[int]) -> bool:
    return len(set(ids)) == len(ids) and all(0 <= id < model.ledger["next_id"] for id in ids)


def _number_fits(model: Model, head: Any, values: Words, inputs: Words, memo: Words) -> bool:
    shape, columns = model.plan.shape, int(model.ledger["columns"])
    if head["form"] == FORECAST:
        advisers = sum(not math.isnan(value) for _, value in _read_numbers(inputs))
        if not note_fits(model, values, memo, advisers):
            return False
    elif head["form"] not in (NUMBER, DRAWN) or (len(values) and not 0 < values[0] < len(values)):
        return False
    if model.plan.quantile_advice:
        if head["form"] != FORECAST:
            return False
    elif head["generation"] == model.ledger["generation"] and not (
        shape.memo <= len(memo) <= shape.memo + shape.memo_per_expert * columns
    ):
        return False
    is_read = head["generation"] == model.ledger["generation"]
    if is_read and (np.abs(memo) > LARGEST_MEMO).any() and isinstance(model.plan.layouts.memo, np.dtype):
        return False
    if model.by_features:
        features = inputs.view(FEATURE)
        rising = bool((np.diff(features["column"]) > 0).all())
        return rising and _within(features["column"], 0, columns - 1) and _within(features["value"], -LARGEST, LARGEST)
    if model.plan.hypotheses:
        return True  # A hypothesis class takes any words.
    if len(inputs) < 2 or not (inputs[0] == SPARSE or (0 <= inputs[0] < 2**31 and inputs[0] % 1 == 0)):
        return False
    return _are_ids(model, [id for id, _ in _read_numbers(inputs)])


def _options_fit(model: Model, head: Any, values: Words, inputs: Words, weights: Words) -> bool:
    scored = _read_option_scores(inputs)
    scores, chances, options = scored.scores, values[len(scored.heading) :], len(scored.options)
    return bool(
        head["form"] == TASKS[model.plan.task]
        and len(chances) == options
        and head["prediction"] in range(options)
        and _within(chances, 0, 1.001)
        and (model.plan.task != "choice" or chances[int(head["prediction"])] > 1e-100)
        and len(weights) == len(scored.advisers) <= model.ledger["widest"]
        and _are_ids(model, scored.advisers["expert"].tolist())
        and _within(weights, 0, 1.001)
        and abs(weights.sum() - 1) < 0.001
        and _within(scores["option"], 0, options - 1)
        and _within(scores["adviser"], 0, len(weights) - 1)
        and _within(scores["value"], 0, 1.001)
    )
