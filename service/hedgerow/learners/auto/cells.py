"""How each expert does in each kind of context, in tables of a fixed size.

A *view* is one way to sort questions by a feature, and a *cell* is one of its groups. A text or a whole number has a
view with a cell for each value. A number has a coarse and a fine view, whose cells are ranges around its mean. One more
view sorts questions by which of the relevant features they have, so that the absence of a feature tells something too.

An expert's *score* is the loss that is expected of it, above the mean of all experts and in units of their usual
spread. It is the sum of an overall effect and an effect for each of the question's cells. A view counts only as far as
it is *relevant*: its effects must have foretold the losses better than was done without them. So noise has no say.

A *pull* sums the gradients in a cell, and leads to the best mix of the experts there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.jit import Words, borrowed, fields, inner, record, routine, rows, span, words
from hedgerow.learners.draws import scramble

NAMES, CELLS, WAYS = 512, 2048, 8  # A full table gives up the least used of the WAYS entries that a key may take.
SCALES = record(labels=float, spread=float, error=float)
NAME = record(key=int, count=float, mean=float, variance=float, evidence=(float, 3))
CELL = record(key=int, count=float, squares=float)
SCALES_WORDS, NAME_WORDS, CELL_WORDS = words(SCALES), words(NAME), words(CELL)
STATE_FIELDS = {
    "scales": (float, SCALES_WORDS),
    "names": (float, NAMES * NAME_WORDS),
    "cells": (float, CELLS * CELL_WORDS),
}
EXPERT_FIELDS = {"effect": float, "cell_effects": (float, 2 * CELLS)}  # in each cell: its effect and its pull
ROW_WORDS = 1 + 2 * CELLS

SHRINKAGE, MEMORY = 1.0, 300.0  # labels that a new cell counts as having had, and the most that any does
DOUBTED, SURE, LEAST, MOST = 2.0, 5.0, -4.0, 40.0  # evidence: where relevance starts, is whole, and its limits
WILDEST = 4.0  # spreads
PULL = 1.0
EXACT, COARSE, FINE = range(3)  # the views
PRESENCE = 1  # the code of the text feature that stands for which relevant features are present


@borrowed
class Tables(NamedTuple):
    scales: Words
    names: Any
    cells: Any
    experts: Words
    start: int  # of EXPERT_FIELDS in a row


@inner
def open_tables(state: Words, experts: Words, start: int) -> Tables:
    names = rows(span(state, SCALES_WORDS, NAMES * NAME_WORDS), NAME)
    cells = rows(span(state, SCALES_WORDS + NAMES * NAME_WORDS, CELLS * CELL_WORDS), CELL)
    return Tables(span(state, 0, SCALES_WORDS), names, cells, experts, start)


@inner
def effects_of(tables: Tables, i: int) -> Words:
    return span(tables.experts, i * (tables.start + ROW_WORDS) + tables.start, ROW_WORDS)


@inner
def find(table: Any, key: int) -> int:
    """The place of a key or, as -1 - place, that of the entry which it would replace."""
    first = least = (key >> 8) & (len(table) - WAYS)
    for place in range(first, first + WAYS):
        if table[place].key == key:
            return place
        least = place if table[place].count < table[least].count else least
    return -1 - least


@inner
def views(code: int, value: float) -> tuple[int, int]:
    """The range of a feature's views."""
    if code & 1:
        return EXACT, COARSE
    return EXACT if abs(value) < 1e15 and value == math.floor(value) else COARSE, FINE + 1


@inner
def cell_key(name: Any, value: float, view: int) -> int:
    if view == EXACT:
        return scramble(name.key, int(value))
    away = min(max((value - name.mean) / math.sqrt(name.variance), -2.0), 1.99) if name.variance > 0 else 0.0
    return scramble(name.key + 2 * view, math.floor(away * (4.0 if view == FINE else 1.0)))


@inner
def relevance(name: Any, view: int) -> float:
    return min(max((name.evidence[view] - DOUBTED) / (SURE - DOUBTED), 0.0), 1.0)


@routine
def presence(tables: Tables, features: Any) -> float:
    """A hash of the names of the question's relevant features."""
    total = 0
    for feature in features:
        at = find(tables.names, feature.column)
        if at >= 0 and max(tables.names[at].evidence[EXACT], tables.names[at].evidence[COARSE]) > SURE:
            total += feature.column & (2**40 - 1)
    return float(total)


@inner
def feature_at(features: Any, k: int, present: float) -> tuple[int, float]:
    """The code and the value of a feature or, after the last, those of PRESENCE."""
    return (features[k].column, features[k].value) if k < len(features) else (PRESENCE, present)


@routine
def score(tables: Tables, features: Any, scores: Words, pulls: Words) -> float:
    """Fill in each expert's score and pull, and return the greatest relevance among the question's cells."""
    most, present = 0.0, presence(tables, features)
    for i in range(len(scores)):
        scores[i], pulls[i] = effects_of(tables, i)[0], 0.0
    for k in range(len(features) + 1):
        code, value = feature_at(features, k, present)
        at, (first, end) = find(tables.names, code), views(code, value)
        for view in range(first, end if at >= 0 else 0):
            say = relevance(tables.names[at], view)
            place = find(tables.cells, cell_key(tables.names[at], value, view)) if say else -1
            if place >= 0:
                most, rate = max(most, say), PULL / math.sqrt(tables.cells[place].squares + 1e-300)
                for i in range(len(scores)):
                    effects = effects_of(tables, i)
                    scores[i] += say * effects[1 + 2 * place]
                    pulls[i] += say * min(max(rate * effects[2 + 2 * place], -50.0), 50.0)
    return most


@inner
def standardise(scales: Any, losses: Words, scores: Words, weight: float, from_zero: bool) -> float:
    """Turn the losses into the errors of the scores. Returns how many experts are awake, or 0 if they all tie."""
    awake = mean = expected = spread = 0.0
    for i in range(len(losses)):
        if not math.isnan(losses[i]):
            awake, mean, expected = awake + 1, mean + losses[i], expected + scores[i]
    mean, expected = mean / awake, expected / awake
    for loss in losses:
        spread += 0.0 if math.isnan(loss) else abs(loss - mean) / awake
    if not spread > 1e-13 * abs(mean):
        return 0.0
    scales.labels = min(scales.labels + weight, MEMORY)
    step = min(weight / scales.labels, 1.0)
    scales.spread += step * (min(spread, 20 * scales.spread if scales.spread else spread) - scales.spread)
    # Contexts may differ in scale, so a loss with a natural zero is partly measured by its own round.
    unit, error = (scales.spread + spread) / 2 if from_zero else max(scales.spread, spread / WILDEST), 0.0
    for i in range(len(losses)):
        if not math.isnan(losses[i]):
            losses[i] = min(max((losses[i] - mean) / unit, -WILDEST), WILDEST) - (scores[i] - expected)
            error += losses[i] ** 2
    scales.error += step * (error - scales.error)
    return awake


@inner
def claim_name(tables: Tables, code: int, value: float) -> Any:
    at = find(tables.names, code)
    name = tables.names[at if at >= 0 else -1 - at]
    if at < 0:
        name.key, name.mean = code, value
        name.count = name.variance = name.evidence[EXACT] = name.evidence[COARSE] = name.evidence[FINE] = 0.0
    return name


@inner
def claim_cell(tables: Tables, key: int, experts: int) -> int:
    place = find(tables.cells, key)
    if place < 0:
        place = -1 - place
        for other in span(tables.cells, place & -WAYS, WAYS if tables.cells[place].count else 0):
            other.count *= 0.99  # So that cells which are no longer used give way in the end.
        tables.cells[place].key, tables.cells[place].count, tables.cells[place].squares = key, 0.0, 0.0
        for i in range(experts):
            effects_of(tables, i)[1 + 2 * place] = effects_of(tables, i)[2 + 2 * place] = 0.0
    return place


@routine
def learn(
    tables: Tables, features: Any, scores: Words, errors: Words, gradients: Words, weight: float, from_zero: bool
) -> None:
    """``errors`` holds each expert's loss, or NaN, and is overwritten. ``scores`` are as ``score`` left them."""
    scales, d = fields(tables.scales, SCALES), len(errors)
    awake = standardise(scales, errors, scores, weight, from_zero) if weight > 1e-100 else 0.0
    if awake == 0:
        return
    overall = min(weight / (scales.labels + 10), 1.0)
    present = presence(tables, features)
    steps = overall  # Effects that learn from one error must not, together, overshoot it.
    for k in range(len(features) + 1):
        code, value = feature_at(features, k, present)
        at, (first, end) = find(tables.names, code), views(code, value)
        for view in range(first, end if at >= 0 else 0):
            say = relevance(tables.names[at], view)
            if say > 0:
                place = find(tables.cells, cell_key(tables.names[at], value, view))
                steps += say * weight / (weight + SHRINKAGE + (tables.cells[place].count if place >= 0 else 0.0))
    steepest = 0.0
    for i in range(d):
        steepest = max(steepest, abs(gradients[i]))
        if not math.isnan(errors[i]):
            effects_of(tables, i)[0] += overall * errors[i] / max(steps, 1.0)
    for k in range(len(features) + 1):
        code, value = feature_at(features, k, present)
        name, (first, end) = claim_name(tables, code, value), views(code, value)
        for view in range(first, end):
            say, place = relevance(name, view), claim_cell(tables, cell_key(name, value, view), d)
            cell, gain = tables.cells[place], 0.0
            step = weight / (weight + SHRINKAGE + cell.count) / max(steps, 1.0)
            fade, trusted = 1 - step / 10 * (cell.count >= MEMORY), (cell.count + 1) / (cell.count + 3)
            for i in range(d):
                effects = effects_of(tables, i)
                if not math.isnan(errors[i]):
                    effect = effects[1 + 2 * place]
                    without = errors[i] + say * effect
                    gain += without**2 - (without - trusted * effect) ** 2
                    effects[1 + 2 * place] += step * (without - effect)
                effects[2 + 2 * place] = fade * effects[2 + 2 * place] + weight * gradients[i]
            cell.count = min(cell.count + weight, MEMORY)
            cell.squares = fade * fade * cell.squares + (weight * steepest) ** 2
            evidence = name.evidence[view] + min(weight, 1.0) * min(gain / (scales.error + 1e-9), 2.0)
            name.evidence[view] = min(max(evidence, LEAST), MOST)
        name.count = min(name.count + 1, 1e4)
        if end > COARSE:
            away = value - name.mean
            if name.count > 20 and name.variance > 0:
                away = min(max(away, -10 * math.sqrt(name.variance)), 10 * math.sqrt(name.variance))
            name.mean += away / name.count
            name.variance += (away * away * (1 - 1 / name.count) - name.variance) / name.count


def is_sound(state: Any, experts: Any) -> bool:
    """Whether imported tables hold only what learning could have put there."""
    names, cells = state["names"].view(NAME), state["cells"].view(CELL)
    sizes = state["scales"], names["count"], names["variance"], cells["count"], cells["squares"]
    signed = names["mean"], names["evidence"], experts["effect"], experts["cell_effects"]
    return all(((it >= 0) & (it < 1e300)).all() for it in sizes) and all((np.abs(it) < 1e150).all() for it in signed)
