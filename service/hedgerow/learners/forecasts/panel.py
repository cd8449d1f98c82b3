"""``auto`` for a panel of series, and for quantiles as advice. It takes O(d) time for each level.

    combining   weighs the experts, takes their mean at each level, and corrects it
    this file   learns the weights and the corrections, with each loss divided by its own question's scale
    trial       gives a newcomer little say until labels support it
    net         takes over if the regret against any expert passes a threshold, which proves the bound

Each weight and each gain is the panel's, plus a part for the series and a part for the horizon. Those parts start at 0,
and grow with their own evidence. Hints from past errors and labels come from the question's own series alone.
"""

import math
from functools import partial

from hedgerow.jit import Words, fields, inner, kernel, routine, rows, span
from hedgerow.learners import doubts
from hedgerow.learners.auto.variants import Parameters
from hedgerow.learners.checks import within_limits
from hedgerow.learners.forecasts import combining, net, records, regression, trial
from hedgerow.learners.forecasts.combining import (
    CENTRE,
    FARTHEST,
    MEAN,
    OWN_MEMORY,
    ROW,
    SPREAD_AT,
    WORK,
    is_intermittent,
)
from hedgerow.learners.forecasts.records import CONSTANTS, EXPERT, STATE
from hedgerow.learners.forecasts.state import (
    CORRECTIONS,
    HINTS,
    LAST_ERROR,
    LAST_LABEL,
    SERIES,
    SERIES_WORDS,
    Forecast,
    mean_loss,
    share_of,
    value_of,
)
from hedgerow.learners.interface import Learner, Memory, Round, Setup, Shape, copy_row, keeps_bound, pack
from hedgerow.learners.losses import PINBALL, SQUARE, limit, loss_of, slope_of
from hedgerow.learners.medians import extremes

LEAST_MEMORY = 1000.0  # labels
GAIN_MEMORY, GAIN_PRIOR = 60.0, 200.0  # labels for each series and horizon; labels that the panel's gains count for
DISSENT_FADE = 0.998  # for each label of the series
RECENT_MEMORY = 30.0  # labels in the recent loss
STEEPEST = 3.0  # scales, beyond which a larger error teaches no more under the square loss
INTERMITTENT_STEEPEST = 100.0
SMALLEST_SCALE = 1e-140  # so that its square is a number
CURVATURE = 0.4  # of the pinball loss at the median, on the common scale: the density of the errors there


@inner
def least_memory(r: Round) -> float:
    """In labels. Where an event is rare, it takes many labels to remember enough events."""
    return LEAST_MEMORY * max(0.25 / (1.01 - fields(r.state, STATE).zeros), 1.0)


@inner
def most_loss(r: Round) -> float:
    return INTERMITTENT_STEEPEST**2 if is_intermittent(r) else fields(r.constants, CONSTANTS).most_loss


@inner
def working_loss(r: Round, scale: float) -> tuple[int, float]:
    """The loss that it learns by, and what puts that loss on the common scale."""
    return (SQUARE, scale * scale) if combining.is_curved(r) else (PINBALL, scale)


@inner
def note_label(r: Round, f: Forecast, label: float) -> None:
    """Bring the series' scale and hints up to date."""
    constants, series, hints = fields(r.constants, CONSTANTS), fields(f.series, SERIES), fields(f.hints, HINTS)
    error, spread, known = label - r.work[MEAN * ROW + f.middle], r.work[SPREAD_AT], series.scale + series.spread
    if known > 0:
        error, spread = limit(error, 10 * (hints.scale + known)), min(spread, 10 * known)
    low, high = extremes(r.advice)
    series.dissent = max(
        DISSENT_FADE * series.dissent, abs(min(max(label, low), high) - r.work[CENTRE * ROW + f.middle])
    )
    series.rounds, series.last_label = series.rounds + 1, label
    fields(f.horizon, SERIES).rounds += 1
    series.scale += (abs(error) - series.scale) / min(series.rounds, constants.scale_memory)
    series.spread += (spread - series.spread) / min(series.rounds, constants.scale_memory)
    if constants.quantile_advice:
        error = limit(error / r.work[SPREAD_AT], FARTHEST) if r.work[SPREAD_AT] > 0 else 0.0
        size = series.error_size if series.error_size else 1.0
        series.error_size = size + (abs(error) + 0.1 - size) / constants.recent
    if hints.rounds >= series.asked:  # Of several horizons, the question asked last has the freshest error.
        series.asked, series.last_error = hints.rounds, error
    series.recent_error += (error - series.recent_error) / constants.recent


@inner
def importance(r: Round, scale: float) -> tuple[float, float]:
    """What the round counts for in its series, and in the panel. Both are about 1 on average."""
    constants, state = fields(r.constants, CONSTANTS), fields(r.state, STATE)
    size, rate = scale ** (1.0 if is_intermittent(r) else constants.by_size), 1 / min(state.count + 1, 2000)
    state.mean_weight += (r.weight - state.mean_weight) * rate
    most = 100 * state.mean_size if state.mean_size else size
    state.mean_size += (min(size, most) - state.mean_size) * rate
    if 1e4 * size < state.mean_size:  # A wild start must not be remembered for long.
        state.mean_size *= 0.9
    weight = min(r.weight / max(state.mean_weight, 1e-300), 100.0)
    return weight, weight * min(max(size / state.mean_size, 0.1), 10.0)


@inner
def slope_at(r: Round, f: Forecast, k: int, label: float, scale: float) -> float:
    """That of a level's part of the loss on the common scale, at what was proposed."""
    if combining.is_curved(r):
        return CURVATURE * limit((f.said[k] - label) / scale, INTERMITTENT_STEEPEST if is_intermittent(r) else STEEPEST)
    return share_of(f, k) * slope_of(PINBALL, f.levels[k], f.said[k], label)


@inner
def learn_weights(r: Round, f: Forecast, label: float, scale: float, in_series: float, in_panel: float) -> None:
    constants, state, experts = fields(r.constants, CONSTANTS), fields(r.state, STATE), rows(r.experts, EXPERT)
    (loss, unit), most = working_loss(r, scale), most_loss(r)
    median = min(mean_loss(loss, f, r.work, CENTRE * ROW, label) / unit, 1e100)
    damping = in_panel / max(median / most, 1.0)
    fade = 1 - 1 / (least_memory(r) + constants.memory * f.series_count * f.horizon_count)
    leads, variance = span(r.work, WORK, len(experts)), 0.0
    leads[:] = 0.0
    for k in range(len(f.levels)):
        slope, mean = slope_at(r, f, k, label, scale), r.work[MEAN * ROW + k]
        for i in range(len(experts)):
            if r.weights[i]:
                leads[i] += slope * limit((mean - combining.drawn_in(r, f, i, k)) / scale, 100.0)
    for i in range(len(experts)):
        expert, at = experts[i], SERIES_WORDS + i
        expert.loss, expert.median_loss = fade * expert.loss, fade * expert.median_loss
        expert.lead = fade * expert.lead + in_panel * leads[i]
        f.series[at] = (1 - 1 / OWN_MEMORY) * f.series[at] + in_series * leads[i]
        f.horizon[at] = (1 - 1 / (OWN_MEMORY * f.series_count)) * f.horizon[at] + in_panel * leads[i]
        if r.weights[i]:
            own = mean_loss(loss, f, f.table, f.places[i] * len(f.levels), label) / unit
            expert.loss += damping * min(own, median + most)
            expert.median_loss += damping * median
            variance += r.weights[i] * (in_panel * leads[i]) ** 2
    state.variance, state.count = fade * state.variance + variance, fade * state.count + 1


@inner
def judge_newcomers(r: Round, f: Forecast, label: float, scale: float, in_series: float) -> None:
    """The evidence for a newcomer is what its full weight would have gained, over twice the recent loss."""
    state, (loss, unit) = fields(r.state, STATE), working_loss(r, scale)
    own = mean_loss(loss, f, r.work, MEAN * ROW, label)
    state.recent_loss += (min(own / unit, most_loss(r)) - state.recent_loss) / min(state.count + 1, RECENT_MEMORY)
    for i in range(len(r.advice)):
        if r.weights[i] and (trial.doubt_of(r, i) or not rows(r.experts, EXPERT)[i].admitted):
            full, gain = doubts.full_weight(r.weights[i], trial.doubt_of(r, i)), own
            more = (full - r.weights[i]) / max(1 - r.weights[i], 1e-9)  # of the way from the mean to its value
            for k in range(len(f.levels)):
                mean = r.work[MEAN * ROW + k]
                gain -= share_of(f, k) * loss_of(loss, f.levels[k], mean + more * (value_of(f, i, k) - mean), label)
            trial.judge(r, i, in_series * limit(gain / unit, 1e100) / (2 * state.recent_loss + 1e-100))


@inner
def learn_gains(r: Round, f: Forecast, label: float, scale: float, in_series: float, in_panel: float) -> None:
    constants, state = fields(r.constants, CONSTANTS), fields(r.state, STATE)
    series, horizon, cells = fields(f.series, SERIES), fields(f.horizon, SERIES), f.series_count * f.horizon_count
    model, slopes = span(state.regression, 0, len(state.regression)), span(r.work, WORK + len(r.advice), CORRECTIONS)
    fade = 1 - 1 / (least_memory(r) + GAIN_MEMORY * cells)
    regression.forget(model, CORRECTIONS, fade)
    state.mass, state.settled = fade * state.mass + in_panel, 1 - fade * (1 - state.settled)
    slopes[:] = 0.0
    for k in range(len(f.levels)):
        shifts, slope = combining.corrections(r, f, k), slope_at(r, f, k, label, scale)
        for j in range(CORRECTIONS):
            shifts[j] = limit(shifts[j] / scale, 100.0)
            slopes[j] += slope * shifts[j]
        curvature = CURVATURE * share_of(f, k) * 4 * f.levels[k] * (1 - f.levels[k])
        regression.add(model, shifts, in_panel * slope, in_panel * curvature)
    series_step = constants.series_step * in_series / (min(series.rounds, OWN_MEMORY) + GAIN_PRIOR)
    horizon_step = constants.horizon_step * in_panel / (min(horizon.rounds, OWN_MEMORY * f.series_count) + GAIN_PRIOR)
    least = min(0.5 + 12 * (cells - 1), constants.ridge)  # The errors of one time go together, unless there is one.
    for j in range(CORRECTIONS):
        ridge = least + cells * (constants.hint_ridge if LAST_ERROR <= j <= LAST_LABEL else constants.ridge_each)
        curvature = regression.improve(model, CORRECTIONS, j, ridge * (1 - 0.95 * state.settled))
        step = slopes[j] / (curvature / max(state.mass, 1e-9) + 0.01)
        series.gains[j] = (1 - 1 / OWN_MEMORY) * series.gains[j] - series_step * step
        horizon.gains[j] = (1 - 1 / (OWN_MEMORY * f.series_count)) * horizon.gains[j] - horizon_step * step


@inner
def excess_misses(f: Forecast, label: float) -> float:
    """How much more than expected the label lay outside the quantiles in ``f.said``. It is 0 on average if they fit."""
    excess = 0.0
    for k in range(len(f.levels)):
        if k != f.middle:
            tail, is_outside = (
                min(f.levels[k], 1 - f.levels[k]),
                label < f.said[k] if k < f.middle else label > f.said[k],
            )
            excess += (is_outside - tail) / math.sqrt(tail) / (len(f.levels) - 1)
    return excess


@routine
def learn_on_scale(r: Round, f: Forecast, label: float, misses: float) -> None:
    state = fields(r.state, STATE)
    state.zeros += ((label == 0) - state.zeros) / min(state.count + 1, LEAST_MEMORY)
    before = combining.scale_of(r, f)
    note_label(r, f, label)
    scale = before if is_intermittent(r) and before > SMALLEST_SCALE else combining.scale_of(r, f)
    if scale > SMALLEST_SCALE:
        in_series, in_panel = importance(r, scale)
        judge_newcomers(r, f, label, scale, in_series)
        learn_weights(r, f, label, scale, in_series, in_panel)
        learn_gains(r, f, label, scale, in_series, in_panel)
        series, step = fields(f.series, SERIES), fields(r.constants, CONSTANTS).stretch_step * min(in_series, 10.0)
        series.stretch = limit(series.stretch + step * misses, combining.MOST_STRETCH)


@kernel
def learn(r: Round, f: Forecast, label: float) -> float:
    """Answer again, learn, and return the loss of that answer. Quantiles that were published come in ``f.said``."""
    misses = excess_misses(f, label)
    combining.propose(r, f, False)
    if not r.one_sided:
        learn_on_scale(r, f, label, misses)
    combining.finish(r, f)
    own = mean_loss(r.loss, f, f.said, 0, label)
    net.count(r, own)
    return own


def inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """The heir takes all but the regret, which is the only part that the bound rests on."""
    copy_row(setup, memory, heir, source)
    memory.experts.view(EXPERT)["regret"][heir] = 0.0
    return 0.0


def _panel(constants: Words) -> Learner:
    return Learner(
        predict=combining.predict,
        learn=None,
        forecasts=(combining.answer, learn),
        bound=net.bound,
        shape=lambda _: Shape(STATE, EXPERT, work=WORK + CORRECTIONS, work_per_expert=combining.WORK_PER_EXPERT),
        constants=lambda _: constants,
        check=within_limits(STATE, EXPERT, ("regression", "lead", "regret")),
        tasks=("number",),
        parameters=Parameters,
        weighs=True,
        drop=keeps_bound,
        describe=partial(trial.describe, constants.view(CONSTANTS)["crowd"].item()),
        inherit=inherit,
        retune=lambda old, new, memory: True,
    )


PANEL = _panel(pack(CONSTANTS, **records.FOR_NUMBERS, quantile_advice=False))
QUANTILE_PANEL = _panel(pack(CONSTANTS, **records.FOR_QUANTILES, quantile_advice=True))
