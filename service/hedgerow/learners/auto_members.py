"""The four weightings of the experts inside ``auto``, and their blend. Each is O(d) and needs no scale.

BROAD      weights in inverse proportion to mean loss: hard to beat on little data
BEST_MIX   Bernstein aggregation of linearised losses, which finds the best fixed mix
LEADER     exponential weights at about the Bayesian rate, which find a single best expert fast
TRACKER    fixed share at that rate, which follows a best expert that changes

The blend is Bernstein aggregation again. It scores what the members said when the question was asked, so a member
that is good only with prompt labels loses its weight when labels are slow.

The bound rests on none of this: see ``auto_net``.
"""

import math

from hedgerow.jit import Words, compiled, fields, kernel, rows, span, words
from hedgerow.learners import guard
from hedgerow.learners.auto_state import BEST_MIX, BROAD, CELL, EXPERT, LEADER, MEMBERS, MEMO, STATE, TRACKER
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import LINEAR, SQUARE, ZERO_ONE, loss_of, slope_of

WORK, WORK_PER_EXPERT = 2 * MEMBERS, guard.WORK_PER_EXPERT + MEMBERS
EXPERT_WORDS, CELL_WORDS = words(EXPERT), words(CELL)
TINY = 1e-300

TEMPERATURE = 2.0  # times the mean loss: under the square loss, Bayes' rule for Gaussian errors
SHARE = 0.01
RECENT = 50  # rounds
SURPRISE = 16.0  # A round whose losses spread wider than this many peaks is scaled down to that.
AGE = 0.5
BC = 2.0
TC = 1.0

inline = compiled(inline="always")


@inline
def decay(x: float) -> float:
    """Nearly exp(-x) for x >= 0, at a fraction of its cost."""
    value = max(1 - x / 16, 0.0)
    for _ in range(4):
        value *= value
    return value


@inline
def working_loss(r: Round) -> int:
    """Votes are mixed under the square loss, which makes the mix a chance that can be rounded."""
    return SQUARE if r.loss == ZERO_ONE else r.loss


@inline
def weights_of(r: Round, member: int) -> Words:
    return span(r.work, (guard.WORK_PER_EXPERT + member) * len(r.advice), len(r.advice))


@inline
def blend_weights(r: Round) -> Words:
    return span(r.work, WORK_PER_EXPERT * len(r.advice), MEMBERS)


@kernel
def bernstein(cells: Words, stride: int, regrets: Words, caution: float, fade: float) -> None:
    """One round of Bernstein aggregation over the CELLs that lie ``stride`` words apart. It overwrites ``regrets``.

    Each variance is padded with part of the weighted mean variance, so that a newcomer's rate is finite.
    """
    padding, mass, best = 0.0, TINY, -math.inf
    for i in range(len(regrets)):
        cell = fields(span(cells, i * stride, CELL_WORDS), CELL)
        cell.squares = fade * fade * cell.squares + regrets[i] ** 2
        padding, mass = padding + (cell.weight + TINY) * cell.squares, mass + cell.weight + TINY
    padding *= 0.3 / mass
    if padding < TINY:
        return
    for i in range(len(regrets)):
        cell = fields(span(cells, i * stride, CELL_WORDS), CELL)
        cell.weight = math.sqrt(padding / (cell.squares + padding))
    unit = 1 / math.sqrt(caution * padding)
    for i in range(len(regrets)):
        cell = fields(span(cells, i * stride, CELL_WORDS), CELL)
        cell.regret = fade * cell.regret + regrets[i] * (1 - regrets[i] * cell.weight * unit)
        regrets[i] = cell.regret * cell.weight * unit
        best = max(best, regrets[i])
    for i in range(len(regrets)):
        fields(span(cells, i * stride, CELL_WORDS), CELL).weight *= decay(best - regrets[i])


@inline
def predict(r: Round) -> float:
    """Fill ``r.weights`` with the blend's, note each member's prediction, and return the blend's."""
    state, experts, memo, advice = fields(r.state, STATE), rows(r.experts, EXPERT), fields(r.memo, MEMO), guard.heard(r)
    least = math.inf
    for i in range(len(advice)):
        least = least if math.isnan(advice[i]) else min(least, experts[i].deficit)
    rate = 1 / (state.mean_loss + TINY)
    broad, best_mix = weights_of(r, BROAD), weights_of(r, BEST_MIX)
    leader, tracker = weights_of(r, LEADER), weights_of(r, TRACKER)
    for i in range(len(advice)):
        expert, prior = experts[i], r.accounts[i].prior
        if math.isnan(advice[i]):
            broad[i] = best_mix[i] = leader[i] = tracker[i] = 0.0
        else:
            behind, rounds = (expert.deficit - least) * rate, r.accounts[i].rounds / (1 + AGE) + 2
            broad[i] = prior * rounds / (rounds + behind)
            best_mix[i] = prior * (fields(expert.cell, CELL).weight + 1e-100)
            leader[i] = prior * decay(behind / TEMPERATURE)
            tracker[i] = expert.share or prior * 1e-100

    blend, cells, mass, prediction = blend_weights(r), rows(state.blend, CELL), 0.0, 0.0
    for member in range(MEMBERS):
        blend[member] = cells[member].weight + 1e-100
        mass += blend[member]
    for member in range(MEMBERS):
        weights, total, mean = weights_of(r, member), 0.0, 0.0
        for i in range(len(advice)):
            total += weights[i]
            mean += weights[i] * advice[i] if weights[i] else 0.0
        memo.members[member] = mean / total
        prediction += blend[member] / mass * memo.members[member]
        blend[member] /= mass * total
    for i in range(len(advice)):
        r.weights[i] = blend[0] * broad[i] + blend[1] * best_mix[i] + blend[2] * leader[i] + blend[3] * tracker[i]
    return prediction


@inline
def importance(r: Round, regrets: Words) -> float:
    """1, or less for a round far larger than any in memory, so that what the guard lets through cannot swamp the rest."""
    state = fields(r.state, STATE)
    low, high = guard.extremes(regrets)
    size, limit = high - low, SURPRISE * guard.caution(r) ** 2 * state.peak
    weight = limit / size if size > limit > 0 else 1.0
    state.peak = max(0.999 * state.peak, weight * size)
    return weight


@inline
def learn(r: Round, regrets: Words, label: float, weight: float) -> None:
    """Learn from one round, given each expert's true regret and the label that the guard believes."""
    state, experts, memo, advice = fields(r.state, STATE), rows(r.experts, EXPERT), fields(r.memo, MEMO), guard.heard(r)
    loss, d, fade = working_loss(r), len(advice), 1 - AGE / (r.rounds + 2)

    size = 0.0
    if loss == LINEAR:  # Its losses have no natural zero.
        for regret in regrets:
            size += weight * abs(regret) / d
    else:
        size = weight * loss_of(loss, r.quantile, memo.blend, label)
    state.recent_loss += (size - state.recent_loss) / min(r.rounds + 1, RECENT)
    state.mean_loss += (size - state.mean_loss) * min(1.0, 2 / (r.rounds + 1))

    # The leader and the tracker. Neither moves the awake experts as a whole against those that sleep.
    best, least_before, least_after, mass_before, mass_after, priors = -math.inf, math.inf, math.inf, 0.0, TINY, 0.0
    mass = guard.prior_mass(r)
    for i in range(d):
        best = best if math.isnan(advice[i]) else max(best, regrets[i])
    rate = weight / (TEMPERATURE * state.recent_loss + TINY)
    for i in range(d):
        if takes_part(advice[i], regrets[i]):
            expert = experts[i]
            expert.share = expert.share or r.accounts[i].prior / mass
            least_before, mass_before = min(least_before, expert.deficit), mass_before + expert.share
            behind = max(best - regrets[i], 0.0)
            expert.deficit = fade * expert.deficit + weight * behind
            expert.share *= decay(rate * behind)
            least_after, mass_after = min(least_after, expert.deficit), mass_after + expert.share
            priors += r.accounts[i].prior
    kept, handed, shift = (
        (1 - SHARE) * mass_before / mass_after,
        SHARE * mass_before / priors,
        least_after - fade * least_before,
    )
    for i in range(d):
        if takes_part(advice[i], regrets[i]):
            experts[i].deficit -= shift
            experts[i].share = kept * experts[i].share + handed * r.accounts[i].prior

    steps, said = span(r.work, d, d), memo.members[BEST_MIX]
    slope = slope_of(loss, r.quantile, said, label)
    for i in range(d):
        step = regrets[i] if math.isnan(advice[i]) else guard.tangent(loss, slope, said, advice[i], label)
        steps[i] = weight * step
    bernstein(span(r.experts, EXPERT_WORDS - CELL_WORDS, 0), EXPERT_WORDS, steps, BC, fade)
    learn_blend(r, label, weight, min(fade, 0.9995))


@inline
def takes_part(advice: float, regret: float) -> bool:
    """Whether the expert was heard, or is fined for an outage."""
    return not math.isnan(advice) or regret < 0


@inline
def learn_blend(r: Round, label: float, weight: float, fade: float) -> None:
    state, asked, loss = fields(r.state, STATE), fields(r.asked, MEMO), working_loss(r)
    cells, steps, mass, said = rows(state.blend, CELL), blend_weights(r), 0.0, 0.0
    for member in range(MEMBERS):
        mass += cells[member].weight + 1e-100
        said += (cells[member].weight + 1e-100) * (asked.members[member] - asked.blend)
    said = asked.blend + said / mass
    slope = slope_of(loss, r.quantile, said, label)
    for member in range(MEMBERS):
        steps[member] = weight * guard.tangent(loss, slope, said, asked.members[member], label)
    bernstein(state.blend, CELL_WORDS, steps, TC, fade)
