"""What format 1 stored, which it did not describe. This file is frozen: it must not follow today's layouts."""

import math
from typing import Any

import msgspec
import numpy as np

from hedgerow.jit import Words
from hedgerow.model.layout import DRAWN, NUMBER
from hedgerow.model.options import ADVISER, SCORE
from hedgerow.model.packing import code_of, pack_names
from hedgerow.model.parts import Parts
from hedgerow.model.plan import Plan


def _fields(text: str, **lengths: int) -> tuple[Any, ...]:
    """From ``name:type`` words, where the type is f8 by default. The fields in ``lengths`` are arrays."""
    pairs = [(*word.split(":"), "f8")[:2] for word in text.split()]
    return tuple((name, kind, (lengths[name],) if name in lengths else ()) for name, kind in pairs)


SHARED = {
    "ledger": _fields(
        "capacity:i8 columns:i8 by_features:i8 rounds:i8 mistakes:i8 estimated:i8 loss delay_cost mark_rounds:i8 "
        "mark_losses",
        mark_rounds=2,
        mark_losses=2,
    ),
    "account": _fields("prior rounds:i8 loss regret delay_cost marks", marks=2),
    "profile": (),
}
TICKET = _fields("prediction mean rounds:i8 form:i4 answer:i4 inputs:i4 memo:i4")

_GUARD, _WATCH = "least_error level surprise label_reach allowance", "error reach streak"
_MAJORITY = "temperature gaps disputed skipped"
_VERSION_SPACE = f"{_MAJORITY} emptied_at halvings blind"
_SIMPLE = {  # each learner's state, and its row for an expert
    "hedge": ("temperature squared_ranges gaps", "regret"),
    "adahedge": ("temperature gaps squared_ranges largest_range gap_limit temperature_limit", "regret"),
    "fixed-share": (f"{_GUARD} temperature squared_ranges costs", f"{_WATCH} lead"),
    "ml-poly": (f"{_GUARD} peak growth", f"{_WATCH} regret squares"),
    "boa": (f"{_GUARD} peak growth", f"{_WATCH} regret squares charges temperature"),
    "squint": (f"{_GUARD} peak first_peak", f"{_WATCH} regret squares evidence"),
    "weighted-majority": ("mistakes", "lead regret"),
    "randomized-weighted-majority": (_MAJORITY, "regret"),
    **dict.fromkeys(("consistent", "halving", "consistent-wm", "halving-wm"), (_VERSION_SPACE, "regret")),
    **dict.fromkeys(("perceptron", "winnow"), ("unit intercept updates radius reach squares", "sum")),
    **dict.fromkeys(("exp3", "exp4"), ("temperature moments gaps", "regret")),
}
_EXTRAS = {(NUMBER, 1): ("confidence",), (NUMBER, 2): ("lower", "upper"), (DRAWN, 1): ("score",)}


def learner_fields(plan: Plan) -> dict[str, Any]:
    """The parts of a built-in learner. A plug-in has none here: its words are taken to start today's."""
    name, given = plan.settings.learner, plan.setup.parameters
    memo, pair = _fields(""), 0
    if name in _SIMPLE:
        state, expert = map(_fields, _SIMPLE[name])
    elif name == "auto":
        state = _fields(
            f"{_GUARD} peak recent_peak recent_loss mean_loss blend last_error recent_error error_size delay products "
            "agreements noises gains squared_leads threshold worst_regret overshoot",
            blend=12,
            products=9,
            agreements=3,
            noises=3,
            gains=3,
        )
        expert = _fields(f"{_WATCH} regret deficit share cell", cell=3)
        memo = _fields("members blend hints rounds", members=4, hints=3)
    elif name in ("soa", "soa-wm"):
        outside = len(plan.hypotheses.names) if plan.hypotheses else 0
        state, expert = _fields(f"{_VERSION_SPACE} lowered outside", outside=outside), _fields("regret")
    elif name == "agnostic-soa":
        today: Any = plan.layouts.state  # The length follows from the hypothesis class.
        state, expert = _fields("logs", logs=today["logs"].shape[0]), _fields("")
    elif name == "particle":
        n = pair = given.particles
        state = _fields(
            "widening deviation lowest highest zeros_and_ones:i8 since_move:i8 since_resampling:i8 scores weights "
            "particles fixed_rows",
            scores=n,
            weights=n,
            particles=8 * n,
            fixed_rows=14 + 5 * n,
        )
        expert, memo = (("", "f8", (7 + 3 * n,)),), _fields("base mean deviation")
    elif name == "particle-cluster":
        n, slots = given.particles, (given.particles + 1) * given.clusters
        names = "next_id:i8 next_regroup:i8 cluster:i8 confidence scores weights clusters"
        state = _fields(names, scores=n, weights=n, clusters=4 * slots)
        expert = _fields("centre between within resolution recent cells", recent=256, cells=9 * (1 + slots))
    else:
        return {}
    return {"state": state, "expert": expert, "pair": pair, "memo": memo, "memo_per_expert": 0}


def complete(parts: Parts) -> None:
    """Work out the fields that format 1 lacked. An expert's id is its column, as its tickets have it."""
    ledger = parts.ledger
    ledger["waiting"] = 2**40 if ledger["columns"] or ledger["by_features"] else 0  # It kept no count.
    ledger["questions"] = ledger["streak_start"] = ledger["rounds"]
    ledger["next_id"] = len(parts.profiles)
    parts.profiles["id"], parts.profiles["advised_at"] = np.arange(len(parts.profiles)), ledger["rounds"]


def upgrade_answer(form: int, values: Words, plan: Plan | None) -> Words:
    """Name an answer's extra fields. Their number tells which learner wrote them, should that have changed."""
    if form not in (NUMBER, DRAWN) or not len(values):
        return values
    plug_in = plan and len(plan.learner.extras) == len(values) and not learner_fields(plan)
    names = plan.learner.extras if plan and plug_in else _EXTRAS.get((form, len(values)))
    return np.concatenate([[len(values)], values, np.frombuffer(pack_names(names))]) if names else values[:0]


def upgrade_inputs(form: int, inputs: Words, memo: Words, advised: bool) -> tuple[Words, Words]:
    """Format 1 had a place for every column in advice, in scores, and in the weights of an answer among options."""
    if form in (NUMBER, DRAWN):
        return np.concatenate([[0.0], inputs]) if advised else inputs, memo
    experts, options, text, direct = inputs[:4].view(np.int64).tolist()
    names, codes, table = np.split(inputs[4:], [text, text + options + experts])
    table = table.reshape(experts, 1 if direct else options)
    awake = np.array([column for column in range(experts) if not math.isnan(table[column, 0])], np.int64)
    advisers = np.zeros(len(awake), ADVISER)
    advisers["expert"], advisers["usable"], advisers["code"] = awake, True, codes.view(np.int64)[options + awake]
    option, adviser = (awake, np.arange(len(awake))) if direct else table[awake].T.nonzero()
    scores = np.zeros(len(option), SCORE)
    scores["option"], scores["adviser"] = option, adviser
    scores["value"] = 1.0 if direct else table[awake[adviser], option]
    heading = np.array([len(awake), options, text, len(scores)], np.int64)
    spellings = msgspec.json.decode(names.tobytes(), type=list[str])
    parts = heading, names, np.array([code_of(name) for name in spellings], np.int64), advisers, scores
    return np.concatenate([part.view(np.float64) for part in parts]), memo[awake]
