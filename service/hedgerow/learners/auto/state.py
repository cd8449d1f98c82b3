"""What ``auto`` remembers: for the tenant, for each expert, and for each pending question."""

from hedgerow.jit import record, words
from hedgerow.learners.auto.bernstein import CELL_WORDS
from hedgerow.learners.guard import GUARD_FIELDS, WATCH_FIELDS

BROAD, BEST_MIX, LEADER, TRACKER = range(4)
MEMBERS = 4
LAST_ERROR, RECENT_ERROR, LAST_LABEL = range(3)
HINTS = 3
ROUNDING = 1e-13  # A relative difference this small is noise, from which scale-free rules would draw conclusions.

SLOPES = record(above=float, below=float, square=float)  # of one input of the residual model, and its mean square
SLOPES_WORDS = words(SLOPES)

STATE = record(
    **GUARD_FIELDS,
    # The members and their blend.
    peak=float,  # the widest range of a round's losses that still counts
    recent_peak=float,
    recent_loss=float,
    mean_loss=float,
    blend=(float, CELL_WORDS * MEMBERS),  # a CELL for each member
    shortened_at=float,  # the labels learned when their memory was last shortened
    # The trials of newcomers.
    settled=float,  # the experts that are not on trial, the dropped ones included
    mean_weight=float,
    # The correction: a regression of the blend's error on the hints.
    last_error=float,
    recent_error=float,
    error_size=float,
    delay=float,
    products=(float, HINTS * HINTS),
    agreements=(float, HINTS),
    noises=(float, HINTS),
    gains=(float, HINTS),
    # The residual model.
    residual_rounds=float,
    bias=float,  # in usual errors
    mean_label=float,
    label_slopes=(float, SLOPES_WORDS),
    input_norm=float,  # the usual sum of the inputs' squares, each over its mean square
    residual_fit=float,  # the sum of its shifts times the errors that they should have removed
    residual_square=float,  # the sum of the squares of its shifts
    residual_gain=float,
    # The safety net.
    squared_leads=float,
    threshold=float,
    worst_regret=float,
    overshoot=float,
)
EXPERT = record(
    **WATCH_FIELDS,
    regret=float,  # of the whole of auto, for the safety net
    deficit=float,  # its loss above the leader's
    share=float,  # its weight in the tracker
    doubt=float,  # above 0 while it is on trial, when its weight is multiplied by exp(-doubt)
    slopes=(float, SLOPES_WORDS),
    cell=(float, CELL_WORDS),  # its CELL in the best mix
)
MEMO = record(members=(float, MEMBERS), blend=float, hints=(float, HINTS), rounds=float, residual=float)
