"""What the panel learner remembers for the tenant and for each expert, and its constants."""

import math

from hedgerow.jit import record
from hedgerow.learners.forecasts import regression
from hedgerow.learners.forecasts.state import CORRECTIONS

STATE = record(
    count=float,  # the rounds that it remembers
    mass=float,  # the same for the regression, each by its importance
    variance=float,  # the sum of the squared leads, under the weights
    mean_size=float,  # of the rounds' scales, to the power ``by_size``
    mean_weight=float,
    zeros=float,  # the share of the recent labels that were 0
    recent_loss=float,  # of the experts' weighted mean, on the common scale
    settled=float,  # rises from 0 to 1 as the regression's prior is forgotten
    regression=(float, regression.size(CORRECTIONS)),
    # The safety net.
    squared_leads=float,
    threshold=float,
    slack=float,  # the part of the threshold that was added to hand back control
    next_release=float,  # the round before which it will not do so again
    overshoot=float,
    allowance=float,
)
EXPERT = record(
    loss=float,  # recent, and on the common scale
    median_loss=float,  # that of the experts' median, on the same rounds
    lead=float,  # how much more weight on it would have gained
    admitted=float,  # 1 once a label has judged it
    doubt=float,  # above 0 while it is on trial
    regret=float,  # in the label's own units, for the safety net
)

# Memories are counted in labels for each series and horizon.
FOR_QUANTILES = {
    "power": 7.0,  # A weight falls with this power of the expert's loss over the median's.
    "most_loss": 0.25,  # the most that one round adds to those losses
    "memory": 3.0,
    "by_size": 1.0,  # A round's importance grows with this power of its scale.
    "rate": 0.1,  # for the leads of the whole panel
    "crowd": 10.0,  # Among so many experts a newcomer needs no trial: its share is small, and its values are drawn in.
    "scale_memory": 6.0,  # labels in a series' scale
    "prior_loss": 40.0,  # An expert starts as if the median had lost this much, and it a fifth more.
    "series_rate": 2.0,
    "horizon_rate": 3.0,
    "stretch_step": 0.006,  # for the width of a series' quantiles
    "series_step": 0.1,  # for the gains
    "horizon_step": 0.25,
    "recent": 16.0,  # labels in a series' recent error
    "ridge": 10.0,  # of the gains, once there are a few series or horizons
    "ridge_each": 4.0,  # more for each series and horizon, as the errors of one time go together
    "hint_ridge": 10.0,  # the same for the hints, whose worth changes most with the times
    "reach": 2.0,  # how many of their usual distances from the median the experts' values may lie
    "cube": 0.5,  # A series' lead counts with this much of its cube, so that plain evidence decides.
}
FOR_NUMBERS = FOR_QUANTILES | {
    "crowd": math.inf,
    "prior_loss": 8.0,
    "scale_memory": 3.0,
    "power": 3.0,
    "most_loss": 9.0,
    "memory": 80.0,
    "by_size": 0.5,
    "rate": 0.15,
    "series_rate": 1.0,
    "horizon_step": 2.0,
    "recent": 2.0,
    "ridge": 300.0,
    "ridge_each": 0.1,
    "hint_ridge": 0.1,
    "reach": 2.5,
    "cube": 10.0,
}
CONSTANTS = record(**dict.fromkeys(FOR_QUANTILES, float), quantile_advice=int)
