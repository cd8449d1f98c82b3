"""What the settings ``quantiles``, ``quantile_advice`` and ``panel`` add to a plan."""

from typing import Any

import numba
import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Words, entry_point
from hedgerow.learners.forecasts.panel import QUANTILE_PANEL
from hedgerow.learners.forecasts.state import Forecast
from hedgerow.learners.interface import Learner, pack
from hedgerow.model.forecasts import rounds, steps
from hedgerow.model.forecasts.layout import NOTE_WORDS, SCRATCH, SETUP
from hedgerow.model.layout import PLAN, PLAN_WORDS, TICKET_WORDS


class ForecastPlan:
    """``learner`` is the one to run, and ``levels`` are those that it works on: with quantiles as advice, 0.5 too."""

    def __init__(self, settings: TenantSettings, learner: Learner, task: str, loss: str) -> None:
        self.published, panel = tuple(settings.quantiles or ()), settings.parameters.get("panel")
        self.quantile_advice, self.by_series = bool(self.published and settings.quantile_advice), panel is not False
        self.levels = tuple(sorted({*self.published, 0.5})) if self.quantile_advice else self.published
        self.middle = self.levels.index(0.5) if self.quantile_advice else 0
        self._check_fit(settings, learner, task, loss)
        self.learner = QUANTILE_PANEL if self.quantile_advice and settings.learner == "auto" else learner

    def _check_fit(self, settings: TenantSettings, learner: Learner, task: str, loss: str) -> None:
        if task != "number" or settings.hypotheses or learner.takes != ("advice",) or learner.extras:
            raise InputError(
                "quantiles: they need the number task, and a learner that only weighs advice, as auto does"
            )
        if self.published and loss in ("log", "zero-one"):
            raise InputError(f"quantiles: the {loss} loss is for chances, which have none")
        if self.quantile_advice and settings.learner != "auto" and "choice" not in learner.tasks:
            raise InputError(f"quantile_advice: the learner {settings.learner} cannot weigh quantiles; use auto")

    def wrap(self, words: Words, round_type: Any) -> Words:
        """The words of a plan of the number task, made to run these kernels in front of its own."""
        array, real, whole, flag = numba.float64[::1], numba.float64, numba.int64, numba.boolean
        head, answer, learn = words[:PLAN_WORDS].view(PLAN)[0], 0, 0
        ask, tell = head["ask"], head["tell"]
        if self.learner.forecasts:
            given: dict[str, Any] = dict.fromkeys(Forecast._fields, np.empty(0))
            given |= {"middle": 0, "scores_middle": True, "places": np.empty(0, np.int64)}
            given |= {"series_count": 1.0, "horizon_count": 1.0}
            forecast = numba.typeof(Forecast(**given))
            answer = entry_point(self.learner.forecasts[0], round_type, forecast)
            learn = entry_point(self.learner.forecasts[1], round_type, forecast, real)
        if self.learner.forecasts or self.quantile_advice:
            ask = entry_point(rounds.ask, *[array] * 6, whole, whole)
            tell = entry_point(rounds.tell, *[array] * 5, whole, whole, flag)
        head["ask"] = entry_point(steps.ask, *[array] * 3, real, array, array, whole, whole)
        head["tell"] = entry_point(steps.tell, *[array] * 5, whole, whole, flag)
        head["extras_text"] = TICKET_WORDS + NOTE_WORDS + 2 * len(self.levels)  # With no extras, it is only room.
        head["work"] += SCRATCH
        levels = {"levels": len(self.levels), "middle": self.middle, "scores_middle": self.levels == self.published}
        setup = pack(
            SETUP, ask=ask, tell=tell, answer=answer, learn=learn, **levels, quantile_advice=self.quantile_advice
        )
        return np.concatenate([words, self.levels, setup])
