"""``auto`` with context: it learns from the features beside the advice which expert is good where.

A few further members weigh the experts by how they have done in contexts like this one (see ``cells``). They are
blended with plain ``auto``'s weights, and have a say only as far as some feature has proved relevant. The guard, the
trial, the correction and the safety net then work as they do without context, so the bound is the same.

>>> from hedgerow import Predictor
>>> auto = Predictor("auto")
>>> for id in range(200):
...     _ = auto.predict(id, {"a": id % 2, "b": 1 - id % 2}, features={"country": ("fr", "de")[id % 2]})
...     auto.learn(id, 0)
>>> [round(auto.predict(country, {"a": 1, "b": 0}, features={"country": country})) for country in ("fr", "de")]
[1, 0]
"""

import math
from dataclasses import replace

from hedgerow.jit import Words, fields, inner, kernel, record, routine, rows, span, words
from hedgerow.learners import guard, guarded
from hedgerow.learners.auto import bernstein, cells, learner, members, net, trial
from hedgerow.learners.auto.bernstein import CELL, CELL_WORDS, LEAST_WEIGHT
from hedgerow.learners.auto.learner import AUTO
from hedgerow.learners.auto.state import EXPERT, MEMO, STATE
from hedgerow.learners.exponential import normalise, weighted_mean
from hedgerow.learners.interface import Memory, Round, Setup, Shape, extend
from hedgerow.learners.losses import LINEAR, loss_of, slope_of

SHARPNESS = (0.0, 0.7, 2.0, 8.0, 1.0)  # of each member; the first is plain auto, and the last also follows gradients
LOCAL = len(SHARPNESS)
BLEND_FADE = 0.9995
SAID = record(relevance=float, said=(float, LOCAL))
STATE_WORDS, EXPERT_WORDS, SAID_WORDS, BLEND_WORDS = words(STATE), words(EXPERT), words(SAID), LOCAL * CELL_WORDS
ROWS = 3 + LOCAL  # of work, with a place for each expert: scores, pulls, targets, and each member's weights


@inner
def own_work(r: Round) -> Words:
    """What follows plain auto's work: SAID, a share for each member, and ROWS."""
    start = members.WORK + members.WORK_PER_EXPERT * len(r.advice)
    return span(r.work, start, len(r.work) - start)


@inner
def row(r: Round, which: int) -> Words:
    return span(own_work(r), SAID_WORDS + LOCAL + which * len(r.advice), len(r.advice))


@inner
def memory_of(r: Round) -> cells.Tables:
    start = STATE_WORDS + BLEND_WORDS
    return cells.open_tables(span(r.state, start, len(r.state) - start), r.constants, EXPERT_WORDS)


@routine
def narrowed(r: Round) -> Round:
    """The round as plain auto reads it, on a copy of its part of each row. ``constants`` holds the whole rows."""
    d = len(r.advice)
    experts = span(r.work, len(r.work) - d * EXPERT_WORDS, d * EXPERT_WORDS)
    for i in range(d):
        for j in range(EXPERT_WORDS):
            experts[i * EXPERT_WORDS + j] = r.experts[i * (EXPERT_WORDS + cells.ROW_WORDS) + j]
    return Round(
        r.experts, r.state, experts, r.accounts, r.advice, r.features, r.weights, r.losses, r.memo, r.asked, r.extras,
        r.work, r.loss, r.quantile, r.rounds, r.tenant_seed, r.seed, r.weight, r.one_sided, r.dropped, r.dropped_prior,
    )  # fmt: skip


@inner
def blend_shares(r: Round) -> Words:
    blend, shares = rows(span(r.state, STATE_WORDS, BLEND_WORDS), CELL), span(own_work(r), SAID_WORDS, LOCAL)
    for member in range(LOCAL):
        shares[member] = blend[member].weight + LEAST_WEIGHT
    normalise(shares)
    return shares


@routine
def tilt(r: Round, blend: float) -> float:
    """Move ``r.weights`` towards the experts that are good in this context, and return the mean of their advice."""
    advice, scores, pulls, note = guard.heard(r), row(r, 0), row(r, 1), fields(own_work(r), SAID)
    note.relevance = cells.score(memory_of(r), r.features, scores, pulls)
    note.said[0] = blend
    for member in range(1, LOCAL):
        weights, best = row(r, 3 + member), -math.inf
        for i in range(len(advice)):
            weights[i] = (pulls[i] if member == LOCAL - 1 else 0.0) - SHARPNESS[member] * scores[i]
            best = best if math.isnan(advice[i]) else max(best, weights[i])
        for i in range(len(advice)):
            weights[i] = 0.0 if math.isnan(advice[i]) else r.accounts[i].prior * math.exp(weights[i] - best)
        normalise(weights)
        note.said[member] = weighted_mean(weights, advice)
    if note.relevance == 0:
        return blend
    shares = blend_shares(r)
    for i in range(len(advice)):
        local = shares[0] * r.weights[i]
        for member in range(1, LOCAL):
            local += shares[member] * row(r, 3 + member)[i]
        r.weights[i] += note.relevance * (local - r.weights[i])
    return weighted_mean(r.weights, advice)


@routine
def combine(r: Round) -> float:
    return learner.finish(r, tilt(r, members.predict(r)))


@routine
def learn_context(r: Round, label: float, weight: float) -> None:
    """``weight`` is the round's, over the usual one."""
    advice, note, loss = guard.heard(r), fields(own_work(r), SAID), members.working_loss(r)
    steps, said = blend_shares(r), note.said[0]
    for member in range(1, LOCAL):
        said += steps[member] * (note.said[member] - note.said[0])
    slope = slope_of(loss, r.quantile, said, label)
    for member in range(LOCAL):
        steps[member] = weight * note.relevance * guarded.tangent(loss, slope, said, note.said[member], label)
    if note.relevance > 0:
        bernstein.update(span(r.state, STATE_WORDS, BLEND_WORDS), CELL_WORDS, steps, BLEND_FADE)
    losses, gradients, said = row(r, 2), row(r, 1), note.said[LOCAL - 1]
    slope = slope_of(loss, r.quantile, said, label)
    for i in range(len(advice)):
        awake = not math.isnan(advice[i])
        losses[i] = loss_of(loss, r.quantile, advice[i], label) if awake else math.nan
        gradients[i] = guarded.tangent(loss, slope, said, advice[i], label) if awake else 0.0
    cells.learn(memory_of(r), r.features, row(r, 0), losses, gradients, weight, loss != LINEAR)


@kernel
def update(r: Round, regrets: Words) -> None:
    state = fields(r.state, STATE)
    believed = state.level
    learner.update(r, regrets)
    learn_context(r, believed, min(r.weight / state.mean_weight, 100.0))


_NARROW = guarded.guarded_learner(
    combine=combine,
    update=update,
    theorem=net.bound,
    linearised=False,
    balanced=False,
    check=lambda *_: True,
    shape=AUTO.shape,
)
assert _NARROW.learn
_predict, _learn = _NARROW.predict, _NARROW.learn


@kernel
def predict(r: Round) -> float:
    return _predict(narrowed(r))


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    narrow = narrowed(r)
    _learn(narrow, label, prediction)
    for i in range(len(r.advice)):
        for j in range(EXPERT_WORDS):
            r.experts[i * (EXPERT_WORDS + cells.ROW_WORDS) + j] = narrow.experts[i * EXPERT_WORDS + j]


def _plain(memory: Memory) -> Memory:
    """Plain auto's view, with a copy of its part of the rows."""
    experts = memory.experts.reshape(len(memory.names), EXPERT_WORDS + cells.ROW_WORDS)[:, :EXPERT_WORDS]
    return memory._replace(experts=experts.flatten())


def check(setup: Setup, memory: Memory) -> bool:
    assert AUTO.check
    own, experts = memory.records(SHAPE.state, SHAPE.expert)  # type: ignore[arg-type]
    return bool(
        bernstein.are_sound(own["local_blend"]) and cells.is_sound(own, experts) and AUTO.check(setup, _plain(memory))
    )


def start(setup: Setup, memory: Memory, weights: Words) -> None:
    AUTO.start(setup, plain := _plain(memory), weights)
    memory.experts.reshape(len(memory.names), -1)[:, :EXPERT_WORDS] = plain.experts.reshape(-1, EXPERT_WORDS)


SHAPE = Shape(
    state=extend(STATE, local_blend=(float, BLEND_WORDS), **cells.STATE_FIELDS),
    expert=extend(EXPERT, **cells.EXPERT_FIELDS),
    memo=MEMO,
    work=members.WORK + SAID_WORDS + LOCAL,
    work_per_expert=members.WORK_PER_EXPERT + ROWS + EXPERT_WORDS,
)
CONTEXTUAL = replace(
    AUTO,
    predict=predict,
    learn=learn,
    shape=lambda _: SHAPE,
    check=check,
    describe=lambda setup, memory: trial.describe(setup, _plain(memory)),
    start=start,
    contextual=True,
    extends=AUTO,
)
