"""``auto`` for choices of which only the chosen action's loss is seen. Each expert is an *arm*.

    regression   estimates each arm's loss in the question's context, and how uncertain that is
    chances      nearly all go to the arms that look best under optimism; an arm long untried gets a rising share
    changes      an arm whose losses stop fitting its past is tried more, and then forgets that past

Losses are measured from the first, and in units of their own noise, so neither offset nor scale matters. No bound is
proven for it. docs/routing.md has the measurements.

>>> from hedgerow import Predictor
>>> router = Predictor(task="choice", prior={"small": 1, "large": 1})
>>> for id in range(300):
...     topic = ("maths", "chat")[id % 2]
...     model = router.predict(id, features={"topic": topic})
...     router.learn(id, reward=float((model == "large") == (topic == "maths")))
>>> router.predict("a", features={"topic": "maths"}), router.predict("b", features={"topic": "chat"})
('large', 'small')
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.jit import fields, inner, kernel, routine, span
from hedgerow.learners.bandits import regression
from hedgerow.learners.bandits.regression import BUCKETS, HASHED_PRIOR, SLOT, SLOTS
from hedgerow.learners.bandits.router_state import (
    ARM,
    ARM_WORDS,
    ESTIMATE_WORDS,
    SLOT_WORDS,
    STATE,
    WORK,
    arm_words,
    estimates_of,
    has_context,
    index_of,
    largest_of,
    regression_of,
    slots_of,
)
from hedgerow.learners.context import is_text
from hedgerow.learners.exponential import normalise
from hedgerow.learners.interface import Learner, Memory, Round, Setup, Shape, copy_row, extend, keeps_bound

OPTIMISM, CURIOSITY = 0.5, 0.35  # for an estimate's deviation, and for an arm that has had few of the labels
SOFTNESS = 0.015  # Chances fall as a Gaussian of the gap, with this part of the estimate's variance.
HAZARD, ALARM, KEPT = 1e-5, 100.0, 0.05  # a change's chance in a round; the odds to act on; what is then remembered
WARM_UP, WILDEST = 20, 10.0  # A loss counts as at most WILDEST times the range so far outside that range.
GROWTH = 4.0
LARGEST_RATIO = 10.0  # of importance, in the accounts of the router's own choices


@inner
def noise_of(arm: Any, state: Any) -> float:
    """The variance of an arm's errors. While it has few labels, it is near the tenant's."""
    return (arm.labels * arm.noise + 8 * state.noise) / (arm.labels + 8)


@inner
def seems_down(arm: Any, state: Any) -> bool:
    """Whether its losses are alike, and all well above the usual. It may then be in an outage, which will end."""
    return arm.highest - arm.lowest <= max(arm.lowest - state.level, 0.0)


@routine
def estimate_all(r: Round, learning: bool, with_variances: bool) -> int:
    """Estimate the loss of each awake arm. Returns how many features have no slot."""
    state, estimates = fields(r.state, STATE), estimates_of(r)
    features = span(r.features, 0, len(r.features) if has_context(r) else 0)
    if len(features):
        regression.fill_index(slots_of(r, state.features + 1), index_of(r))
    if learning and len(features):
        state.features = regression.admit(slots_of(r, SLOTS), index_of(r), state.features + 1, features) - 1
    slots, x = slots_of(r, state.features + 1), span(r.work, 0, state.features + 1)
    unslotted = regression.encode(slots, index_of(r), features, state.labels, learning, x)
    unslotted *= len(slots) == SLOTS
    for i in range(len(estimates)):
        estimates[i].hashed = estimates[i].hashed_variance = 0.0
    for feature in span(features, 0, len(features) if unslotted else 0):
        if feature.value != 0 and not regression.find_slot(slots, index_of(r), feature):
            bucket, value = regression.hash_feature(feature, largest_of(r), unslotted)
            for i in range(len(estimates)):
                hashed = regression_of(r, i).hashed
                estimates[i].hashed += value * hashed[2 * bucket]
                estimates[i].hashed_variance += value * value * HASHED_PRIOR * (1 - hashed[2 * bucket + 1])
    for i in range(len(estimates)):
        if not math.isnan(r.advice[i]):
            arm, it = fields(arm_words(r, i), ARM), estimates[i]
            mean, unexplained = regression.mean_at(regression_of(r, i), x)
            it.mean = mean + unexplained * state.level + it.hashed
            if with_variances:
                it.variance = regression.variance_at(regression_of(r, i), slots, x) + it.hashed_variance
            it.noise = math.sqrt(max(noise_of(arm, state), state.noise))
    return unslotted


@routine
def set_chances(r: Round) -> None:
    """While labels are slow, an arm with few gets only the traffic that would multiply their number by GROWTH."""
    state, estimates, weights = fields(r.state, STATE), estimates_of(r), r.weights
    total = most = awake = 0.0
    for i in range(len(weights)):
        if not math.isnan(r.advice[i]):
            labels = fields(arm_words(r, i), ARM).labels + 2
            total, most, awake = total + labels, max(most, labels), awake + 1
    enough, best = min(state.delay / GROWTH, most / 2), math.inf
    for i in range(len(weights)):
        if not math.isnan(r.advice[i]):
            it, labels = estimates[i], fields(arm_words(r, i), ARM).labels + 2
            bonus = OPTIMISM * math.sqrt(it.variance) + math.sqrt(CURIOSITY * math.log(total / labels) / labels)
            it.index = it.mean - it.noise * bonus
            best = min(best, it.index) if labels >= enough else best
    for i in range(len(weights)):
        weights[i] = 0.0
        if not math.isnan(r.advice[i]):
            it, labels = estimates[i], fields(arm_words(r, i), ARM).labels + 2
            gap = (it.index - best) / it.noise if it.index > best else 0.0
            near = math.exp(-gap * gap / (2 * SOFTNESS * it.variance))
            weights[i] = r.accounts[i].prior * near * (1.0 if labels >= enough else GROWTH * labels / state.delay)
    normalise(weights)
    # The rounds after which an arm is due for another try. They grow, so that tries cost ever less.
    usual = max(60 * math.sqrt(r.rounds), 300 * awake, 6000.0)
    for i in range(len(weights)):
        if not math.isnan(r.advice[i]):
            arm = fields(arm_words(r, i), ARM)
            urgency = min(max(1.8 * arm.labels - 3.0, 3.5), 15.0)  # The more labels show an outage, the surer it is.
            patience = usual / urgency if seems_down(arm, state) else usual
            due, hope = min((r.rounds - arm.tried_at) / patience, 1.2), arm.better / (1 + arm.better)
            least = 2.0 if has_context(r) else 0.05
            weights[i] += least / usual + min(10 * due**6 / patience, 2 / (state.delay + 10 * awake))
            weights[i] += min(0.1, 0.5 / awake, 10 / (state.delay + 1)) * hope * hope
    normalise(weights)


@kernel
def predict(r: Round) -> float:
    estimate_all(r, False, True)
    set_chances(r)
    return 0.0


@routine
def forget(r: Round, i: int, kept: float) -> None:
    """Shrink all that an arm has learned towards the prior."""
    row = arm_words(r, i)
    for j in range(ARM_WORDS, len(row)):
        row[j] *= kept
    arm = fields(row, ARM)
    arm.labels = arm.better = arm.worse = 0.0


@routine
def believe(r: Round, loss: float) -> float:
    """The loss as measured from the origin, and drawn in if it is wild."""
    state = fields(r.state, STATE)
    if state.labels == 0:
        state.origin = loss
    value, width = loss - state.origin, state.highest - state.lowest
    if width > 0:
        value = min(max(value, state.lowest - WILDEST * width), state.highest + WILDEST * width)
    state.lowest, state.highest = min(state.lowest, value), max(state.highest, value)
    return value


@routine
def recover_from_wild_start(r: Round, loss: float) -> None:
    """The first two losses have nothing to be judged by. If they dwarf those that follow, start again."""
    state = fields(r.state, STATE)
    if 2 <= state.labels <= WARM_UP:
        first = state.labels == 2
        state.early[0], state.early[1] = (
            loss if first else min(state.early[0], loss),
            loss if first else max(state.early[1], loss),
        )
    if state.labels == WARM_UP and state.highest - state.lowest > 1000 * (state.early[1] - state.early[0]) > 0:
        state.origin, state.lowest, state.highest = loss, state.early[0] - loss, state.early[1] - loss
        state.level, state.noise = 0.0, (state.highest - state.lowest) ** 2 / 16
        for i in range(len(r.advice)):
            forget(r, i, 0.0)


@routine
def learn_arm(r: Round, i: int, value: float, evidence: float, unslotted: int) -> None:
    """Learn that an arm lost ``value``, with the weight of ``evidence`` labels."""
    state, arm, it = fields(r.state, STATE), fields(arm_words(r, i), ARM), estimates_of(r)[i]
    own, slots, error = regression_of(r, i), slots_of(r, state.features + 1), value - it.mean
    evidence = min(evidence, 1e4)  # More would leave too few digits in the covariance.
    x, gains = span(r.work, 0, len(slots)), span(r.work, SLOTS, len(slots))
    it.variance = regression.find_gains(own, slots, x, gains) + it.hashed_variance
    trust, (mean, _) = 1 / (1 / evidence + it.variance), regression.mean_at(own, x)
    regression.update(own, slots, gains, value - it.hashed - mean, trust)
    for feature in span(r.features, 0, len(r.features) if unslotted else 0):
        if feature.value != 0 and not regression.find_slot(slots, index_of(r), feature):
            bucket, share = regression.hash_feature(feature, largest_of(r), unslotted)
            left = 1 - own.hashed[2 * bucket + 1]
            own.hashed[2 * bucket] += trust * HASHED_PRIOR * left * share * error
            own.hashed[2 * bucket + 1] += min(trust * HASHED_PRIOR * left * share * share, 1.0) * left
            if not is_text(feature):
                largest_of(r)[bucket] = max(largest_of(r)[bucket], abs(feature.value))

    # Shiryaev's test, for a shift of one deviation either way.
    part, surprise = min(evidence, 1.0), error / math.sqrt(1 + it.variance)
    noise = math.sqrt(noise_of(arm, state))
    score = min(max(surprise / noise, -3.0), 3.0) if noise > 0 else 0.0
    hazard = min((10 if seems_down(arm, state) else 1) * HAZARD * (r.rounds - arm.tried_at), 0.1) if arm.labels else 0.0
    arm.lowest, arm.highest = (min(arm.lowest, value), max(arm.highest, value)) if arm.labels else (value, value)
    arm.better = (arm.better + hazard) * math.exp(part * (-score - 0.5))
    arm.worse = (arm.worse + hazard) * math.exp(part * (score - 0.5))
    arm.labels, arm.tried_at = arm.labels + evidence, arm.tried_at + part * (r.rounds - arm.tried_at)
    arm.noise += (surprise**2 - arm.noise) * min(evidence / min(arm.labels, 1000.0), 1.0)
    state.noise += part * (surprise**2 - state.noise) / min(max(state.labels, 1.0), 1000.0)
    state.level += part * (value - state.level) / min(state.labels + 1, 100.0)
    if max(arm.better, arm.worse) > ALARM:
        forget(r, i, KEPT)


@routine
def begin_label(r: Round, has_chances: bool) -> int:
    """Predict as for a question, and note the context and the chances. Returns how many features have no slot."""
    unslotted = estimate_all(r, True, not has_chances)
    if not has_chances:
        set_chances(r)
    for i in range(len(r.advice)):
        arm = fields(arm_words(r, i), ARM)
        arm.share += (r.weights[i] - arm.share) / min(r.rounds + 1, 200)
    return unslotted


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    """From the loss of every arm."""
    unslotted = begin_label(r, True)
    for i in range(len(r.losses)):
        if not math.isnan(r.losses[i]):
            learn_arm(r, i, believe(r, r.losses[i]), r.weight, unslotted)
            fields(r.state, STATE).labels += 1


@kernel
def learn_chosen(r: Round, loss: float, logged: bool, delay: int) -> None:
    """The accounts get doubly robust estimates: the regression's, corrected by its error on the chosen action.

    Another policy may have chosen by what the context does not show, so its labels are weighed by importance.
    """
    state = fields(r.state, STATE)
    recover_from_wild_start(r, loss)
    value, unslotted = believe(r, loss), begin_label(r, delay == 0)
    for i in range(len(r.advice)):
        if not math.isnan(r.advice[i]):
            arm, ratio, evidence = fields(arm_words(r, i), ARM), r.advice[i], r.losses[i]
            guess = state.origin + estimates_of(r)[i].mean
            r.losses[i] = guess + (ratio if logged else min(ratio, LARGEST_RATIO)) * (loss - guess)
            if logged:  # Scaled so that the weights add up to their effective sample size.
                arm.importance[0], arm.importance[1] = arm.importance[0] + ratio, arm.importance[1] + ratio * ratio
                evidence = ratio * arm.importance[0] / arm.importance[1] if ratio else 0.0
            if evidence * r.weight > 1e-100:
                learn_arm(r, i, value, evidence * r.weight, unslotted)
    state.labels += 1
    state.delay += (delay - state.delay) / min(state.labels, 50.0)


def _layouts(slots: int, buckets: int) -> tuple[np.dtype[Any], np.dtype[Any]]:
    state, arm = {"slots": (float, (slots * SLOT_WORDS,))}, {"coefficients": (float, (slots,))}
    arm["explained"] = (float, (slots * slots,))
    if buckets:
        state["largest"], arm["hashed"] = (float, (buckets,)), (float, (2 * buckets,))
    return extend(STATE, **state), extend(ARM, **arm)


def _router(slots: int, buckets: int) -> Learner:
    state, arm = _layouts(slots, buckets)

    def check(setup: Setup, memory: Memory) -> bool:
        own, arms = memory.records(state, arm)
        used = own["slots"].view(SLOT)
        sizes = [own[name] for name in ("labels", "noise", "delay")] + [used["prior"], used["variance"], used["sizes"]]
        sizes += [arms[name] for name in ARM.names or () if name not in ("lowest", "highest")]
        others = [own[name] for name in state.names or () if name != "slots"] + [used["log_size"], used["mean"]]
        return bool(
            0 <= own["features"] < slots
            and all((np.abs(values) < 1e170).all() for values in (memory.experts, *others, *sizes))
            and all((values >= 0).all() for values in sizes)
            and (np.abs(arms["explained"]) <= 2).all()
            and (used["prior"] <= 1).all()
            and (not buckets or ((arms["hashed"][:, 1::2] >= 0) & (arms["hashed"][:, 1::2] <= 1)).all())
            and (arms["tried_at"] <= memory.rounds).all()
        )

    return Learner(
        predict=predict,
        learn=learn,
        learn_chosen=learn_chosen,
        shape=lambda _: Shape(state=state, expert=arm, work=WORK, work_per_expert=ESTIMATE_WORDS),
        check=check,
        tasks=("choice",),
        bandit=True,
        weighs=True,
        drop=keeps_bound,
        inherit=_inherit,
        retune=lambda old, new, memory: True,
    )


def _inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """The heir takes its source's regression, and is then tried as often as an arm with few labels."""
    copy_row(setup, memory, heir, source)
    arm = memory.row(heir)[:ARM_WORDS].view(ARM)
    arm["labels"], arm["share"] = np.minimum(arm["labels"], WARM_UP), 0.0
    return 0.0


def _shares(setup: Setup, memory: Memory) -> dict[str, Any]:
    """Chances depend on the context, so the record's weights are their recent means."""
    shares = [memory.row(i)[:ARM_WORDS].view(ARM)["share"].item() for i in range(len(memory.names))]
    return {"weights": dict(zip(memory.names, shares, strict=True))}


ROUTER = _router(1, 0)
CONTEXTUAL_ROUTER = replace(_router(SLOTS, BUCKETS), contextual=True, extends=ROUTER, describe=_shares)
