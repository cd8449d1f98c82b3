"""The tickets of forecasts, as Python reads them. See ``model.tickets``."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hedgerow.events.settings import MOST_LEVELS
from hedgerow.jit import Words
from hedgerow.learners.forecasts.intervals import ASKED
from hedgerow.model.forecasts.layout import NOTE, NOTE_WORDS
from hedgerow.model.forecasts.packing import codes_of, read_quantiles
from hedgerow.model.layout import DRAWN, NUMBER

if TYPE_CHECKING:
    from hedgerow.model.model import Model

LARGEST_NOTED = 1e100


def is_same_place(values: Words, question: Any) -> bool:
    """Whether the series and the horizon are the ticket's, as far as both name them."""
    note = values[:NOTE_WORDS].view(NOTE)[0]
    pairs = zip((note["series"], note["horizon"]), codes_of(question), strict=True)
    return all(first == again for first, again in pairs if first and again)


def medians_of(values: Words, table: Words, advice: dict[str, Any]) -> dict[str, Any]:
    """Quantiles as the ticket's inputs would hold them. Any that are not in its table become unlike all others."""
    note = values[:NOTE_WORDS].view(NOTE)[0]
    quantiles, faults = read_quantiles(tuple(values[NOTE_WORDS:][: note["levels"]].tolist()), advice)
    known = table.reshape(-1, note["levels"]).tolist()
    medians = {name: given[note["middle"]] if given in known else -np.inf for name, given in quantiles.items()}
    return medians | dict.fromkeys(faults, np.inf)


def note_fits(model: "Model", values: Words, table: Words, advisers: int) -> bool:
    """``table`` is the memo, and ``advisers`` the count of the experts that answered."""
    note = values[:NOTE_WORDS].view(NOTE)[0]
    count, levels = int(note["levels"]), values[NOTE_WORDS:][: note["levels"]]
    asked = note["asked"].view(ASKED)[0]
    has_table = bool(model.plan.forecasts and model.plan.forecasts.quantile_advice)
    return bool(
        has_table <= count <= MOST_LEVELS + has_table
        and len(values) == NOTE_WORDS + 2 * count
        and 0 <= note["middle"] < max(count, 1)
        and (note["scores_middle"] or count > 1)
        and note["form"] in (NUMBER, DRAWN)
        and all(0 <= note[row] < 2**31 for row in ("series_row", "horizon_row"))
        and ((levels > 0) & (levels < 1)).all()
        and all((abs(part) <= LARGEST_NOTED).all() for part in (values[NOTE_WORDS:], note["hints"], note["asked"]))
        and min(asked["errors"], asked["disagreement"], asked["usual"], asked["plain"], asked["scale"]) >= 0
        and (not has_table or (len(table) == advisers * count and (abs(table) <= LARGEST_NOTED).all()))
    )
