"""How the panel learner answers: it weighs the experts, draws wild values in, takes the mean, and corrects it."""

import math

from hedgerow.events.base import LARGEST
from hedgerow.events.settings import MOST_LEVELS
from hedgerow.jit import Words, fields, inner, kernel, routine, rows, span
from hedgerow.learners.exponential import normalise, weighted_mean
from hedgerow.learners.forecasts import net, trial
from hedgerow.learners.forecasts import state as names
from hedgerow.learners.forecasts.records import CONSTANTS, EXPERT, STATE
from hedgerow.learners.forecasts.state import CORRECTIONS, HINTS, SERIES, SERIES_WORDS, Forecast, average, value_of
from hedgerow.learners.interface import Round
from hedgerow.learners.losses import LOG, SQUARE, ZERO_ONE, limit
from hedgerow.learners.medians import consensus

# The work holds a row of levels for each of these, then the corrections, the spread, the disagreement and a range.
CENTRE, REACH, MEAN = range(3)
ROW = MOST_LEVELS + 1
SPREAD_AT, DISAGREEMENT_AT, LOW_AT, HIGH_AT = (3 * ROW + CORRECTIONS + at for at in range(4))
WORK, WORK_PER_EXPERT = HIGH_AT + 1, 2

NEWCOMER = 1.2  # An expert starts as if it had lost this much over the median.
OWN_MEMORY, OWN_PRIOR = 100.0, 50.0  # labels that a series remembers, and that the panel's view counts for in it
FARTHEST = 8.0  # the most that leads change a log weight by, and the most scales that a hint or a value may reach
WIDENING, SIZE_GAIN = 0.25, 0.2  # where those gains start: experts are usually too sure
NOISY_RATE = 4.0  # Leads come to count this much more where labels are mostly noise, as all losses are then alike.
MOST_STRETCH = 2.0  # in the logarithm of a series' width
GLITCH = 20.0  # usual spreads and errors


@inner
def of_chances(r: Round) -> bool:
    """Chances are on one scale already, and none is wild."""
    return r.loss == LOG or r.loss == ZERO_ONE


@inner
def is_curved(r: Round) -> bool:
    """Whether it learns by the square loss, as it does for chances too."""
    return r.loss == SQUARE or of_chances(r)


@inner
def is_intermittent(r: Round) -> bool:
    """Whether labels are often 0, as sparse demand and rare events are, and their mean is wanted.

    The few large errors then carry that mean. So they are hardly damped, and do not raise their own round's scale.
    """
    return r.loss == SQUARE and fields(r.state, STATE).zeros > 0.25


@inner
def panel_log_weight(r: Round, i: int) -> tuple[float, float]:
    """The parts of an expert's log weight that come from its loss and from its lead, over the whole panel."""
    constants, state, expert = fields(r.constants, CONSTANTS), fields(r.state, STATE), rows(r.experts, EXPERT)[i]
    ratio = (expert.loss + NEWCOMER * constants.prior_loss) / (expert.median_loss + constants.prior_loss)
    by_loss = -constants.power * (0.5 if is_curved(r) else 1.0) * math.log(ratio)
    is_noisy = of_chances(r) or is_intermittent(r)
    rate = constants.rate * (min(1 + state.count / 200, NOISY_RATE) if is_noisy else 1.0)
    return limit(by_loss, 50.0), rate * expert.lead / math.sqrt(state.variance + 100 * lead_variance(r))


@inner
def lead_variance(r: Round) -> float:
    state = fields(r.state, STATE)
    return state.variance / max(state.count, 1.0) + 1e-12


@inner
def weight_of(r: Round, i: int, by_loss: float, by_lead: float) -> float:
    return r.accounts[i].prior * math.exp(by_loss + limit(by_lead, FARTHEST) - min(trial.doubt_of(r, i), 100.0))


@kernel
def predict(r: Round) -> float:
    """The weights for a series and a horizon that the panel has not seen."""
    for i in range(len(r.advice)):
        by_loss, by_lead = panel_log_weight(r, i)
        r.weights[i] = 0.0 if math.isnan(r.advice[i]) else weight_of(r, i, by_loss, by_lead)
    normalise(r.weights)
    net.takes_over(r)
    return weighted_mean(r.weights, r.advice)


@inner
def weigh(r: Round, f: Forecast) -> None:
    constants, unit = fields(r.constants, CONSTANTS), math.sqrt(lead_variance(r))
    in_series = min(fields(f.series, SERIES).rounds, OWN_MEMORY) + OWN_PRIOR
    in_horizon = min(fields(f.horizon, SERIES).rounds, OWN_MEMORY * f.series_count) + OWN_PRIOR
    for i in range(len(r.advice)):
        r.weights[i] = 0.0
        if not math.isnan(r.advice[i]):
            by_loss, by_lead = panel_log_weight(r, i)
            own = limit(f.series[SERIES_WORDS + i] / unit / in_series, FARTHEST)
            by_lead += constants.series_rate * (own + constants.cube * own**3)
            by_lead += constants.horizon_rate * f.horizon[SERIES_WORDS + i] / unit / in_horizon
            r.weights[i] = weight_of(r, i, by_loss, by_lead)
    normalise(r.weights)


@inner
def find_centres(r: Round, f: Forecast) -> float:
    """Note the experts' median at each level, and their median distance from it. Returns the spread of the advice."""
    series, d, count, spread = fields(f.series, SERIES), len(r.advice), len(f.levels), 0.0
    values, spare = span(r.work, WORK, d), span(r.work, WORK + d, d)
    most_doubt = trial.most_trusted_doubt(r)
    for k in range(count):
        for i in range(d):
            is_out = math.isnan(r.advice[i]) or trial.doubt_of(r, i) > most_doubt
            values[i] = math.nan if is_out else value_of(f, i, k)
        centre, distance = consensus(values, math.nan, spare)
        usual = series.scale + series.spread
        if usual > 0 and distance > max(GLITCH * usual, 2 * series.dissent) and not of_chances(r):
            centre, distance = consensus(values, series.last_label, spare)  # Half the experts may be wild.
        r.work[CENTRE * ROW + k], r.work[REACH * ROW + k] = centre, distance
    for k in range(count):
        spread += (abs(r.work[CENTRE * ROW + k] - r.work[CENTRE * ROW + f.middle]) + r.work[REACH * ROW + k]) / count
    return spread


@inner
def scale_of(r: Round, f: Forecast) -> float:
    """The unit that puts this question on the panel's common scale."""
    if of_chances(r):
        return 1.0
    return r.work[SPREAD_AT] + (
        0.0 if fields(r.constants, CONSTANTS).quantile_advice else fields(f.series, SERIES).scale
    )


@inner
def error_unit(r: Round) -> float:
    """A series remembers its errors in widths of the experts' quantiles, or else as they are."""
    return r.work[SPREAD_AT] if fields(r.constants, CONSTANTS).quantile_advice else 1.0


@inner
def note_hints(r: Round, f: Forecast) -> None:
    hints, series = fields(f.hints, HINTS), fields(f.series, SERIES)
    hints.scale, hints.rounds = scale_of(r, f), r.rounds
    most, centre = FARTHEST * hints.scale, r.work[CENTRE * ROW + f.middle]
    hints.last_error = limit(series.last_error * error_unit(r), most)
    hints.recent_error = limit(series.recent_error * error_unit(r), most)
    hints.last_label = limit(series.last_label - centre, most) if series.rounds else 0.0
    hints.error_size = math.log(series.error_size) if series.error_size > 0 else 0.0


@inner
def is_glitch(f: Forecast, distance: float) -> bool:
    """Whether a number lies so far from the median, in a series with a history, that the median should replace it."""
    series = fields(f.series, SERIES)
    usual = max(fields(f.hints, HINTS).scale, series.spread)
    return abs(distance) > max(FARTHEST * usual, 2 * series.dissent) and series.scale > 0


@inner
def drawn_in(r: Round, f: Forecast, i: int, k: int) -> float:
    """An expert's value, within reach of the median. The more it is trusted, the farther it may lie."""
    centre, trust = r.work[CENTRE * ROW + k], r.weights[i]
    if fields(r.constants, CONSTANTS).quantile_advice:  # Only one that has nearly all the weight gets much farther.
        trust = trust**8
    elif is_glitch(f, value_of(f, i, k) - centre):
        return centre
    return centre + limit(value_of(f, i, k) - centre, r.work[REACH * ROW + k] / (1.01 - trust))


@inner
def corrections(r: Round, f: Forecast, k: int) -> Words:
    """How far each correction moves one level, at a gain of 1."""
    hints, shifts, level = fields(f.hints, HINTS), span(r.work, 3 * ROW, CORRECTIONS), f.levels[k]
    width = r.work[MEAN * ROW + k] - r.work[MEAN * ROW + f.middle]
    shifts[names.LOWER_WIDTH], shifts[names.UPPER_WIDTH] = min(width, 0.0), max(width, 0.0)
    shifts[names.MEDIAN] = r.work[CENTRE * ROW + k] - r.work[MEAN * ROW + k]
    deviations = math.log(level / (1 - level)) / 1.8 if k != f.middle else 0.0  # nearly the normal quantile
    shifts[names.DISAGREEMENT], shifts[names.ERROR_SIZE] = (
        r.work[DISAGREEMENT_AT] * deviations,
        width * hints.error_size,
    )
    shifts[names.LAST_ERROR], shifts[names.RECENT_ERROR] = hints.last_error, hints.recent_error
    shifts[names.LAST_LABEL] = hints.last_label
    return shifts


@inner
def corrected(r: Round, f: Forecast, k: int) -> float:
    gains, shifts = fields(r.state, STATE).regression, corrections(r, f, k)
    widths = shifts[names.LOWER_WIDTH] + shifts[names.UPPER_WIDTH] + shifts[names.DISAGREEMENT]
    value = r.work[MEAN * ROW + k] + WIDENING * widths + SIZE_GAIN * shifts[names.ERROR_SIZE]
    for j in range(CORRECTIONS):
        value += (gains[j] + fields(f.series, SERIES).gains[j] + fields(f.horizon, SERIES).gains[j]) * shifts[j]
    return value


@routine
def propose(r: Round, f: Forecast, is_new: bool) -> None:
    """Fill the weights, the work and ``f.said``, but for the safety net. A new question gets its hints too."""
    weigh(r, f)
    r.work[SPREAD_AT] = find_centres(r, f)
    if is_new:
        note_hints(r, f)
    margin, reach = 0.2 * fields(f.hints, HINTS).scale, fields(r.constants, CONSTANTS).reach
    for k in range(len(f.levels)):
        r.work[REACH * ROW + k] = 1.0 if of_chances(r) else reach * (r.work[REACH * ROW + k] + margin)
        centre, shift = r.work[CENTRE * ROW + k], 0.0
        for i in range(len(r.advice)):
            shift += r.weights[i] * (drawn_in(r, f, i, k) - centre) if r.weights[i] else 0.0
        r.work[MEAN * ROW + k] = centre + shift
    middle, disagreement = r.work[MEAN * ROW + f.middle], 0.0
    for i in range(len(r.advice)):
        disagreement += r.weights[i] * abs(drawn_in(r, f, i, f.middle) - middle) if r.weights[i] else 0.0
    r.work[DISAGREEMENT_AT] = disagreement
    r.work[LOW_AT], r.work[HIGH_AT] = trial.trusted_range(r, middle)
    for k in range(len(f.levels)):
        f.said[k] = corrected(r, f, k)
    stretch = math.expm1(limit(fields(f.series, SERIES).stretch, MOST_STRETCH))
    for k in range(len(f.levels)):
        f.said[k] += stretch * (f.said[k] - f.said[f.middle])


@routine
def finish(r: Round, f: Forecast) -> None:
    """Put what was proposed in order and within the range of the advice, unless the safety net takes over."""
    if net.takes_over(r):
        average(r, f)
        return
    low, high = r.work[LOW_AT], r.work[HIGH_AT]
    if fields(r.constants, CONSTANTS).quantile_advice:  # Quantiles may widen, but not across 0 if no expert's do.
        least = most = 0.0
        for i in range(len(r.advice)):
            if r.weights[i]:
                least, most = min(least, value_of(f, i, 0)), max(most, value_of(f, i, len(f.levels) - 1))
        low, high = -LARGEST if least < 0 else 0.0, LARGEST if most > 0 else 0.0
    elif r.loss == LOG:  # Near-certainty is too costly to reach by a correction.
        mean = r.work[MEAN * ROW]
        low, high = max(low, mean / 4), min(high, 1 - (1 - mean) / 4)
    for k in range(len(f.levels)):
        value, at = min(max(f.said[k], low), high), k
        while at and f.said[at - 1] > value:
            f.said[at], at = f.said[at - 1], at - 1
        f.said[at] = value
    if r.loss == ZERO_ONE and abs(f.said[0] - 0.5) > 1e-9:
        f.said[0] = 1.0 if f.said[0] > 0.5 else 0.0


@kernel
def answer(r: Round, f: Forecast) -> None:
    propose(r, f, True)
    finish(r, f)
