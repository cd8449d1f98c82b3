"""Where things lie for a tenant that has a panel or quantiles. The rest is as ``model.layout`` has it.

plan     ... | the levels | SETUP
state    ... | SUMMARY | a row for each series and each horizon | the count of these words, this one included
inputs   MARK | PLACE | the table | the number task's inputs, which hold each expert's median
ticket   TICKET | NOTE | the levels | a quantile for each | the number task's inputs | the memo | the weight

The *table* has a value at each level for each expert that answered, by rising column. It is empty unless the advice is
quantiles, and it is then the ticket's memo. Inputs without the mark are those of a question with no series or horizon.
"""

from hedgerow.events.settings import MOST_LEVELS
from hedgerow.jit import record, words
from hedgerow.learners.forecasts.intervals import ASKED, ERRORS
from hedgerow.learners.forecasts.state import HINTS

FORECAST = 5  # the form of such a ticket's answer
MARK = -3.0
# The first row is blank at each use: it serves for no horizon, and for a series or a horizon that has no room. The
# second is that of the questions that name no series.
BLANK, NO_SERIES, FIRST_ROW = range(3)
HORIZON_CODES = 2**32  # A horizon's code is its number less this.

SETUP = record(
    **dict.fromkeys(("ask", "tell", "answer", "learn"), int),  # addresses: the task's, and a panel learner's or 0
    levels=int,
    middle=int,
    scores_middle=int,
    quantile_advice=int,
)
SUMMARY = record(
    **ERRORS,
    width=int,  # the words of a row
    series=float,  # how many have a row
    horizons=float,
    judged=float,  # the weight of the labels in ``covered``
    covered=(float, MOST_LEVELS + 1),  # by level: the weight of those at or below the quantile
)
_ROWS = {"series_row": int, "series": int, "horizon_row": int, "horizon": int}  # each one's row and its code
PLACE = record(**_ROWS, table=int)
NOTE = record(
    **_ROWS,
    levels=int,
    middle=int,
    scores_middle=int,
    form=int,  # that of the prediction: NUMBER or DRAWN
    hints=(float, words(HINTS)),
    asked=(float, words(ASKED)),
)
SETUP_WORDS, SUMMARY_WORDS, PLACE_WORDS, NOTE_WORDS = words(SETUP), words(SUMMARY), words(PLACE), words(NOTE)
SCRATCH = NOTE_WORDS + MOST_LEVELS + 2  # at the end of the scratch: a blank NOTE, one level, and what is said
