"""What Perceptron and Winnow share. Both add each misjudged example, with its label's sign, to one sum per feature.

Features are measured in a unit: the ``scale`` setting, or else the largest value in the first labelled question that
has any. The intercept is one more feature, which is always one unit. So the features' own unit does not matter.

An example is added times its round's weight. Both theorems then limit the weighted mistakes.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from hedgerow.events.base import LARGEST, Settings
from hedgerow.jit import fields, kernel, record
from hedgerow.learners.binary.votes import binary_learner
from hedgerow.learners.checks import within_limits
from hedgerow.learners.interface import Learner, Memory, Round, Setup, Shape, pack

SMALLEST = 1 / LARGEST
SHOWN = 20


class Parameters(Settings):
    margin: float | None = Field(
        None, ge=SMALLEST, le=LARGEST, description="The margin by which you expect the labels to be separable."
    )
    intercept: bool = Field(True, description="Whether to learn a threshold as well.")
    scale: float | None = Field(
        None, ge=SMALLEST, le=LARGEST, description="A typical large feature value. By default, the first one seen."
    )


CONSTANTS = record(margin=float, intercept=float, scale=float, eta=float)
STATE = record(
    unit=float,
    intercept=float,  # its sum
    updates=float,  # the mistakes, weighted
    radius=float,  # the largest norm of an example, in units
    reach=float,  # the largest norm that the sums have had, in the dual norm
    squares=float,  # the sum of the squares of the sums
    heaviest=float,  # the largest weight of a mistake
    retuned=float,  # 1 once new settings have changed the rule, which ends its theorem
)
EXPERT = record(sum=float)  # for each feature


@kernel
def unit(r: Round) -> float:
    scale = fields(r.constants, CONSTANTS).scale
    return fields(r.state, STATE).unit or (1.0 if math.isnan(scale) else scale)


@kernel
def add_mistake(r: Round, label: float, prediction: float) -> bool:
    """Fix the unit if this example is the first to show it, and add the example to the sums if it was misjudged."""
    given, state = fields(r.constants, CONSTANTS), fields(r.state, STATE)
    if not state.unit and math.isnan(given.scale):
        for feature in r.features:
            state.unit = max(state.unit, abs(feature.value), SMALLEST)
    if prediction == label:
        return False
    sign, size = r.weight * (2 * label - 1), unit(r)
    state.updates += r.weight
    state.heaviest = max(state.heaviest, r.weight)
    state.squares += sign * given.intercept * (2 * state.intercept + sign)
    state.intercept += sign * given.intercept
    for feature in r.features:
        step = sign * feature.value / size
        state.squares += step * (2 * r.experts[feature.column] + step)
        r.experts[feature.column] += step
    return True


@kernel
def margin_in_units(r: Round) -> float:
    """The ``margin`` setting, or NaN if there is none or the data have refuted it.

    Each update takes the sums at least one margin further along a true separator, so they cannot have stayed shorter.
    """
    state, margin = fields(r.state, STATE), fields(r.constants, CONSTANTS).margin / unit(r)
    is_possible = not state.updates or margin <= state.reach / state.updates * (1 + 1e-9)
    return margin if is_possible and not state.retuned else math.nan


def describe(setup: Setup, memory: Memory) -> dict[str, Any]:
    """The largest sums, and the widest margin that the labels so far could be separable by."""
    state, weights = memory.state.view(STATE)[0], memory.experts
    size = state["unit"] or setup.parameters.scale or 1.0
    strongest = np.flatnonzero(weights)
    if len(strongest) > SHOWN:
        sizes = np.abs(weights[strongest])
        strongest = strongest[sizes >= np.partition(sizes, -SHOWN)[-SHOWN]]
    strongest = strongest[np.argsort(-np.abs(weights[strongest]), kind="stable")[:SHOWN]]
    return {
        "features": len(memory.names),
        "feature_weights": {memory.names[i]: float(weights[i]) for i in strongest.tolist()},
        "intercept": float(state["intercept"]),
        "margin_at_most": float(size * state["reach"] / state["updates"]) if state["updates"] else None,
    }


def retune(rule: tuple[str, ...], old: Setup, new: Setup, memory: Memory) -> bool:
    """Keep the separator that was learned. ``rule`` names the parameters that the predictions depend on."""
    state, features = memory.records(STATE, EXPERT)
    before, after = old.parameters, new.parameters
    if memory.rounds and any(getattr(before, name) != getattr(after, name) for name in rule):
        state["retuned"] = 1
    if before.scale != after.scale and (unit := state["unit"] or before.scale):
        state["unit"] = after.scale or unit
        features["sum"] = np.clip(features["sum"] * (state["unit"] / unit), -(LARGEST**3), LARGEST**3)
    state["intercept"] *= after.intercept
    if state["retuned"]:
        state["squares"] = features["sum"] @ features["sum"] + state["intercept"] ** 2
    return True


def check(setup: Setup, memory: Memory) -> bool:
    unit = memory.records(STATE, EXPERT)[0]["unit"]
    fits = within_limits(STATE, EXPERT, signed=("intercept", "sum", "squares"))
    return fits(setup, memory) and bool(unit == 0 or SMALLEST <= unit <= LARGEST)


def separator(rule: tuple[str, ...], **parts: Any) -> Learner:
    return binary_learner(
        constants=lambda setup: pack(CONSTANTS, **{"eta": None} | dict(setup.parameters)),
        shape=lambda _: Shape(state=STATE, expert=EXPERT),
        describe=describe,
        takes=("features",),
        extras=("score",),
        check=check,
        weighs=True,
        retune=partial(retune, ("intercept", "scale", *rule)),
        **parts,
    )
