"""The four weightings of the experts inside ``auto``, and their blend. Each is O(d) and needs no scale.

BROAD      weights in inverse proportion to mean loss: hard to beat on little data
BEST_MIX   Bernstein aggregation of linearised losses, which finds the best fixed mix
LEADER     exponential weights at the Bayesian rate, which find a single best expert fast
TRACKER    fixed share at about that rate, which follows a best expert that changes

The blend is Bernstein aggregation again. It scores what the members said when the question was asked, so a member
that is good only with prompt labels loses its weight when labels are slow.

The bound rests on none of this: see ``net.py``.
"""

import math

from hedgerow.jit import Words, fields, inner, kernel, rows, span, words
from hedgerow.learners import guard
from hedgerow.learners.auto import bernstein
from hedgerow.learners.auto.bernstein import CELL, CELL_WORDS, LEAST_WEIGHT, TINY, decay
from hedgerow.learners.auto.state import BEST_MIX, BROAD, EXPERT, LEADER, MEMBERS, MEMO, ROUNDING, STATE, TRACKER
from hedgerow.learners.exponential import normalise, prior_mass
from hedgerow.learners.guarded import tangent
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import LINEAR, SQUARE, ZERO_ONE, loss_of, slope_of

WORK, WORK_PER_EXPERT = guard.WORK + MEMBERS + 1, guard.WORK_PER_EXPERT + MEMBERS  # The 1 is the residual model's.
EXPERT_WORDS = words(EXPERT)
CELL_AT = EXPERT_WORDS - CELL_WORDS

# Temperatures, in mean losses. Under the square loss, 2 is Bayes' rule for Gaussian errors.
LEADER_HEAT, TRACKER_HEAT = 2.0, 3.0
SHARE = 0.02
RECENT = 50  # rounds in the tracker's mean loss
BLEND_FADE = 0.9998
FRESH = 20.0  # rounds; see shorten_memory
FAVOUR = 3.0  # The blend's prior gives half to the best mix, which stale labels mislead least.


@inner
def working_loss(r: Round) -> int:
    """Votes are mixed under the square loss, which makes the mix a chance that can be rounded."""
    return SQUARE if r.loss == ZERO_ONE else r.loss


@inner
def blend_shares(r: Round) -> Words:
    cells, shares = rows(fields(r.state, STATE).blend, CELL), span(guard.room(r, WORK_PER_EXPERT), 0, MEMBERS)
    mass = 0.0
    for member in range(MEMBERS):
        shares[member] = (cells[member].weight + LEAST_WEIGHT) * (FAVOUR if member == BEST_MIX else 1.0)
        mass += shares[member]
    for member in range(MEMBERS):
        shares[member] /= mass
    return shares


@kernel
def least_deficit(r: Round) -> float:
    """That of the leader among the experts heard. A newcomer, known by its share of 0, starts level with it."""
    experts, advice, least = rows(r.experts, EXPERT), guard.heard(r), math.inf
    for i in range(len(advice)):
        least = least if math.isnan(advice[i]) or experts[i].share == 0 else min(least, experts[i].deficit)
    return least if least < math.inf else 0.0


@kernel
def predict(r: Round) -> float:
    """Fill ``r.weights`` with the blend's, note each member's prediction, and return the blend's."""
    experts, said, advice = rows(r.experts, EXPERT), fields(r.memo, MEMO).members, guard.heard(r)
    least, unit = least_deficit(r), 1 / (fields(r.state, STATE).mean_loss + TINY)
    table, (low, high) = span(guard.room(r, guard.WORK_PER_EXPERT), 0, MEMBERS * len(advice)), guard.heard_range(r)
    sums = totals = (0.0, 0.0, 0.0, 0.0)
    for i in range(len(advice)):
        if not math.isnan(advice[i]):
            expert, prior, rounds = experts[i], r.accounts[i].prior, r.accounts[i].rounds - experts[i].unlearned + 2
            behind = max(expert.deficit - least, 0.0) * unit
            weights = (
                prior * rounds / (rounds + behind),
                prior * (fields(expert.cell, CELL).weight + LEAST_WEIGHT),
                prior * decay(behind / LEADER_HEAT),
                expert.share or prior * LEAST_WEIGHT,
            )
            totals, sums = add(totals, weights, 1.0), add(sums, weights, advice[i] - low)
            for member in range(MEMBERS):
                table[MEMBERS * i + member] = weights[member]

    # Members are measured from one of them, so that the blend of members that agree is exact.
    shares, base, blend = blend_shares(r), sums[BROAD] / totals[BROAD], 0.0
    for member in range(MEMBERS):
        offset = sums[member] / totals[member] - base
        offset = offset if abs(offset) > ROUNDING * (high - low) else 0.0
        said[member], blend = min(low + max(base + offset, 0.0), high), blend + shares[member] * offset
        shares[member] /= totals[member]
    for i in range(len(advice)):
        weight = 0.0
        for member in range(MEMBERS):
            weight += shares[member] * table[MEMBERS * i + member]
        r.weights[i] = 0.0 if math.isnan(advice[i]) else weight
    normalise(r.weights)
    return min(low + max(base + blend, 0.0), high)


Each = tuple[float, float, float, float]  # A value for each member. Unlike an array, it stays in registers.


@inner
def add(sums: Each, values: Each, factor: float) -> Each:
    return (
        sums[BROAD] + factor * values[BROAD],
        sums[BEST_MIX] + factor * values[BEST_MIX],
        sums[LEADER] + factor * values[LEADER],
        sums[TRACKER] + factor * values[TRACKER],
    )


@inner
def importance(r: Round, size: float) -> tuple[float, float]:
    """What to scale a round by whose losses have this range, and what to scale the past by. Both are usually 1.

    A round far larger than any before is scaled down, so that what the guard lets through cannot swamp the rest. A
    past that is far larger than anything recent fades, so that a wild start is not remembered for good.
    """
    state = fields(r.state, STATE)
    limit = (guard.WILD_LABEL * guard.caution(r)) ** 2 * state.peak
    if size == 0:
        return 1.0, 1.0
    weight = limit / size if size > limit > 0 else 1.0
    state.recent_peak = max(0.998 * state.recent_peak, weight * size)
    fade = min(100 * state.recent_peak / state.peak, 1.0) if state.peak else 1.0
    state.peak = max(fade * state.peak, weight * size)
    return weight, fade


@kernel
def learn(r: Round, regrets: Words, best: float, label: float, weight: float, fade: float) -> None:
    """Learn from a round, given each expert's true regret, the greatest of those, and the believed label."""
    state, memo, advice, loss = fields(r.state, STATE), fields(r.memo, MEMO), guard.heard(r), working_loss(r)
    size = 0.0
    if loss == LINEAR:  # Its losses have no natural zero.
        for regret in regrets:
            size += weight * abs(regret) / len(advice)
    else:
        size = weight * loss_of(loss, r.quantile, memo.blend, label)
    state.recent_loss += (size - state.recent_loss) / min(guard.learned(r) + 1, RECENT)
    state.mean_loss = fade * state.mean_loss + (size - state.mean_loss) / (guard.learned(r) + 1)
    learn_leaders(r, regrets, best, weight, fade)

    steps, said = guard.room(r, 1), memo.members[BEST_MIX]
    slope = slope_of(loss, r.quantile, said, label)
    for i in range(len(advice)):
        step = regrets[i] if math.isnan(advice[i]) else tangent(loss, slope, said, advice[i], label)
        steps[i] = weight * step
    bernstein.update(span(r.experts, CELL_AT, len(r.experts) - CELL_AT), EXPERT_WORDS, steps, fade)
    learn_blend(r, label, weight, fade)


@kernel
def admit(r: Round, regrets: Words, doubt: float) -> None:
    """Start each expert that takes part for the first time level with the leader, and with this ``doubt``."""
    experts, advice, mass, start = rows(r.experts, EXPERT), guard.heard(r), 0.0, 0.0
    for i in range(len(advice)):
        if experts[i].share == 0 and takes_part(advice[i], regrets[i]):
            if mass == 0:
                mass, start = prior_mass(r), least_deficit(r)
            experts[i].share, experts[i].deficit = r.accounts[i].prior / mass, start
            experts[i].doubt = max(experts[i].doubt, doubt)


@kernel
def shorten_memory(r: Round) -> None:
    """Make the best mix and the blend as quick to learn as after FRESH rounds. Their weights stay as they are."""
    state, rounds = fields(r.state, STATE), guard.learned(r)
    memory, state.shortened_at = FRESH + rounds - state.shortened_at, rounds
    bernstein.scale(span(r.experts, CELL_AT, len(r.experts) - CELL_AT), EXPERT_WORDS, math.sqrt(FRESH / memory))
    memory = min(memory, 0.5 / (1 - BLEND_FADE))
    bernstein.scale(span(state.blend, 0, MEMBERS * CELL_WORDS), CELL_WORDS, math.sqrt(FRESH / memory))


@kernel
def learn_leaders(r: Round, regrets: Words, best: float, weight: float, fade: float) -> None:
    """Update the deficits and the tracker's shares. Neither moves the awake experts as a whole against the sleepers."""
    experts, advice = rows(r.experts, EXPERT), guard.heard(r)
    rate = 1 / (TRACKER_HEAT * fields(r.state, STATE).recent_loss + TINY)
    least_before, least_after, mass_before, mass_after, priors = math.inf, math.inf, 0.0, TINY, 0.0
    for i in range(len(advice)):
        expert = experts[i]
        expert.deficit *= fade
        if takes_part(advice[i], regrets[i]):
            behind = weight * max(best - regrets[i], 0.0)
            least_before, mass_before = min(least_before, expert.deficit), mass_before + expert.share
            expert.deficit += behind
            expert.share *= decay(rate * behind)
            least_after, mass_after = min(least_after, expert.deficit), mass_after + expert.share
            priors += r.accounts[i].prior
    kept, handed = (1 - SHARE) * mass_before / mass_after, SHARE * mass_before / priors
    for i in range(len(advice)):
        if takes_part(advice[i], regrets[i]):
            experts[i].deficit -= least_after - least_before
            experts[i].share = kept * experts[i].share + handed * r.accounts[i].prior


@inner
def takes_part(advice: float, regret: float) -> bool:
    """Whether the expert was heard, or is fined for an outage."""
    return not math.isnan(advice) or regret < 0


@kernel
def learn_blend(r: Round, label: float, weight: float, fade: float) -> None:
    asked, loss, steps = fields(r.asked, MEMO), working_loss(r), blend_shares(r)
    said = asked.blend
    for member in range(MEMBERS):
        said += steps[member] * (asked.members[member] - asked.blend)
    slope = slope_of(loss, r.quantile, said, label)
    for member in range(MEMBERS):
        steps[member] = weight * tangent(loss, slope, said, asked.members[member], label)
    bernstein.update(span(fields(r.state, STATE).blend, 0, MEMBERS * CELL_WORDS), CELL_WORDS, steps, fade * BLEND_FADE)
